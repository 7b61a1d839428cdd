"""Incidents in the view, their routes, and the commands that act on them."""

import json

import pytest

from keystate.executor.pages.wording import link_to
from keystate.history.lists import RunFilter
from keystate.history.rejections import RejectedFilter
from keystate.messages.causes import group_of
from tests.runtime.embedded.shop import RULES, end, event, report, step
from tests.support.embedded import Server
from tests.support.learning import command

TOOLS = RULES.replace(
    "policies:\n",
    """policies:
  - {id: again, when: step.failed, action: {type: retry}, attempts: 1, wait: 1s, then: broken}
  - {id: broken, action: {type: takeover}, wait: 2s, then: manager}
  - {id: manager, action: {type: takeover}}
""",
)


def control(run, name, **fields):
    return event(run, "control", command=name, **fields)


def listed(shop):
    return [(each.cause, each.runs, each.claimed, each.cleared) for each in shop.view.incidents(None).incidents]


def test_runs_with_one_cause_are_one_incident_and_the_unattended_come_first(shop):
    shop.send(*(report(f"r{n}", 0.1) for n in range(3)), control("held", "pause"), report("well", 1))
    assert listed(shop) == [("quality", 3, 0, 0), ("paused by an operator", 1, 0, 0)]

    shop.send(*(control(f"r{n}", "claim", agent="ada") for n in range(3)), report("r0", 1), report("r1", 0.5))
    assert listed(shop) == [("paused by an operator", 1, 0, 0), ("quality", 3, 3, 1)]

    shop.send(control("r0", "resume"), control("r1", "release"), end("r2"), report("held", 0.1))
    assert listed(shop) == [("quality", 2, 0, 0)]


def test_each_failing_tool_is_an_incident_that_has_its_pages_id_and_outlasts_an_escalation(shop):
    shop.load(TOOLS)
    shop.send(*(step(f"r{n}", tool, error="503") for n, tool in enumerate(["search", "search", "fetch"])))
    shop.beat(1500)
    first = shop.view.incidents(None).incidents[0]
    (takeover,) = (each for each in shop.view.actions("shop", "r1", 0, None, 9) if each.type == "takeover")
    assert group_of(takeover) == first.id
    assert link_to(takeover, "http://k", first.id) == f"http://k/#/incidents/{first.id}"

    assert "manager" in [record.get("policy") for record in shop.beat(3000)]
    assert listed(shop) == [("search", 2, 0, 0), ("fetch", 1, 0, 0)]
    shop.send(step("r2", "fetch", output="ok"))
    cleared = [shop.view.standing("shop", run, shop.now).policies["manager"].cleared for run in ("r0", "r2")]
    assert cleared == [False, True]


def test_a_state_that_has_no_part_in_the_takeover_is_not_its_cause(shop):
    shop.load(RULES.replace("policies:\n", "policies:\n  - {id: dear, when: run.cost > 1, action: {type: takeover}}\n"))
    shop.send(report("a", 0.5), step("a", "buy", cost=2), report("a", 1))
    assert listed(shop) == [("dear", 1, 0, 0)]


def test_a_pause_ends_a_claim_in_the_lists_too(shop):
    shop.send(report("a", 1), control("a", "claim", agent="ada"), report("a", 0.1))
    assert [row.claimed_by for row in shop.view.runs(RunFilter()).runs] == [None]
    assert [need.claimed_by for need in shop.view.needs(None).needs] == [None]


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("team=north", ["Été-1"]),
        ("  TEAM=North ", ["Été-1"]),
        ("éTÉ", ["Été-1"]),
        ("new  york", ["Été-1"]),
        ('"New York"', ["Été-1"]),
        ("МОСКВА vip=true", ["b*[2]"]),
        ('say "hi', ["b*[2]"]),
        ("quality south", ["b*[2]"]),
        ("*[", ["b*[2]"]),
        ("north south", []),
        ("{", []),
    ],
)
def test_a_search_reads_what_the_page_shows(shop, search, found):
    south = {"team": "south", "city": "Москва", "vip": True, "note": 'say "hi"'}
    shop.send(event("Été-1", "start", labels={"team": "north", "city": "New York"}), report("plain", 1))
    shop.send(event("b*[2]", "start", labels=south), report("b*[2]", 0.1))
    assert [row.run for row in shop.view.runs(RunFilter(search=search)).runs] == found


