from concurrent.futures import ThreadPoolExecutor

import pytest

from keystate.cli.remote import run_path
from tests.runtime.embedded.shop import end, event, of_kind, report
from tests.support.embedded import eventually


def open_polls(server):
    lines = server.http.get("/metrics").text.splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("keystate_api_long_polls"))


@pytest.mark.parametrize(
    "name", ["a/b", "a/records", "x/actions/", "100%25 ?#&", "..", "線 🙂", "<b>'\"", "two\nlines", "a%2Fb"]
)
def test_a_run_id_can_be_any_text(shared_server, name):
    shared_server.send(report(name, 0.5))
    assert shared_server.standing("shop", name)["run"] == name
    assert {record["run"] for record in shared_server.records("shop", name)} == {name}
    assert [action["run"] for action in shared_server.actions("shop", name)] == [name]


def test_a_slash_may_be_left_unencoded(shared_server):
    shared_server.send(report("2026/03/01", 0.9))
    assert shared_server.get("/v1/scopes/shop/runs/2026/03/01")["run"] == "2026/03/01"
    assert shared_server.get("/v1/scopes/shop/runs/2026/03/01/records")["records"]


def test_an_ended_run_still_has_a_standing_and_takes_verdicts(shared_server, run):
    shared_server.send(report(run, 0.9), end(run), event(run, "verdict", judge="human", passed=False))
    standing = shared_server.standing("shop", run)
    assert (standing["status"], standing["verified"], standing["verdicts"]) == ("ended", True, {"human": False})
    assert standing["states"]["quality"]["value"] == 0.9


def test_records_come_in_pages(shared_server, run):
    caused = shared_server.send(*(report(run, value) for value in (0.9, 0.5, 0.9, 0.5)))
    path, seen, after = f"{run_path('shop', run)}/records", [], 0
    while after is not None:
        page = shared_server.get(path, after=after, limit=4)
        seen, after = seen + page["records"], page["next"]
    assert seen == caused
    assert shared_server.get(path, kind="state")["records"] == of_kind(caused, "state")
    assert shared_server.get(path, after=10_000) == {"records": [], "next": None}


def test_a_page_of_large_records_is_cut_by_size(shared_server, run):
    for _ in range(20):
        shared_server.send(event(run, "verdict", judge="human", passed=True, note="x" * 500_000))
    assert len(shared_server.get(f"{run_path('shop', run)}/records")["records"]) < 20
    assert len(shared_server.records("shop", run)) == 20


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("/v1/scopes/shop/runs/nobody", 404, "no run 'nobody'"),
        ("/v1/scopes/shop/runs/nobody/records", 404, "no run 'nobody'"),
        ("/v1/scopes/shoop/runs/a/actions", 404, "no scope 'shoop'"),
        ("/v1/scopes/shoop", 404, "no scope 'shoop'"),
        ("/v1/scopes/shop/runs/a/actions?wait=soon", 400, "'wait': 'soon' is not a duration"),
        ("/v1/scopes/shop/runs/a/actions?after=x", 400, "'after'"),
        ("/v1/runs?label=team", 400, "NAME=VALUE"),
        ("/v1/runs?offset=99999999999999999999", 400, "'offset'"),
        ("/v1/nothing", 404, "/docs"),
        ("/v1/events", 405, "GET /v1/events"),
    ],
)
def test_errors_say_what_is_wrong(shared_server, path, status, says):
    answer = shared_server.http.get(path)
    assert answer.status_code == status
    assert says in answer.json()["error"]


def test_a_long_poll_waits_for_a_run_not_seen_yet_and_only_for_its_target(shared_server, run):
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(shared_server.actions, "shop", run, target="writer", wait="50s")
        editor = pool.submit(shared_server.actions, "shop", run, target="editor", wait="50s")
        eventually(lambda: open_polls(shared_server) == 2)
        shared_server.send(report(run, 0.5))
        assert [action["type"] for action in writer.result()] == ["retry"]
        assert not editor.done()
        shared_server.send(report(run, 0.1))
        assert [action["type"] for action in editor.result()] == ["takeover"]
    assert [action["type"] for action in shared_server.actions("shop", run)] == ["retry", "takeover"]


def test_a_long_poll_ends_empty_when_its_time_is_up(shared_server, run):
    assert shared_server.actions("shop", run, wait="50ms") == []
    assert open_polls(shared_server) == 0


def test_a_long_poll_loses_and_repeats_nothing_while_actions_race_it(shared_server, run):
    def follow():
        heard = []
        while not heard or heard[-1]["type"] != "abort":
            heard += shared_server.actions("shop", run, after=heard[-1]["seq"] if heard else 0, wait="50s")
        return heard

    with ThreadPoolExecutor() as pool:
        follower = pool.submit(follow)
        for command in ["pause", "resume"] * 20 + ["abort"]:
            shared_server.send(event(run, "control", command=command, agent="ada"))
        assert follower.result() == shared_server.records("shop", run, "action")
        assert len(follower.result()) == 41


def test_a_timer_fires_with_no_further_input(shared_server, run):
    shared_server.send(report(run, True, state="pulse"))
    (alert,) = shared_server.actions("shop", run, wait="50s")
    assert alert["policy"] == "silent"
    assert alert["time"] == shared_server.standing("shop", run)["states"]["pulse"]["stale_at"]


def test_a_blank_parameter_is_one_left_out(shared_server, run):
    shared_server.send(report(run, 0.5))
    assert shared_server.http.get(f"{run_path('shop', run)}/actions?target=&after=&wait=").json()["actions"]
    assert shared_server.http.get(f"{run_path('shop', run)}/records?after=&limit=&kind=").json()["records"]
    assert shared_server.http.get("/v1/runs?scope=&status=&label=").json()["runs"]


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_a_probe_may_use_head(shared_server, path):
    assert shared_server.http.head(path).status_code == 200
