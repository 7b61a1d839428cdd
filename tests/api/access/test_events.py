"""Each role against each type of event, and under which name it is taken."""

from typing import get_args

import pytest

from keystate.messages.events import EffectClaim, Event
from keystate.registry.tokens.model import Role
from tests.api.access.office import ask, event, gate, post, refund, report
from tests.runtime.embedded.shop import assert_replays

AGENTS = {"agent", "admin"}
SETTLERS = AGENTS | {"operator"}
CASES = [
    ("state", {"state": "quality", "value": 1}, AGENTS),
    ("start", {}, AGENTS),
    ("wait", {"status": "started"}, AGENTS),
    ("model", {}, AGENTS),
    ("control", {"command": "mode", "mode": "brief"}, {"operator", "admin"}),
    ("end", {"outcome": "success"}, AGENTS),
    ("stage", {"stage": "work", "status": "done"}, AGENTS),
    ("ack", {"policy": "improve", "status": "done"}, AGENTS),
    ("step", {"name": "search"}, AGENTS),
    ("commitment", {"commitment": "c", "status": "fulfilled"}, AGENTS),
    ("handoff", {"edge": "onward"}, AGENTS),
    ("effect", {"effect": "e", "status": "planned", "name": "refund", "intent": {}}, AGENTS),
    ("effect", {"effect": "e", "status": "sent", "intent": {}}, AGENTS),
    ("effect", {"effect": "e", "status": "unknown"}, AGENTS),
    ("effect", {"effect": "e", "status": "confirmed", "receipt": "r"}, SETTLERS),
    ("effect", {"effect": "e", "status": "not_committed"}, SETTLERS),
    ("challenge", {"claim": "c", "missing_evidence": "a source"}, AGENTS | {"operator", "approver"}),
    ("challenge", {"claim": "c", "status": "withdrawn"}, AGENTS),
    ("challenge", {"claim": "c", "status": "dismissed"}, {"operator", "admin"}),
    ("verdict", {"judge": "machine", "passed": True}, AGENTS),
    ("verdict", {"judge": "human", "passed": True}, {"operator", "approver", "admin"}),
    ("approval", {"effect": "e", "decision": "approve", "intent_hash": "0"}, {"approver", "admin"}),
    *(("control", {"command": each}, {"operator", "admin"}) for each in ("claim", "pause", "resume", "abort")),
]


def test_every_type_of_event_has_a_case():
    assert {kind for kind, _, _ in CASES} == {form.__struct_config__.tag for form in get_args(Event)}
    assert {fields["status"] for kind, fields, _ in CASES if kind == "effect"} == set(get_args(EffectClaim))


@pytest.mark.parametrize(("kind", "fields", "roles"), CASES, ids=[f"{k}-{list(f.values())[:2]}" for k, f, _ in CASES])
def test_each_role_against_each_event(guarded, run, kind, fields, roles):
    for role in Role:
        own_run = f"{run}-{role}"
        response = post(guarded, role, event(own_run, kind, **fields))
        if role in roles:
            assert response.status_code == 200, (role, response.text)
            continue
        assert response.status_code == (403 if role == "viewer" else 400)
        assert f"{role} has the role {role}, and may not " in response.json()["error"]
        assert guarded.http.get(f"/v1/scopes/office/runs/{own_run}").status_code == 404


def test_the_token_names_the_agent(guarded, run):
    post(guarded, "agent", report(run))
    post(guarded, "operator", event(run, "control", command="pause"))
    assert guarded.standing("office", run)["states"]["quality"]["agent"] == "agent"
    assert [each.get("agent") for each in guarded.records("office", run, "run")][-1] == "operator"


