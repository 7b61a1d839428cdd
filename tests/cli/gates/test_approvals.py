import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

from tests.support.embedded import eventually

AS_ANN = ("--as", "ann")


def test_show_gives_the_command_that_approves_exactly_that(desk):
    desk.send(state="order_found", value=True)
    desk.claim("planned", evidence={"order": "A-1"}, recommendation="pay it")
    assert '{"amount": 500}' in desk.command("approvals", "list", "refunds", "--run", desk.run)[1]
    _, shown = desk.on_effect("approvals", "show")
    for part in ('{"amount": 500}', '{"order": "A-1"}', '"order_found": ["healthy", true]', "pay it", "ann, bob"):
        assert part in shown
    _, *command = shlex.split(shown.splitlines()[-1].replace("YOUR_NAME", "ann"))
    assert desk.command(*command) == (0, "p1 is authorized.\n")
    assert desk.command("approvals", "list", "--run", desk.run) == (0, "Nothing waits for approval.\n")


def test_an_approval_of_50_is_not_spent_on_500(desk):
    desk.claim("planned", "brief", 50)
    seen = json.loads(desk.on_effect("approvals", "show", "--format", "json")[1])
    eventually(lambda: desk.status() == "expired")
    desk.claim("planned", "refund", 500)
    hashes = ["--intent-hash", seen["intent_hash"], "--evidence-hash", seen["evidence_hash"]]
    code, said = desk.on_effect("approvals", "approve", *AS_ANN, *hashes)
    assert (code, desk.status()) == (1, "planned")
    assert "the intent_hash is not that of the planned intent" in said


def test_without_hashes_it_shows_the_effect_and_needs_a_yes(desk):
    desk.claim("planned")
    assert desk.on_effect("approvals", "approve", typed="y\n")[0] == 2
    assert desk.on_effect("approvals", "approve", *AS_ANN, typed="")[0] == 2
    assert desk.on_effect("approvals", "approve", *AS_ANN, typed="\n")[0] == 1
    assert "not among its approvers" in desk.on_effect("approvals", "approve", "--as", "eve", typed="y\n")[1]
    assert desk.status() == "planned"
    code, said = desk.on_effect("approvals", "reject", *AS_ANN, typed="y\n")
    assert (code, desk.status()) == (0, "denied")
    assert said.index('{"amount": 500}') < said.index("Reject this?")


def everything_shown(desk):
    """The answer of every route and command that tells of the run."""
    run = f"/v1/scopes/refunds/runs/{quote(desk.run, safe='')}"
    routes = [f"{run}{part}" for part in ("", "/records", "/actions", "/calls", "/deliveries")]
    routes += [f"/v1/{name}" for name in ("runs", "needs", "effects", "approvals", "rejected", "rejected/groups")]
    answers = [desk.server.http.get(route) for route in routes]
    answers.append(desk.server.http.post("/v1/records", json={"runs": [{"scope": "refunds", "run": desk.run}]}))
    outputs = [
        desk.on_effect("approvals", "show", "--format", "json"),
        desk.command("audit", "refunds", desk.run, "--verify"),
        desk.command("audit", "refunds", desk.run, "--data", desk.server.data, "--format", "json"),
        desk.command("export", "--records", "--data", desk.server.data),
    ]
    assert all(answer.is_success for answer in answers)
    assert [code for code, _ in outputs] == [0] * len(outputs)
    return [answer.text for answer in answers] + [said for _, said in outputs]


def test_a_blind_review_shows_opinions_only_after_the_last_decision(desk):
    desk.claim("planned", "blind", recommendation="surely fine")
    _, first = desk.on_effect("approvals", "approve", *AS_ANN, "--note", "looks right", typed="y\n")
    assert "needs a second person" in first
    before = everything_shown(desk)
    asked, answered = desk.on_effect("approvals", "approve", "--as", "bob", typed="y\n")[1].split("Approve this?")
    for opinion in ("surely fine", "looks right"):
        assert not [text for text in (first, asked, *before) if opinion in text]
        assert opinion in answered
        assert opinion in desk.on_effect("approvals", "show")[1]
        assert opinion in desk.command("audit", "refunds", desk.run, "--verify")[1]


