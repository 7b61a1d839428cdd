"""From a page to a decision about a run."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from keystate import Client
from tests.support.console import button, card, expect_answer, press, row

pytestmark = pytest.mark.browser


def test_a_takeover_is_claimed_and_resumed_and_the_agent_goes_on(server, run, visit):
    def finish(work):
        with work:
            work.checkpoint()
            work.report("stock", 0.95)
            work.report("quote", 0.8)

    # The client closes first, so that a failed test does not wait for an agent that is still paused.
    with ThreadPoolExecutor() as pool, Client(server.url, agent="buyer") as client:
        work = client.start("shop", run.name)
        work.report("stock", 0.3)
        assert work.actions(wait=60)[0].type == "takeover"
        agent = pool.submit(finish, work)

        page = visit(run.url)
        situation = card(page, "Nobody has claimed it")
        expect(situation).to_contain_text("stock is 0.3")
        expect(situation).to_contain_text("checkout_team")
        expect(situation.get_by_role("link", name="Runbook")).to_have_attribute(
            "href", "https://wiki.example.com/stock"
        )

        press(page, "Claim")
        expect(page.get_by_label("Your name")).to_be_focused()
        page.get_by_label("Your name").fill("ada")
        press(page, "Claim")
        expect(card(page, "ada has claimed it")).to_be_visible()
        assert not agent.done()

        page.get_by_label("Note").fill("the warehouse has it")
        press(page, "Resume")
        agent.result(timeout=60)

    expect(page.get_by_text("verified success", exact=True)).to_be_visible()
    expect(card(page, "Timeline")).to_contain_text("the warehouse has it")
    told = [(record["status"], record.get("agent"), record.get("note")) for record in run.records("run")]
    assert told[2:4] == [("claimed", "ada", None), ("resumed", "ada", "the warehouse has it")]


def test_a_run_shows_its_causes_criteria_streaks_and_why_policies_fired(run, visit):
    for state, value in [("quote", 0.9), ("quote", 0.5), ("stock", 0.6), ("stock", 0.3)]:
        run.report(state, value)
    page = visit(run.url)

    expect(page.locator(".node.is-cause .name")).to_have_text(["stock"])
    expect(page.locator(".node.is-blocked .name")).to_have_text(["quote"])
    expect(page.locator(".edge.troubled")).to_have_count(1)
    expect(card(page, "Scores and actions")).to_contain_text("Lowest 0.30 · 2 actions")
    expect(page.locator(".chart canvas")).to_be_visible()
    for text in ("failed", "0.3", "value >= 0.9", "goes stale in 59m"):
        expect(row(card(page, "States"), "stock")).to_contain_text(text)
    expect(row(card(page, "States"), "quote")).to_contain_text("1 of 3 readings in a row")
    expect(row(card(page, "Policies"), "call_the_desk")).to_contain_text("fired")
    expect(row(card(page, "Policies"), "restock")).to_contain_text("condition is false")
    expect(card(page, "Timeline")).to_contain_text("restock fired: retry to buyer")


def tab_to(control):
    """The links on the way depend on the server's other runs, which can form an incident with this one."""
    for _ in range(30):
        control.page.keyboard.press("Tab")
        if control.evaluate("control => control === document.activeElement"):
            break
    expect(control).to_be_focused()


def test_an_abort_asks_first_and_all_of_it_works_by_keyboard(run, visit):
    run.report("stock", 0.3)
    page = visit(run.url)
    expect(button(page, "Abort")).to_be_visible()
    expect(page.get_by_role("link", name="Runbook")).to_be_visible()
    keys = page.keyboard

    keys.press("Tab")
    keys.press("Enter")
    expect(page.get_by_role("main")).to_be_focused()
    tab_to(page.get_by_label("Your name"))
    keys.type("ada\n")
    tab_to(button(page, "Abort"))
    keys.press("Enter")
    expect(button(page, "Cancel")).to_be_focused()
    keys.press("Escape")
    expect(page.get_by_role("dialog", include_hidden=True)).to_have_count(0)
    expect(button(page, "Abort")).to_be_focused()
    assert [record["status"] for record in run.records("run")] == ["started", "paused"]

    keys.press("Enter")
    expect(button(page, "Cancel")).to_be_focused()
    keys.press("Tab")
    keys.press("Enter")
    expect_answer(page, "Aborted")
    assert run.standing()["outcome"] == "aborted"


