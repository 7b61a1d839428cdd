"""Sign-in by token, controls by role, and other sites' pages."""

import pytest
from playwright.sync_api import expect

from tests.support.console import Run, button, card, expect_answer, press
from tests.support.embedded import Server, keystate
from tests.support.tokens import bearer, grant

pytestmark = pytest.mark.browser

PEOPLE = {"vera": "viewer", "otto": "operator", "ada": "approver", "buyer": "agent", "leaver": "operator"}


@pytest.fixture(scope="module")
def guarded(rules, tmp_path_factory):
    """A server with sign-in, and each person's token."""
    server = Server(tmp_path_factory.mktemp("guarded"), rules, "--gap", "10m")
    tokens = {name: grant(server.data, name, role) for name, role in PEOPLE.items()}
    server.http.headers.update(bearer(tokens["buyer"]))
    with server:
        yield server, tokens


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def test_a_link_waits_behind_the_sign_in_and_the_token_stays_in_the_tab(guarded, visit):
    server, tokens = guarded
    run = Run(server, "linked")
    run.report("stock", 0.3)
    page = visit(run.url, failing_requests=True)
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))

    sign_in(page, "kst_wrong")
    expect(page.get_by_role("alert")).to_contain_text("Not signed in")
    sign_in(page, tokens["buyer"])
    expect(page.get_by_role("alert")).to_contain_text("role agent cannot read the console")
    sign_in(page, f" {tokens['otto']} ")
    expect(card(page, "Nobody has claimed it")).to_be_visible()
    page.reload()
    press(page, "Claim")
    expect(card(page, "otto has claimed it")).to_be_visible()

    assert not any(tokens["otto"] in address for address in addresses)
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    page.get_by_label("Note").fill("half a thought")
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    sign_in(page, tokens["otto"])
    expect(page.get_by_label("Note")).to_have_value("")


@pytest.mark.parametrize(("name", "allowed"), [("vera", []), ("otto", ["Resume", "It did not"]), ("ada", ["Approve"])])
def test_a_role_is_shown_only_the_controls_that_work_for_it(guarded, visit, name, allowed):
    server, tokens = guarded
    run = Run(server, f"for-{name}")
    run.lose_receipt("lost")
    run.claim("pay", "planned", intent={"amount": 240})
    run.report("stock", 0.3)
    page = visit(server.url, failing_requests=True)
    sign_in(page, tokens[name])

    for address, control, confirm, answer in [
        (run.url, "Resume", None, "Resumed"),
        (run.effect_url("pay"), "Approve", "Approve", "Your approval is recorded"),
        (run.effect_url("lost"), "It did not", "Record that it did not", "Settled"),
    ]:
        page.goto(address)
        expect(page.get_by_role("heading", level=1)).to_contain_text(address.rsplit("/", 1)[1])
        if control in allowed:
            press(page, control, confirm)
            expect_answer(page, answer)
        else:
            role = "approver" if control == "Approve" else "operator"
            expect(page.get_by_text(f"You are signed in as {name}")).to_contain_text(f"Only an {role} or an admin")
            expect(button(page, control)).to_have_count(0)


def test_another_roles_form_says_who_is_next_and_leads_on_to_ones_own(guarded, visit):
    server, tokens = guarded
    run = Run(server, "passed-on")
    plan = run.claim("pay", "planned", intent={"amount": 240})
    page = visit(run.effect_url("pay"), failing_requests=True)
    sign_in(page, tokens["otto"])
    expect(card(page, "Decide")).to_contain_text("It waits for an approver.")

    approval = {"type": "approval", "effect": "pay", "decision": "approve", "intent_hash": plan["intent_hash"]}
    event = {"scope": "shop", "run": run.name} | approval
    server.http.post("/v1/events?wait=true", json=event, headers=bearer(tokens["ada"])).raise_for_status()
    run.claim("pay", "sent", intent={"amount": 240})
    run.claim("pay", "unknown")
    press(page, "Settle it")
    expect(button(page, "It did not")).to_be_enabled()


def test_a_revoked_token_leads_back_to_the_sign_in_and_only_its_author_gets_the_note(guarded, visit):
    server, tokens = guarded
    run = Run(server, "left")
    run.report("stock", 0.3)
    page = visit(run.url, failing_requests=True)
    sign_in(page, tokens["leaver"])
    page.get_by_label("Note").fill("half a thought")

    assert keystate("token", "revoke", "leaver", "--data", server.data).returncode == 0
    expect(page.get_by_role("alert")).to_contain_text("Not signed in")
    sign_in(page, tokens["otto"])
    expect(page.get_by_label("Note")).to_have_value("")

    page.get_by_label("Note").fill("another thought")
    refusal = {"json": {"error": "too many failed sign-ins"}, "headers": {"WWW-Authenticate": "Bearer"}}
    page.route("**/v1/status", lambda route: route.fulfill(status=429, **refusal), times=1)
    expect(page.get_by_role("alert")).to_contain_text("Not signed in")
    page.route("**/v1/me", lambda route: route.fulfill(status=429, json={"error": "over its limit"}), times=1)
    sign_in(page, tokens["otto"])
    expect(page.get_by_label("Note")).to_have_value("another thought")


def test_another_sites_page_cannot_command_a_server_that_has_no_sign_in(guarded, server, run, visit):
    run.report("stock", 0.3)
    # Any page of another origin that has no policy of its own will do.
    page = visit(f"{guarded[0].url}/healthz", failing_requests=True)
    abort = {"scope": "shop", "run": run.name, "type": "control", "command": "abort"}
    post = (
        "([url, event]) => fetch(url, {method: 'POST', mode: 'no-cors', body: JSON.stringify(event)}).catch(() => {})"
    )
    with page.expect_response("**/v1/events*") as sent:
        page.evaluate(post, [f"{server.url}/v1/events?wait=true", abort])

    assert sent.value.status == 403
    assert run.standing()["status"] == "paused"
