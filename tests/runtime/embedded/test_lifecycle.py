"""Waits, attempts and nested runs on a real server, as its API, its commands and a webhook show them."""

import json

import pytest

from tests.runtime.embedded.shop import assert_replays
from tests.support.embedded import Server, keystate
from tests.support.receiver import Receiver

RULES = """\
version: 1
scope: desk
states: {x: {criteria: {healthy: value}, optional: true}}
policies: [{id: again, when: x.unhealthy, action: {type: retry, target: clerk}}]
effects: {refund: {approval: {}}}
"""


@pytest.fixture(scope="module")
def hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def server(tmp_path_factory, hook):
    folder = tmp_path_factory.mktemp("lifecycle")
    (folder / "notify.yaml").write_text(f"version: 1\nagents: {{payer: {{scope: desk, url: '{hook.url}'}}}}")
    server = Server(folder, RULES, "--gap", "10m", "--notify", folder / "notify.yaml")
    server.rules.with_name("lab.yaml").write_text("version: 1\nscope: lab")
    with server:
        yield server
        server.stop()
        assert_replays(server.data)


def event(run, kind, scope="desk", **fields):
    return {"scope": scope, "run": run, "type": kind, **fields}


def child(run, parent, scope="lab"):
    return event(run, "start", "lab", parent={"scope": scope, "run": parent})


def test_the_attempts_of_a_run_are_one_history(server):
    for attempt in (1, 2):
        server.send(
            event("job", "start", again=True, labels={"queue": "a"}),
            event("job", "step", id="first", name="work", cost=1),
            event("job", "state", state="x", value=False),
            *([event("job", "end", outcome="failure")] if attempt == 1 else []),
        )
    standing = server.standing("desk", "job")
    assert (standing["status"], standing["attempt"], standing["outcome"]) == ("live", 2, None)
    assert (standing["counters"]["cost"], standing["counters"]["steps"]) == (2, 1)
    (row,) = server.get("/v1/runs", status="live", search="job")["runs"]
    assert (row["attempt"], row["ended"], row["cost"], row["labels"]) == (2, None, 2, {"queue": "a"})
    assert len({action["id"] for action in server.actions("desk", "job", target="clerk")}) == 2
    assert len(server.get("/v1/scopes/desk/runs/job/calls")["calls"]) == 2

    summary = server.send(event("job", "end", outcome="success"))[-1]["summary"]
    assert (summary["cost"], summary["inherited"]) == (2, {"cost": 1})
    audit = keystate("audit", "desk", "job", "--url", server.url)
    assert audit.returncode == 0, audit.stderr
    assert "the run started (attempt 2)" in audit.stdout


def test_the_tree_shows_waits_and_a_childs_end_is_a_call(server):
    server.send(
        event("top", "start"),
        child("one", "top", "desk"),
        child("two", "top", "desk"),
        child("deep", "two"),
        event("one", "model", "lab", cost=0.5, input_tokens=7),
        event("one", "end", "lab", outcome="failure"),
        event("deep", "wait", "lab", status="started", reason="a sample", until="2d"),
    )
    two, one = server.standing("desk", "top")["children"]
    assert (one["run"], one["outcome"], two["children"][0]["waiting"]) == ("one", "failure", True)
    assert server.standing("lab", "one")["parent"] == {"scope": "desk", "run": "top"}
    assert [row["run"] for row in server.get("/v1/runs", status="waiting", scope="lab")["runs"]] == ["deep"]
    (call,) = server.get("/v1/scopes/desk/runs/top/calls")["calls"]
    assert (call["name"], call["cost"], call["tokens"]) == ("lab", 0.5, 7)
    assert call["error"]["message"] == "the run lab/one failed"
    lines = [line.split() for line in keystate("status", "desk", "top", "--url", server.url).stdout.splitlines()]
    assert ["│", "└", "lab", "deep", "waiting", "low", "1"] in lines

    server.send(event("top", "control", command="pause"))
    assert server.standing("lab", "deep")["status"] == "paused"
    assert [need["run"] for need in server.get("/v1/needs")["needs"] if need["kind"] == "paused"] == ["top"]


def test_a_parent_in_no_scope_is_reported_and_the_child_is_still_judged(server):
    server.send(child("lost", "top", "dsek"))
    (rejected,) = server.get("/v1/rejected")["rejected"]
    assert "there is no scope 'dsek'" in rejected["reason"]
    assert server.standing("lab", "lost")["status"] == "live"


def test_a_decision_reaches_the_planner_alone(server, hook):
    gate = server.send(
        event("pay", "effect", agent="payer", effect="e", name="refund", status="planned", intent=5, notify=True)
    )[1]
    decision = {"effect": "e", "decision": "approve", "intent_hash": gate["intent_hash"], "note": "fine"}
    server.send(event("pay", "approval", agent="ann", **decision))
    (action,) = server.actions("desk", "pay", target="payer")
    assert (action["type"], action["command"], action["parameters"]["note"]) == ("decision", "approved", "fine")
    assert server.actions("desk", "pay", target="clerk") == []
    assert any(action["id"] in json.dumps(request.json) for request in hook.wait_for(2))