def test_news_leaves_the_note_the_focus_and_the_buttons_alone(run, visit):
    run.report("stock", 0.3)
    page = visit(run.url)
    note = page.get_by_label("Note")
    note.press_sequentially("half a th")
    places = [button(page, name).bounding_box() for name in ("Claim", "Resume", "Abort")]

    run.report("remark", "a second cause")
    run.send(type="control", command="resume", agent="grace", note="I have it")
    expect(card(page, "Running, with 2 problems")).to_contain_text("I have it")

    page.keyboard.type("ought")
    expect(note).to_have_value("half a thought")
    expect(button(page, "Resume")).to_be_disabled()
    assert [button(page, name).bounding_box() for name in ("Claim", "Resume", "Abort")] == places


def test_a_command_whose_answer_was_lost_counts_once(run, visit):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    run.report("stock", 0.3)
    page = visit(run.url, failing_requests=True)
    page.get_by_label("Your name").fill("ada")
    page.route("**/v1/events*", lose_the_answer, times=1)
    press(page, "Claim")
    expect_answer(page, "may or may not have been recorded")
    press(page, "Claim")
    expect_answer(page, "Claimed")

    assert [record["status"] for record in run.records("run")].count("claimed") == 1
    assert [record["reason"] for record in run.records("ignored")] == ["duplicate"]


def test_a_quarantined_run_says_why_and_can_only_be_aborted(server, run, visit):
    promise = {"scope": "shop", "run": run.name, "type": "commitment", "status": "promised", "due": "1h"}
    server.send(*(promise | {"commitment": str(number)} for number in range(2001)))
    page = visit(run.url)

    expect(card(page, "Quarantined")).to_contain_text("commitments")
    expect(button(page, "Claim")).to_be_disabled()
    page.get_by_label("Your name").fill("ada")
    press(page, "Abort", confirm="Abort the run")
    expect(card(page, "Ended")).to_contain_text("aborted")


def test_a_long_run_opens_at_its_end_and_goes_back_on_request(server, run, visit):
    server.send(*({"scope": "shop", "run": run.name, "type": "verdict", "judge": "machine", "passed": True},) * 2100)
    run.send(type="start")
    run.send(type="verdict", judge="human", passed=False, note="the last word")
    page = visit(run.url)

    entries = card(page, "Timeline").get_by_role("listitem")
    expect(entries.first).to_contain_text("the last word")
    expect(entries).to_have_count(100)
    press(page, "Show earlier")
    expect(entries).to_have_count(200)


def signed(visit, run, **options):
    page = visit(run.url, **options)
    page.get_by_label("Your name").fill("ada")
    return page


def control(run, command, agent="grace"):
    run.send(type="control", command=command, agent=agent)


def test_a_claim_that_lapses_is_not_shown_and_a_colleagues_is_taken_or_released_on_purpose(run, visit):
    run.report("stock", 1)
    page = signed(visit, run)
    press(page, "Claim")
    expect_answer(page, "Claimed")
    run.report("stock", 0.3)
    expect(card(page, "Nobody has claimed it")).to_contain_text("ada claimed the run before this pause")
    expect_answer(page, "has changed since your command")

    control(run, "claim")
    expect(card(page, "grace has claimed it")).to_be_visible()
    held = []
    page.route("**/v1/events*", lambda route: held.append(route), times=1)
    page.get_by_label("Note").fill("mine")
    press(page, "Claim", confirm="Take it over")
    page.get_by_label("Note").fill("mine, and here is what I found")
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    expect_answer(page, "taken over from grace")
    expect(page.get_by_label("Note")).to_have_value("mine, and here is what I found")

    press(page, "Release")
    expect(card(page, "Nobody has claimed it")).to_be_visible()
    run.report("stock", 1)
    expect(card(page, "Paused")).to_contain_text("The cause of the pause has cleared")
    expect(card(page, "Paused")).to_contain_text("At that time: stock is 0.3")


def test_a_resume_is_for_the_pause_that_was_shown_and_a_lost_one_does_not_swallow_the_next(run, visit):
    def after_a_new_pause(route):
        control(run, "resume")
        control(run, "pause")
        route.continue_()

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    run.report("stock", 0.3)
    page = signed(visit, run, failing_requests=True)
    page.route("**/v1/events*", after_a_new_pause, times=1)
    press(page, "Resume")
    expect_answer(page, "paused again since you last saw it")
    assert run.standing()["status"] == "paused"

    page.route("**/v1/events*", lose_the_answer, times=1)
    press(page, "Resume")
    expect_answer(page, "may or may not")
    run.send(type="control", command="pause", agent="grace", note="once more")
    expect(card(page, "Paused")).to_contain_text("once more")
    press(page, "Resume")
    expect_answer(page, "Resumed")
    assert run.standing()["status"] == "live"
