"""Challenges, authority, keys and refused receipts."""

import pytest
from playwright.sync_api import expect

from tests.support.console import Run, button, card, expect_answer, press

pytestmark = pytest.mark.browser


def send_refund(run, amount=60, order=None):
    for status in ("planned", "sent"):
        assert run.claim("back", status, "refund", intent={"order": order or run.name, "amount": amount})["allowed"]


def test_a_reviewer_sees_what_led_to_a_plan_and_an_operator_rules_on_a_claim(server, run, visit):
    earlier = Run(server, f"{run.name}-earlier")
    send_refund(earlier, order=run.name)
    claims = [{"id": "damaged", "text": "The parcel arrived damaged"}]
    run.send(type="handoff", edge="to_clerk", context={"claims": claims}, authority={"refund": {"amount": 500}})
    run.send(type="challenge", claim="damaged", agent="auditor", missing_evidence="a photo")
    run.send(type="step", name="read_ticket", agent="clerk")
    run.claim("back", "planned", "refund", intent={"order": run.name, "amount": 240}, agent="clerk")

    page = visit(run.effect_url("back"))
    expect(card(page, "Intent")).to_contain_text("refund (amount up to 500)")
    expect(card(page, "Challenged claims")).to_contain_text("a photo")
    expect(card(page, "same key")).to_contain_text(earlier.name)
    expect(card(page, "Calls that led")).to_contain_text("read_ticket")
    page.get_by_label("Your name").fill("ada")
    press(page, "Approve")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("1 open challenge")
    expect(dialog).to_contain_text(f"The run {earlier.name} has already sent a refund with the same key")
    press(page, "Cancel")

    page.get_by_role("link", name="Rule on “damaged”").click()
    press(page, "It is wrong")
    run.send(type="challenge", claim="damaged", status="answered", evidence="photo 7")
    expect(dialog).to_contain_text("This challenge changed while you were looking")
    expect(button(dialog, "Uphold the challenge")).to_be_disabled()
    press(page, "Cancel")
    expect(card(page, "Challenges")).to_contain_text("photo 7")
    press(page, "It stands", confirm="Dismiss the challenge")
    expect_answer(page, "the claim stands")
    assert [(each["status"], each["closed_by"]) for each in run.standing()["challenges"]] == [("dismissed", "ada")]

    page.goto(run.url)
    expect(card(page, "Authority")).to_contain_text("refund (amount up to 500)")
    for text in ("The receiver may plan: refund", "ada dismissed the challenge of the claim “damaged”"):
        expect(card(page, "Timeline")).to_contain_text(text)


def test_a_blind_review_leaves_out_the_models_replies(run, visit):
    run.send(type="model", model="judge", output="I would pay this")
    run.claim("out", "planned", "payout", intent={"amount": 5})
    page = visit(run.effect_url("out"))
    expect(card(page, "Calls that led")).to_contain_text("left out during a blind review")
    assert "I would pay this" not in page.content()


def test_refused_receipts_are_listed_until_a_person_closes_them(server, run, visit):
    send_refund(run)
    assert not run.claim("back", "confirmed", "refund", receipt={"amount": 59})["allowed"]
    page = visit(f"{server.url}/#/approvals")
    listed = card(page, "Unsettled").get_by_role("row").filter(has_text=run.name)
    expect(listed).to_contain_text("receipt was refused")
    listed.get_by_role("link", name="refund").click()

    page.get_by_label("Your name").fill("otto")
    press(page, 'Use {"amount":59}')
    press(page, "It happened", confirm="Record the receipt")
    expect_answer(page, "Refused")
    press(page, "It happened")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Accept it even if").check()
    expect(button(dialog, "Record the receipt")).to_be_disabled()
    dialog.get_by_label("Why you accept it").fill("the bank kept a fee")
    button(dialog, "Record the receipt").click()
    expect_answer(page, "Settled: it happened")

    run.claim("back", "confirmed", "refund", receipt={"amount": 60})
    press(page, "Show the receipt")
    expect(page.get_by_role("status")).to_be_empty()
    expect(card(page, "Receipts")).to_contain_text("two receipts")
    press(page, 'Use {"amount":60}')
    press(page, "It happened", confirm="Record the receipt")
    expect_answer(page, "Settled: it happened")
    assert run.standing()["effects"]["back"]["receipt"] == {"amount": 60}
    assert server.get("/v1/effects", run=run.name, status="unsettled")["total"] == 0
