"""Objectives, rules and rejected events."""

import pytest
from playwright.sync_api import expect

from tests.support.console import Run, card, row
from tests.support.embedded import Server, eventually

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def server(rules, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("pages"), rules, "--gap", "10m") as server:
        yield server


def test_an_objective_shows_the_budget_left_and_each_hops_share(server, visit):
    for number in range(20):
        run = Run(server, f"done-{number}")
        run.report("stock", 1)
        run.report("quote", 1)
        run.send(type="step", name="buy", error=None if number else {"kind": "timeout"})
        run.send(type="end", outcome="success" if number else "failure")
    objective = card(visit(f"{server.url}/#/objectives"), "shop")

    expect(objective.locator(".figures > div > strong")).to_have_text(["50%", "95%"])
    expect(objective).to_contain_text("0.5× in 1h")
    expect(row(objective, "buyer").get_by_role("cell")).to_contain_text(["met", "75%", "1 of 20"])
    expect(row(objective, "clerk")).to_contain_text("25%")


def test_rules_show_each_revision_and_why_an_edit_was_refused(server, rules, visit):
    server.rules.write_text(rules.replace("value >= 0.7", "value >= 0.75"))
    eventually(lambda: len(server.get("/v1/scopes/shop")["history"]) == 2)
    server.rules.write_text(rules.replace("when: stock.degraded", "when: stok.degraded"))
    page = visit(f"{server.url}/#/rules")
    expect(page.get_by_role("main")).to_contain_text("Did you mean 'stock'?")

    page.get_by_role("link", name="shop").click()
    expect(page.get_by_text("edit refused")).to_be_visible()
    changes = card(page, "What it changed")
    expect(changes.locator(".bad")).to_contain_text("value >= 0.7,")
    expect(changes.locator(".good")).to_contain_text("value >= 0.75,")
    card(page, "History").get_by_role("link").last.click()
    expect(card(page, "Revision")).to_contain_text("No longer in force")
    expect(card(page, "Revision")).to_contain_text("value >= 0.7,")


def test_rejected_events_show_their_reasons_and_wrong_addresses_say_so(server, visit):
    server.http.post("/v1/events", json={"scope": "shop", "run": "a", "state": "stok", "value": 41})
    page = visit(f"{server.url}/#/rejected", failing_requests=True)
    main = page.get_by_role("main")
    expect(main.get_by_role("listitem").locator("strong")).to_contain_text("stok")
    expect(main.get_by_role("listitem").locator("pre")).to_contain_text("41")

    Run(server, "plain").send(type="start")
    for address, words in [
        ("runs/shop/never", "has no run 'never'"),
        ("runs/shop/%E0%A4%A", "has no run"),
        ("runs/shop/..", "Use keystate status"),
        ("approvals/shop/plain/constructor", "no such effect"),
        ("rules/absent", "no scope 'absent'"),
        ("elsewhere", "no such page"),
        ("?risk=dire&page=-1", "'risk'"),
    ]:
        page.goto(f"{server.url}/#/{address}")
        expect(main).to_contain_text(words)
