import pytest
from playwright.sync_api import expect

from tests.support.console import button, card, expect_answer, press, row

pytestmark = pytest.mark.browser


def test_an_operator_sees_a_tool_fail_and_closes_and_opens_its_breaker(server, run, visit):
    page = visit(f"{server.url}/#/traffic?scope=shop")
    breaker = row(card(page, "Circuit breakers"), "catalogue")
    expect(breaker).to_contain_text("It opens when 50% of at least 4 calls fail.")
    for error in (None, "503", "503", "503"):
        run.send(type="step", name="catalogue", error=error, duration=0.25, cost=0.01)
    expect(breaker).to_contain_text("3 of 4 calls of catalogue failed")
    expect(row(card(page, "Tools"), "catalogue").get_by_role("cell")).to_have_text(
        ["4", "0.8", "75%", "250 ms", "250 ms", "0.04"]
    )
    for command, told in (("Close", "closed"), ("Open", "opened"), ("Close", "closed")):
        button(page, f"{command} catalogue").click()
        page.get_by_label("Note").fill("<b>the vendor</b> says so")
        press(page, f"{command} the breaker")
        expect_answer(page, f"catalogue was {told}")
        expect(breaker).to_contain_text("<b>the vendor</b> says so")
