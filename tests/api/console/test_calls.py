"""A run's calls on its page."""

import pytest
from playwright.sync_api import expect

from tests.support.console import card, press

pytestmark = pytest.mark.browser


def test_a_takeover_shows_the_call_that_failed_and_the_calls_can_be_paged(run, visit):
    run.send(type="step", name="<b>first</b>", output="x" * 500)
    common = {"scope": "shop", "run": run.name}
    run.server.send(*({**common, "type": "model", "model": "m", "input_tokens": 10, "cost": 0.5} for _ in range(24)))
    for _ in range(3):
        run.send(type="step", name="reserve", input={"sku": 7}, error={"message": "out of stock"})
    run.report("stock", 0.3)

    page = visit(run.url, viewport={"width": 360, "height": 740})
    situation, calls = card(page, "Nobody has claimed it"), card(page, "Calls")
    expect(situation).to_contain_text("reserve failed in 3 of the last 5 calls")
    expect(situation).to_contain_text("cost 12.00, 240 tokens, 24 model calls")
    expect(calls.get_by_text("same call ×3 on this page")).to_have_count(3)
    press(page, "Earlier calls")
    expect(calls).to_contain_text("<b>first</b>")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    press(page, "Later calls")
    run.send(type="step", name="newest")
    expect(calls.get_by_text("newest").or_(calls.get_by_text("Show changes"))).to_be_visible()
