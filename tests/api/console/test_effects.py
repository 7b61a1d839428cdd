"""Approving, rejecting and settling."""

import pytest
from playwright.sync_api import expect

from tests.support.console import button, card, expect_answer, press

pytestmark = pytest.mark.browser


def review(visit, run, effect, reviewer):
    page = visit(run.effect_url(effect))
    page.get_by_label("Your name").fill(reviewer)
    return page


def test_an_approval_is_given_for_exactly_what_was_shown(run, visit):
    intent = {"amount": 240, "to": "ACME\u202e gro"}
    plan = run.claim("pay/1", "planned", intent=intent, evidence={"account": 9007199254740993}, recommendation="pay")
    page = visit(run.url)
    page.get_by_role("link", name="Review payment pay/1").click()

    expect(card(page, "Intent")).to_contain_text('"ACME\\u202e gro"')
    expect(card(page, "Evidence")).to_contain_text("9007199254740993")
    expect(card(page, "Recommendation")).to_contain_text('"pay"')
    page.get_by_label("Your name").fill("ada")
    with page.expect_request("**/v1/events*") as sent:
        press(page, "Approve", confirm="Approve")
    expect_answer(page, "Your approval is recorded")

    event = sent.value.post_data_json
    assert (event["intent_hash"], event["evidence_hash"]) == (plan["intent_hash"], plan["evidence_hash"])
    assert run.claim("pay/1", "sent", intent=intent)["allowed"]


def test_a_refused_decision_says_why_and_a_rejection_stops_the_agent(run, visit):
    run.claim("pay", "planned", intent={"amount": 240})
    page = review(visit, run, "pay", "buyer")
    page.get_by_label("Note").fill("too dear")
    press(page, "Approve", confirm="Approve")
    expect_answer(page, "buyer planned this effect, and cannot decide on it")

    page.get_by_label("Your name").fill("ada")
    press(page, "Reject", confirm="Reject")
    expect_answer(page, "Your rejection is recorded")
    expect(card(page, "reviews")).to_contain_text("too dear")
    expect(button(page, "Approve")).to_be_disabled()
    assert not run.claim("pay", "sent", intent={"amount": 240})["allowed"]


def test_a_blind_review_withholds_the_recommendation_until_both_have_decided(run, visit):
    run.claim("out", "planned", name="payout", intent={"amount": 5}, recommendation="looks honest")
    page = review(visit, run, "out", "ada")
    expect(page.get_by_text("This is a blind review")).to_be_visible()
    page.get_by_label("Note").fill("seems fine")
    press(page, "Approve", confirm="Approve")
    expect(card(page, "Decide")).to_contain_text("ada has approved it, which is 1 of 2 reviews. It waits for grace.")
    of_run = visit(run.url)
    expect(card(of_run, "Timeline")).to_contain_text("by ada")
    assert not [text for text in ("looks honest", "seems fine") if text in page.content() + of_run.content()]

    page.get_by_label("Your name").fill("grace")
    press(page, "Approve", confirm="Approve")
    expect(card(page, "Recommendation")).to_contain_text("looks honest")
    expect(card(page, "Recommendation")).to_contain_text("seems fine")
    assert run.standing()["effects"]["out"]["status"] == "authorized"


def test_a_plan_that_changes_under_the_reviewer_is_not_approved(run, visit):
    first = run.claim("pay", "planned", intent={"amount": 240})
    page = review(visit, run, "pay", "ada")
    press(page, "Approve")

    run.send(type="approval", effect="pay", decision="approve", intent_hash=first["intent_hash"], agent="grace")
    run.claim("pay", "sent", intent={"amount": 240})
    run.claim("pay", "not_committed")
    run.claim("pay", "planned", intent={"amount": 9999})

    dialog = page.get_by_role("dialog")
    expect(page.get_by_text("It was planned again")).to_be_attached()
    expect(dialog).to_contain_text("This effect changed while you were looking")
    expect(button(dialog, "Approve")).to_be_disabled()
    assert "9999" not in card(page, "Intent").text_content()

    press(page, "Cancel")
    press(page, "Show the new plan")
    expect(card(page, "Intent")).to_contain_text("9999")
    expect(button(page, "Approve")).to_be_enabled()
    assert run.standing()["effects"]["pay"]["status"] == "planned"


def test_a_repeated_plan_gets_a_fresh_form_and_one_just_sent_is_not_freed_lightly(run, visit):
    intent = {"amount": 240}
    run.claim("pay", "planned", intent=intent)
    duplicates = [{"scope": "shop", "run": run.name, "type": "step", "name": "look", "id": "same"}] * 2100
    run.server.send(*duplicates)
    assert run.standing()["seq"] > 2100
    page = review(visit, run, "pay", "ada")
    expect(card(page, "History")).to_contain_text("payment pay: planned")
    press(page, "Approve", confirm="Approve")
    expect_answer(page, "Your approval is recorded")

    run.claim("pay", "sent", intent=intent)
    settling = review(visit, run, "pay", "otto")
    press(settling, "It did not")
    dialog = settling.get_by_role("dialog")
    expect(dialog).to_contain_text("may still arrive")
    expect(button(dialog, "Record that it did not")).to_be_disabled()
    dialog.get_by_label("I know that its agent has stopped").check()
    button(dialog, "Record that it did not").click()
    expect_answer(settling, "Settled: it did not happen")

    run.claim("pay", "planned", intent=intent)
    expect(page.get_by_role("status")).to_be_empty()
    expect(button(page, "Approve")).to_be_enabled()


def test_what_was_found_of_one_attempt_is_not_recorded_for_the_next(run, visit):
    run.lose_receipt("pay")
    page = review(visit, run, "pay", "ada")
    press(page, "It did not")

    run.claim("pay", "not_committed", agent="grace")
    run.lose_receipt("pay")

    expect(page.get_by_text("It was settled, and then sent again")).to_be_attached()
    expect(button(page.get_by_role("dialog"), "Record that it did not")).to_be_disabled()
    press(page, "Cancel")
    press(page, "Show the new attempt")
    expect(button(page, "It did not")).to_be_enabled()
    assert run.standing()["effects"]["pay"]["status"] == "human_review"


def test_unknown_effects_are_settled_with_a_receipt_or_as_not_done(server, run, visit):
    run.lose_receipt("found")
    run.lose_receipt("lost")
    run.send(type="end", outcome="failure")
    page = review(visit, run, "found", "ada")

    press(page, "It happened")
    expect(page.get_by_label("Receipt")).to_be_focused()
    page.get_by_label("Receipt").fill("000123")
    press(page, "It happened", confirm="Record the receipt")
    expect_answer(page, "Settled: it happened")

    page.get_by_role("navigation").get_by_role("link", name="Approvals").click()
    listed = card(page, "Unsettled").get_by_role("row").filter(has_text=run.name)
    listed.get_by_role("link", name="payment").click()
    press(page, "It did not", confirm="Record that it did not")
    expect_answer(page, "Settled: it did not happen")

    effects = run.standing()["effects"]
    assert (effects["found"]["status"], effects["found"]["receipt"]) == ("confirmed", "000123")
    assert effects["lost"]["status"] == "not_committed"