@pytest.mark.parametrize(
    ("who", "fields", "reason"),
    [
        ("agent", {}, "draft is reported by writer, not by 'agent'"),
        ("agent", {"agent": "writer"}, "the token of agent may not speak for 'writer'"),
        ("agent", {"producer": "writer"}, "the token of agent may not speak for 'writer'"),
        ("agent", {"scope": "vault"}, "not for the scope 'vault'. It is for office"),
        ("admin", {"agent": "writer"}, "the token says who you are"),
        ("crew", {"agent": "editor", "state": "quality"}, "--speaks-for"),
        ("relay", {"agent": "operator", "state": "quality"}, "a token that is not an agent's"),
    ],
)
def test_a_false_claim_is_rejected_and_kept_while_its_neighbour_is_taken(guarded, run, who, fields, reason):
    receipt = post(guarded, who, report(run, state="draft") | fields, report(run)).json()
    assert (receipt["accepted"], receipt["rejected"][0]["index"]) == (1, 0)
    assert reason in receipt["rejected"][0]["reason"]
    assert run in guarded.get("/v1/rejected", limit=1)["rejected"][0]["raw"]
    assert guarded.standing("office", run)["states"]["draft"]["status"] == "pending"


@pytest.mark.parametrize("who", ["crew", "relay"])
def test_a_token_may_report_for_those_it_speaks_for_but_never_approve(guarded, run, who):
    post(guarded, who, report(run, state="draft", agent="writer"))
    assert guarded.standing("office", run)["states"]["draft"]["agent"] == "writer"
    planned = gate(post(guarded, who, refund(run, "planned", 500)))
    approval = event(run, "approval", effect="r1", decision="approve", intent_hash=planned["intent_hash"])
    assert post(guarded, who, approval | {"agent": "writer"}).status_code == 400
    assert gate(post(guarded, "approver", approval))["status"] == "authorized"


def test_an_admin_cannot_approve_their_own_plan_under_any_name(guarded, run):
    assert post(guarded, "admin", refund(run, "planned", 500, agent="clerk")).status_code == 400
    planned = gate(post(guarded, "admin", refund(run, "planned", 500)))
    approval = event(run, "approval", effect="r1", decision="approve", intent_hash=planned["intent_hash"])
    assert gate(post(guarded, "admin", approval))["reasons"] == ["admin planned this effect, and cannot decide on it"]
    assert post(guarded, "admin", approval | {"agent": "approver"}).status_code == 400


def test_an_agent_may_call_its_effect_not_committed_until_a_person_is_called(guarded, run):
    attempt = refund(run, "planned"), refund(run, "sent")
    assert gate(post(guarded, "agent", *attempt, refund(run, "not_committed")))["allowed"]
    # In one request, so that no look at the view beforehand could have seen the review.
    passed = [{"validator": "access", "passed": True}]
    doubt = refund(run, "unknown"), refund(run, "not_committed", validations=passed)
    refused = gate(post(guarded, "agent", *attempt, *doubt))
    assert (refused["allowed"], refused["status"]) == (False, "human_review")
    assert "only by an operator" in refused["reasons"][0]
    assert gate(post(guarded, "operator", refund(run, "not_committed")))["status"] == "not_committed"
    assert refused in assert_replays(guarded.data)


def test_an_agent_that_finds_the_receipt_ends_the_review(guarded, run):
    claims = (refund(run, status, receipt="bank-17") for status in ("planned", "sent", "unknown", "confirmed"))
    assert gate(post(guarded, "agent", *claims))["status"] == "confirmed"


def test_a_token_reaches_no_other_scope_through_a_parent_or_a_child(guarded, run):
    refused = post(guarded, "agent", event(run, "start", parent={"scope": "vault", "run": run}))
    assert "is not for the parent's scope 'vault'" in refused.json()["error"]
    post(
        guarded, "root", event(run, "start"), event(run, "start", scope="vault", parent={"scope": "office", "run": run})
    )
    path = f"/v1/scopes/office/runs/{run}"
    seen = {who: ask(guarded, guarded.tokens[who], "GET", path).json()["children"] for who in ("root", "viewer")}
    assert (len(seen["root"]), seen["viewer"]) == (1, [])
