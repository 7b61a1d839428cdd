"""What people see of keys, receipts, handoffs and challenges, and what they can do about them."""

import json

from tests.cli.gates.conftest import Desk

CLAIMS = {"claims": [{"id": "returned", "text": "The parcel came back"}]}


def challenged(desk):
    desk.send(type="handoff", agent="checker", edge="to_payer", payload={"order": 7}, context=CLAIMS)
    desk.send(type="challenge", claim="returned", counter_evidence="The warehouse has no scan\x1b[2J")


def test_a_plan_that_needs_approval_says_wait(desk):
    assert desk.claim("planned")["wait"] is True
    assert "wait" not in desk.claim("planned", effect="small", amount=5)


def test_a_reviewer_sees_challenges_the_calls_before_the_plan_and_the_run_that_has_paid(desk):
    earlier = Desk(desk.server, "earlier")
    gate = earlier.claim("planned", "once", 2000)
    earlier.send(type="approval", effect="p1", decision="approve", intent_hash=gate["intent_hash"], agent="ann")
    earlier.claim("sent", "once", 2000)
    for number in range(25):
        Desk(desk.server, f"rival-{number}").claim("planned", "once", 2000)
        desk.send(type="step", name="look_up", input={"page": number})
    desk.claim("planned", "once", 2000)
    challenged(desk)
    desk.send(type="step", name="afterwards")

    detail = json.loads(desk.on_effect("approvals", "show", "--format", "json")[1])
    assert [call["input"]["page"] for call in detail["calls"]] == list(range(5, 25))
    assert (detail["status"], detail["more_calls"], detail["same_key_total"]) == ("planned", True, 26)
    for command in (("show",), ("approve", "--as", "ann")):
        said = desk.on_effect("approvals", *command, typed="n\n")[1]
        assert "p1, of run earlier, is sent" in said
        assert '{"page": 24}' in said
        assert "The warehouse has no scan\\x1b[2J" in said
    for number in range(25):
        Desk(desk.server, f"rival-{number}").send(type="end", outcome="failure")


def test_a_refused_receipt_is_listed_until_an_operator_accepts_it(desk):
    for status in ("planned", "sent"):
        desk.claim(status, "once", 31)
    desk.claim("confirmed", "once", 31, receipt={"amount": 13})
    assert desk.run in [need["run"] for need in desk.server.get("/v1/needs", kind="effect")["needs"]]
    assert '{"amount": 13}' in desk.on_effect("effects", "show")[1]
    settle = ("effects", "settle", "--as", "olga", "--receipt", '{"amount": 13}')
    assert desk.on_effect(*settle)[0] == 1
    assert desk.on_effect(*settle, "--overrule")[0] == 2
    assert desk.on_effect(*settle, "--overrule", "--note", "a typing error") == (0, "p1 is confirmed.\n")
    assert "once, confirmed" in desk.command("effects", "list", "--key", 31)[1]
    assert "olga accepted its receipt without the checks" in desk.command("audit", "refunds", desk.run)[1]
    assert desk.server.standing("refunds", desk.run)["counters"]["denials"] == 1


def test_an_operator_rules_on_a_challenge_which_stays_on_record(desk):
    challenged(desk)
    assert '{"order": 7}' in desk.command("handoff", "refunds", desk.run, "to_payer")[1]
    assert desk.command("challenges", "dismiss", "refunds", desk.run, "returned", "--as", "checker")[0] == 1
    assert desk.command("challenges", "uphold", "refunds", "mistyped", "returned", "--as", "olga")[0] == 2
    ruled = desk.command("challenges", "uphold", "refunds", desk.run, "returned", "--as", "olga", "--note", "no scan")
    assert ruled == (0, "The challenge of returned by payer is upheld.\n")
    desk.send(type="end", outcome="success")
    assert "is upheld" in desk.command("challenges", "list", "refunds", desk.run)[1]
    assert "[olga] ruled against the claim returned" in desk.command("audit", "refunds", desk.run, "--verify")[1]
