import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from keystate.engine import intent_hash
from keystate.observers import observer
from tests.observers.desk import RULES, event, handoff, running, value
from tests.support.cluster import Cluster
from tests.support.embedded import eventually


def read(server, **query):
    """All that is there now, and the cursor past it."""
    items = []
    while True:
        page = server.get("/v1/stream", scope="desk", **query)
        items, query["after"] = items + page["items"], page["next"]
        if not page["more"]:
            return items, page["next"]


def of(items, side, run):
    return [item[side] for item in items if item.get(side, {}).get("run") == run]


def check_stream(server, run, restart=lambda: None):
    _, start = read(server, since="0s")
    server.send(event(run, "start"), event(run, "step", name="login", input={"password": "hunter2"}, duration="2s"))
    server.send(handoff(run, {"title": "Größe"}), event(run, "state", state="quality", value=0.1))
    plan = event(run, "effect", effect="e", name="refund", status="planned", intent=5, agent="bot")
    digest = intent_hash("desk", run, "e", "refund", 5)
    review = event(run, "approval", effect="e", intent_hash=digest, decision="approve", agent="ada")
    answers = server.send(plan | {"recommendation": "my-advice"}, review | {"note": "my-opinion"})
    assert [record["allowed"] for record in answers if record["kind"] == "gate"][-1]
    server.http.post("/v1/events", json=review | {"note": "my-opinion", "decision": "maybe"})

    eventually(lambda: len(of(read(server, after=start)[0], "event", run)) == 5)
    items, middle = read(server, after=start, limit=1)
    events = of(items, "event", run)
    assert [each["type"] for each in events] == ["start", "step", "handoff", "state", "effect"]
    assert (events[1]["duration"], events[2]["payload"]) == ("2s", {"title": "Größe"})
    assert of(items, "record", run) == server.records("desk", run)
    assert not [secret for secret in ("hunter2", "my-advice", "my-opinion") if secret in json.dumps(items)]
    assert of(read(server, since="1h")[0], "event", run) == events
    chosen, _ = read(server, after=start, type="handoff", kind="action")
    assert {each.get("kind") or each["type"] for item in chosen for each in item.values()} == {"handoff", "action"}

    restart()
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(server.get, "/v1/stream", scope="desk", after=middle, type="end", wait="50s")
        server.send(event(run, "end", outcome="failure"))
        assert [item["event"]["outcome"] for item in poll.result()["items"]] == ["failure"]
    assert [each["type"] for each in of(read(server, after=middle)[0], "event", run)] == ["end"]
    ahead = ".".join("9" * 17 for _ in middle.split("."))
    assert server.http.get("/v1/stream", params={"after": ahead}).status_code == 400


def test_on_the_embedded_server(desk, run):
    check_stream(desk, run)


@pytest.mark.chaos
@pytest.mark.cluster
def test_on_the_cluster_with_an_observer(tmp_path, run):
    with Cluster(tmp_path, RULES) as cluster:
        service = cluster.start("all")
        eventually(lambda: cluster.get("/v1/scopes")["scopes"])
        check_stream(cluster, run, service.restart)
        runs = [f"run-{number}" for number in range(20)]
        with running(cluster, observer("desk", state="quality")(lambda seen: seen.payload * seen.invariants["by"])):
            for each in runs:
                cluster.send(event(each, "start", invariants={"by": 0.5}), handoff(each, 1.5))
            eventually(lambda: all(value(cluster, each) == 0.75 for each in runs))
        cluster.assert_replays()


@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ({"after": "soon"}, 400, "'after'"),
        ({"after": "1.2.3"}, 400, "'after'"),
        ({"type": "approval"}, 400, "It has ack"),
        ({"kind": "rejected"}, 400, "'kind'"),
        ({"since": "yesterday"}, 400, "'since'"),
        ({"scope": "absent"}, 404, "no scope"),
    ],
)
def test_mistakes_are_explained(desk, query, status, message):
    response = desk.http.get("/v1/stream", params=query)
    assert (response.status_code, message in response.json()["error"]) == (status, True)
