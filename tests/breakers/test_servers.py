"""The routes and the command, on the two real servers."""

import json

import pytest

from keystate.collector.files.export import export_line
from keystate.messages.records import encode_record
from keystate.runtime.cluster.export import stored_entries
from keystate.runtime.replay import replay
from tests.breakers.fleet import RULES
from tests.support.cluster import Cluster, by_run
from tests.support.embedded import Server, eventually, keystate
from tests.support.transcripts import SCOPE

SLOW = RULES.replace("cool_down: 20s", "cool_down: 1h\n    release_over: 0s").replace("wait: 5s", "wait: 1h")
SLOW = SLOW.replace("window: 1m", "window: 1h") + "edges: {onward: {}}"
PATH = f"/v1/scopes/{SCOPE}/breakers/search"


def step(run, **fields):
    return {"scope": SCOPE, "run": run, "type": "step", "name": "web_search", "agent": "reader", **fields}


def operate(server, restart):
    def breaker():
        (found,) = server.get("/v1/breakers")["breakers"]
        return found

    def kinds(run):
        return [record["kind"] for record in server.records(SCOPE, run)]

    server.send(*(step(f"r{n}", id="x", error="503", duration=n + 1, cost=0.5) for n in (0, 0, 1, 2, 3, 4)))
    eventually(lambda: breaker()["calls"] == 5)
    restart()
    assert (breaker()["status"], breaker()["failures"]) == ("closed", 5)
    server.send(step("r5", output="found", duration=6))
    eventually(lambda: breaker()["status"] == "open")
    listed = keystate("breakers", "list", "--url", server.url).stdout
    assert "story search (step web_search): open since" in listed
    assert "5 of 6 calls of web_search failed" in listed

    model = {"scope": SCOPE, "run": "r5", "type": "model", "model": "own", "input_tokens": 7}
    server.send(step("held", error="503"), model, {"scope": SCOPE, "run": "r5", "type": "handoff", "edge": "onward"})
    assert kinds("held")[-1] == "held"
    rows = eventually(lambda: len(found := server.get("/v1/traffic", window="1h")["traffic"]) == 4 and found)
    figures = ("kind", "name", "calls", "failures", "latency_p50", "latency_p95", "cost", "tokens", "unpriced")
    assert [tuple(map(row.get, figures)) for row in rows] == [
        ("step", "web_search", 7, 6, 3, 6, 2.5, 0, 0),
        ("model", "own", 1, 0, None, None, 0, 7, 1),
        ("agent", "reader", 7, 6, 3, 6, 2.5, 0, 0),
        ("edge", "onward", 1, 0, None, None, 0, 0, 0),
    ]

    closed = keystate("breakers", "close", SCOPE, "search", "--as", "ada", "--note", "fixed", "--url", server.url)
    assert (closed.returncode, "Ada closed it: fixed." in closed.stdout) == (0, True)
    eventually(lambda: kinds("held")[-1] == "action")
    assert server.http.post(PATH, json={"command": "close"}).json()["by"] == "ada"
    assert server.http.post(PATH, json={"command": "open", "duration": "2h"}).json()["status"] == "open"


def test_on_the_embedded_server(tmp_path):
    with Server(tmp_path, SLOW, "--gap", "10m") as server:
        operate(server, server.restart)
        for path, body, status, message in [
            (PATH, {"command": "trip"}, 400, "'command'"),
            (PATH, {"command": "open", "duration": "soon"}, 400, "'duration'"),
            (PATH, {"command": "open", "duration": "99d"}, 400, "at most 30d"),
            (PATH, [], 400, "the body"),
            (PATH[:-1], {"command": "open"}, 404, "Did you mean 'search'"),
            ("/v1/scopes/absent/breakers/search", {"command": "open"}, 404, "no scope"),
        ]:
            response = server.http.post(path, json=body)
            assert (response.status_code, message in response.json()["error"]) == (status, True), response.text
        forged = {"scope": SCOPE, "run": "r", "type": "breaker_command", "name": "search", "command": "close"}
        assert server.http.post("/v1/events", json=forged).status_code == 400


@pytest.mark.cluster
def test_on_the_cluster(tmp_path):
    with Cluster(tmp_path, SLOW) as cluster:
        service = cluster.start("all")
        operate(cluster, service.restart)
        pages = [record["kind"] for record in cluster.topic("actions") if record.get("command") == "breaker_open"]
        assert pages[:2] == ["action", "cleared"]
        stored = cluster.assert_replays()
        (tmp_path / "log.jsonl").write_bytes(b"\n".join(map(export_line, stored_entries(cluster.settings))))
        replayed = by_run(json.loads(encode_record(record)) for record in replay([tmp_path / "log.jsonl"]))
        assert [record["kind"] for record in replayed[SCOPE, "held"]] == [r["kind"] for r in stored[SCOPE, "held"]]
