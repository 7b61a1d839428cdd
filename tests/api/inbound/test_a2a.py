"""A2A task status updates on POST /v1/a2a."""

import json
from secrets import token_hex

import pytest

from keystate.collector.a2a import TASK_STATES, Address, translate_updates
from keystate.messages.limits import DEFAULT_LIMITS
from tests.api.inbound.senders import counts, json_lines, last_rejection


def v03(task, state, **status):
    return {"kind": "status-update", "taskId": task, "contextId": "c", "status": {"state": state, **status}}


def v10(task, state, **status):
    status["state"] = f"TASK_STATE_{'UNSPECIFIED' if state == 'unknown' else state.upper().replace('-', '_')}"
    return {"statusUpdate": {"taskId": task, "contextId": "c", "status": status}}


def translate(update, **address):
    _, found = translate_updates(json.dumps(update).encode(), Address(scope="desk", **address), DEFAULT_LIMITS)
    return [each.entry("", DEFAULT_LIMITS) for each in found]


def post(server, body, **query):
    return server.http.post("/v1/a2a", params={"scope": "desk"} | query, json=body)


MAPPING = {
    **{state: ["start"] for state in ("submitted", "working", "input-required", "auth-required")},
    "completed": ["step", "success"],
    "failed": ["tool_error", "failure"],
    "canceled": ["tool_error", "failure"],
    "rejected": ["refusal", "failure"],
    "unknown": [],
}


def told(event):
    error = getattr(event, "error", None)
    return error.kind if error else getattr(event, "outcome", event.__struct_config__.tag)


@pytest.mark.parametrize("state", TASK_STATES)
def test_each_task_state_in_each_form(state):
    events = translate(v03("t", state))
    assert [told(event) for event in events] == MAPPING[state]
    task = {"id": "t", "contextId": "c", "status": v10("t", state)["statusUpdate"]["status"]}
    for update in (v10("t", state), {"task": task}, task, v03("t", state)):
        assert translate(update) == translate({"jsonrpc": "2.0", "id": 1, "result": update}) == events
    report, *rest = translate(v10("t", state), run="r", state="task")
    assert (report.run, report.value) == ("r", state)
    assert [told(event) for event in rest] == MAPPING[state][:-1]


def test_a_task_is_a_run(server):
    task = token_hex(4)
    for state in ("submitted", "working", "input-required", "working", "input-required"):
        assert post(server, v10(task, state), state="task").json() == {"accepted": 1, "rejected": []}
    changes = [record["status"] for record in server.records("desk", task, "state")]
    assert changes == ["healthy", "failed", "healthy", "failed"]
    post(server, v03(task, "completed"), state="task")
    standing = server.standing("desk", task)
    assert (standing["outcome"], standing["verified"], standing["labels"]) == ("success", True, {"a2a_context": "c"})


def test_a_task_is_part_of_a_run_that_its_metadata_names(server):
    run = token_hex(4)
    update = v03("t", "failed", message={"parts": [{"kind": "text", "text": "No seats."}, {"kind": "data"}]})
    update["metadata"] = {"keystate.scope": "desk", "keystate.run": run, "keystate.agent": "booker"}
    assert (
        post(server, [v03("t", "working") | {"metadata": update["metadata"]}, update, update], scope="").json()[
            "accepted"
        ]
        == 3
    )
    standing = server.standing("desk", run)
    assert (standing["status"], counts(standing)) == ("live", (1, 1, 0, 0))
    (step,) = translate(update)
    assert (step.agent, step.error.message) == ("booker", "No seats.")
    assert translate(update, run="the URL's")[0].run == "the URL's"


def test_the_rest_of_a_stream_is_passed_over(server):
    stream = [{"kind": "artifact-update", "taskId": "t"}, {"artifactUpdate": {}}, {"message": {}}, {"kind": "message"}]
    assert post(server, stream).json() == {"accepted": 4, "rejected": []}


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (v03("t", "running"), "'status.state' is 'running'"),
        (v03("t", "working", timestamp="soon"), "'status.timestamp'"),
        (v03(None, "working"), "the task's id"),
        (v03("t", "completed") | {"metadata": {"keystate.state": "tusk"}}, "no state 'tusk'"),
        ({"jsonrpc": "2.0", "id": 1, "error": {"code": -32001}}, "JSON-RPC error"),
        ({"tasks": [5]}, "not a task"),
        (7, "not a JSON object"),
    ],
)
def test_a_bad_update_is_kept_and_the_good_one_beside_it_counts(server, bad, reason):
    task = token_hex(4)
    receipt = post(server, [v03(task, "completed"), bad]).json()
    assert (receipt["accepted"], [each["index"] for each in receipt["rejected"]]) == (1, [1])
    assert reason in receipt["rejected"][0]["reason"]
    assert json.loads(last_rejection(server)["raw"]) == bad
    assert server.standing("desk", task)["outcome"] == "success"


def test_without_a_scope(server):
    response = server.http.post("/v1/a2a", json=v03("t", "working"))
    assert (response.status_code, "?scope=" in response.json()["error"]) == (400, True)


@pytest.mark.parametrize(
    ("version", "fragments", "completed"),
    [
        ("v0.3", dict.fromkeys((5, 6, 7), "only the status of a task"), "3f36680c-7f37-4a5f-945e-d78981fafd36"),
        ("v1.0", {6: "'status' is 400", 11: "JSON-RPC request"}, "43667960-d455-4453-b0cf-1bae4955270d"),
    ],
)
def test_the_examples_of_the_specification(server, version, fragments, completed):
    examples = json_lines(f"a2a/{version}.jsonl")
    receipt = post(server, examples).json()
    assert [each["index"] for each in receipt["rejected"]] == list(fragments)
    assert all(fragments[each["index"]] in each["reason"] for each in receipt["rejected"])
    assert server.standing("desk", completed)["outcome"] == "success"