def test_a_blind_review_that_ends_undecided_shows_no_opinion_even_from_rejected_events(desk):
    about = {"scope": "refunds", "run": desk.run, "effect": "p1"}
    plan = json.dumps(about | {"type": "effect", "status": "planed", "recommendation": "SECRET"})
    decision = json.dumps(about | {"type": "approval", "decision": "aprove", "note": "SECRET"})
    for body in (plan, decision, plan[:-1]):
        sent = desk.server.http.post("/v1/events?wait=true", content=body, headers={"Content-Type": "application/json"})
        assert sent.status_code == 400
    desk.claim("planned", "blind", recommendation="SECRET")
    desk.on_effect("approvals", "approve", *AS_ANN, "--note", "SECRET", typed="y\n")
    desk.send(type="end", outcome="failure")
    assert desk.status() == "expired"
    assert not [text for text in everything_shown(desk) if "SECRET" in text]
    assert "planed" in desk.server.http.get("/v1/rejected", params={"run": desk.run}).json()["rejected"][-1]["raw"]


def test_an_agents_text_cannot_hide_or_rewrite_what_the_reviewer_sees(desk):
    hostile = "\x1b[2K\r[red]5\u200b0\u202e\n  intent  {}"
    desk.claim("planned", "blind", amount=[hostile, "x" * 3000, "the end"], evidence=hostile, agent=None, note=hostile)
    for _, said in (desk.on_effect("approvals", "show"), desk.command("audit", "refunds", desk.run)):
        assert all(line.isprintable() for line in said.split("\n"))
        assert "[red]5\\u200b0" in said
        assert "the end" in said


def test_a_mistyped_run_or_effect_changes_nothing(desk):
    desk.claim("planned")
    hashes = ["--intent-hash", "a", "--evidence-hash", "b"]
    assert desk.command("approvals", "approve", "refunds", "typo", "p1", *AS_ANN, *hashes)[0] == 2
    assert desk.server.http.get("/v1/scopes/refunds/runs/typo").status_code == 404
    assert "It has: 'p1'" in desk.command("approvals", "show", "refunds", desk.run, "p2")[1]


def decisions(desk, reviewer, count):
    return [
        {"scope": "refunds", "run": desk.run, "id": f"{reviewer}{n}", "type": "approval", "agent": reviewer}
        | {"effect": f"{reviewer}{n}", "decision": "approve"}
        | {"intent_hash": desk.claim("planned", "limited", effect=f"{reviewer}{n}")["intent_hash"]}
        for n in range(count)
    ]


def test_a_reviewers_hourly_limit_holds_against_parallel_requests_and_a_restart(desk):
    wanted = decisions(desk, "rita", 12)
    for event in wanted[:5]:
        assert not desk.send(**event | {"id": None, "intent_hash": "0" * 64})["allowed"]
    with ThreadPoolExecutor(12) as pool:
        gates = list(pool.map(lambda event: desk.send(**event), wanted))
    assert sum(gate["allowed"] for gate in gates) == 3
    counted, refused = ([e for e, g in zip(wanted, gates, strict=True) if g["allowed"] is b] for b in (True, False))

    desk.server.kill()
    desk.server.start()
    assert "rita has reached the limit of 3" in desk.send(**refused[0] | {"id": None})["reasons"][0]
    assert [desk.send(**counted[0])[field] for field in ("allowed", "replayed")] == [True, True]
    assert desk.send(**refused[0] | {"id": None, "agent": "sam"})["allowed"]


def test_the_limit_holds_within_one_request(desk):
    records = desk.server.send(*decisions(desk, "tom", 5))
    assert [record["allowed"] for record in records if record["kind"] == "gate"] == [True] * 3 + [False] * 2
