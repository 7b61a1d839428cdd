"""What must hold on every page: users' text stays text, and anyone can use it on any screen."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.console import Run, card, expect_answer, press

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)></code><b id=intruder>a/b?c#d%41&amp;"


@pytest.fixture(scope="module")
def odd(server):
    """A run in which every text that a sender chooses is markup."""
    run = Run(server, MARKUP + "x" * 80)
    run.send(type="start", labels={MARKUP: MARKUP}, invariants={MARKUP: MARKUP})
    run.report("stock", 0.6)
    run.send(type="commitment", commitment=MARKUP, status="promised", to=MARKUP, due="1h")
    run.send(type="handoff", edge="to_clerk", context={"claims": {MARKUP: MARKUP}}, authority={"payment": {MARKUP: 1}})
    run.send(type="challenge", claim=MARKUP, agent=MARKUP, counter_evidence={MARKUP: MARKUP}, note=MARKUP)
    run.send(type="step", name=MARKUP, agent=MARKUP)
    run.claim(MARKUP, "planned", intent={"amount": 240, MARKUP: MARKUP}, evidence=MARKUP, recommendation=MARKUP)
    run.lose_receipt("lost")
    run.claim("lost", "confirmed", receipt=MARKUP)
    run.claim("lost", "confirmed", receipt={MARKUP: MARKUP})
    run.report("remark", MARKUP)
    server.http.post("/v1/events", json={"scope": "shop", "run": MARKUP, "state": MARKUP, "value": 1})
    return run


def pages(server, run):
    """Each address, with the title of a card that shows once it has loaded."""
    incident = server.get("/v1/incidents", run=run.name)["incidents"][0]["id"]
    return [
        (run.url, "Timeline"),
        (run.effect_url(MARKUP), "Evidence"),
        (run.effect_url("lost"), "Settle"),
        (run.claim_url(MARKUP), "Challenges"),
        (f"{server.url}/#/?search=intruder", "Runs"),
        (f"{server.url}/#/", "Needs a person"),
        (f"{server.url}/#/incidents/{incident}", "Affected runs"),
        (f"{server.url}/#/approvals", "To approve"),
        (f"{server.url}/#/traffic", "Tools"),
        (f"{server.url}/#/objectives", "shop"),
        (f"{server.url}/#/rules", "Scopes"),
        (f"{server.url}/#/rules/shop", "Revision"),
        (f"{server.url}/#/rejected", "event"),
    ]


def tour(page, server, run):
    for address, title in pages(server, run):
        page.goto(address)
        expect(card(page, title)).to_be_visible()
        expect(page.locator(".loading")).to_have_count(0)
        yield title


def test_markup_in_an_id_a_value_or_a_note_stays_text(server, odd, visit):
    page = visit(f"{server.url}/#/?search=intruder")
    card(page, "Runs").get_by_role("rowheader").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(odd.name)
    expect(card(page, "States")).to_contain_text(MARKUP)

    page.get_by_label("Your name").fill(MARKUP)
    page.get_by_label("Note").fill(MARKUP)
    press(page, "Claim")
    expect_answer(page, "Claimed")
    expect(card(page, "Timeline").locator("blockquote")).to_have_text([MARKUP, MARKUP])

    with_markup = []
    for title in tour(page, server, odd):
        assert page.locator("main img, main b, #intruder").count() == 0, title
        with_markup += [title] if MARKUP in page.get_by_role("main").text_content() else []
    assert {"Timeline", "Evidence", "Settle", "Challenges", "Runs", "Affected runs", "To approve", "event"} <= set(
        with_markup
    )


@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 360)])
def test_every_page_is_accessible_and_fits_the_screen(server, odd, visit, theme, width):
    # Axe probes a page with style sheets of its own, which the policy forbids.
    page = visit(server.url, color_scheme=theme, viewport={"width": width, "height": 800}, bypass_csp=True)
    axe, faults = Axe(), []
    for title in tour(page, server, odd):
        found = axe.run(page, options={"resultTypes": ["violations"], "preload": False}).response["violations"]
        faults += [(title, fault["id"], fault["nodes"][0]["html"]) for fault in found]
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append((title, "wider than the screen"))
    assert faults == []


def test_the_theme_follows_the_system_until_it_is_switched(server, visit):
    page = visit(server.url, color_scheme="dark")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    press(page, "Switch to the light theme")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "light")