def test_rejections_are_grouped_by_reason_and_keep_their_scope_however_broken(shop):
    shop.send(report("early", 1, state="qality"))
    shop.send(*({"output": "x" * (600_000 + 100_000 * n), **step(f"big{n}", "read")} for n in range(3)))
    wanted = RejectedFilter(scopes=["shop"])
    big, early = shop.view.rejected_groups(wanted, 9, 0, unscoped=True).groups
    assert (big.count, big.runs, big.run, len(big.excerpt), early.run) == (3, 3, "big2", 400, "early")
    assert shop.view.rejected(RejectedFilter(search="QALITY"))[1] == 1
    assert shop.view.rejected(RejectedFilter(group=big.id), limit=1)[1] == 3


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("incidents"), RULES, "--gap", "10m") as server:
        yield server


@pytest.fixture
def incident(own_server, run):
    """Its path, and its runs."""
    runs = [f"{run}/{n}" for n in range(45)]
    own_server.send(*(report(name, 0.1) for name in runs))
    (found,) = own_server.get("/v1/incidents", run=runs[0])["incidents"]
    yield f"/v1/incidents/{found['id']}", runs
    own_server.send(*(end(name) for name in runs))


def pause_again(server, run):
    server.send(control(run, "resume"), report(run, 1), report(run, 0.1))


def test_a_bulk_resume_spares_what_the_operator_was_not_shown_and_is_safe_to_repeat(own_server, incident):
    path, runs = incident
    shown = [{"run": each["run"], "seq": each["seq"]} for each in own_server.get(path)["members"]]
    late = next(each for each in shown if each["run"] == runs[2])
    shown.remove(late)
    pause_again(own_server, runs[1])
    body = {"command": "resume", "agent": "ada", "note": "it is back", "id": "once", "runs": [*shown, "typo"]}

    answer = own_server.http.post(f"{path}/control", json=body).json()
    left = {each["run"]: each["reason"] for each in answer["results"] if not each["done"]}
    assert (answer["done"], left) == (43, {runs[1]: "paused_again", "typo": "not_in_incident"})
    assert own_server.http.get("/v1/scopes/shop/runs/typo").status_code == 404
    assert own_server.actions("shop", runs[0])[-1]["parameters"] == {"note": "it is back"}

    own_server.send(report(runs[0], 1), report(runs[0], 0.1))
    assert own_server.http.post(f"{path}/control", json=body | {"runs": runs[:2]}).json()["done"] == 0
    assert {each["run"] for each in own_server.get(path)["members"]} == set(runs[:3])
    for done in (3, 0):
        assert own_server.http.post(f"{path}/control", json={"command": "abort"}).json()["done"] == done


def test_per_second_spreads_a_resume(own_server, incident):
    path, runs = incident
    own_server.http.post(f"{path}/control", json={"command": "resume", "runs": runs[:4], "per_second": 10})
    times = {own_server.records("shop", run, "run")[-1]["time"] for run in runs[:4]}
    assert len(times) == 4


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ({"command": "resume", "run": ["a"]}, "unknown field `run`"),
        ({"command": "restart"}, "restart"),
        ({"command": "resume", "per_second": 0}, "per_second"),
        ({"command": "resume", "time": "soon"}, "not a time"),
    ],
)
def test_a_faulty_command_reaches_no_run(own_server, incident, body, says):
    path, runs = incident
    response = own_server.http.post(f"{path}/control", json=body)
    assert (response.status_code, says in response.json()["error"]) == (400, True), response.text
    assert (own_server.get(path)["runs"], own_server.get("/v1/rejected")["total"]) == (len(runs), 0)


def test_the_commands_act_on_runs_and_on_incidents(own_server, incident):
    path, runs = incident
    name = path.rpartition("/")[2]

    def keystate(*words):
        return command(*words, "--url", own_server.url)

    assert name in keystate("status").out
    assert keystate("claim", "shop", runs[0], "--as", "ada").out == f"{runs[0]}  claimed\n"
    assert "taken over from ada" in keystate("claim", "--incident", name, "--as", "kim").out
    assert json.loads(keystate("release", "--incident", name, "--format", "json").out)["done"] == 45
    assert "45 of 45 runs resumed." in keystate("resume", "--incident", name, "--per-second", "500").out
    assert keystate("pause", "shop", *runs[:2]).out.endswith("2 of 2 runs paused.\n")
    assert [keystate(each, "shop", runs[0]).code for each in ("abort", "abort", "resume")] == [0, 0, 1]
    assert keystate("abort", "shop", runs[1], "typo").code == 2
    assert own_server.standing("shop", runs[1])["status"] == "paused"
