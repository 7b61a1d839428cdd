import pytest
from playwright.sync_api import expect

from tests.support.console import card
from tests.support.embedded import Server
from tests.support.predictors import WARNED, model

pytestmark = pytest.mark.browser


def test_a_run_shows_its_risk_and_its_scope_the_false_alarms(tmp_path, visit):
    server = Server(tmp_path, f"version: 1\nscope: story\n{WARNED}", "--gap", "10m")
    server.rules.with_name("model.json").write_text(model(tokens={987654: 1}))
    with server:
        failed = {"scope": "story", "type": "step", "name": "pay", "error": "declined"}
        server.send(failed | {"run": "live"}, failed | {"run": "good"})
        server.send({"scope": "story", "run": "good", "type": "end", "outcome": "success"})
        page = visit(f"{server.url}/#/runs/story/live")
        expect(page.locator(".notice", has_text="The run is likely to fail")).to_contain_text("1 failed step in a row")
        page.goto(f"{server.url}/#/rules/story")
        expect(card(page, "The predictor's false alarms")).to_contain_text("flagged 1 of the latest 1 run")
        expect(card(page, "Predictor model.json")).to_contain_text('"tokens": {…}')
        page.close()
