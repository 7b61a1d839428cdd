"""What other people's SDKs were seen to send. Of Vercel AI's traces only the tool spans are kept, without stacks."""

import json
from pathlib import Path
from secrets import token_hex

import pytest

from keystate.collector.a2a import Address, translate_updates
from keystate.messages.limits import DEFAULT_LIMITS
from tests.api.inbound.senders import counts

ENVELOPE = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "/", "ce-type": "t", "ce-keystatescope": "desk"}


def each_of(name):
    samples = [json.loads(line) for line in (Path(__file__).with_name("samples") / name).read_bytes().splitlines()]
    return pytest.mark.parametrize("sample", samples, ids=lambda sample: sample["sender"])


@each_of("vercel-ai.jsonl")
def test_a_call_of_vercel_ai_names_its_own_run(server, sample):
    assert server.http.post("/v1/traces", json=sample["body"]).json() == {}
    assert counts(server.standing("desk", f"ai-{sample['sender'][3]}-http-gen-")) == (4, 2, 1, 2)


@each_of("cloudevents.jsonl")
def test_a_value_that_a_cloudevents_sdk_did_not_write_as_json(server, sample):
    headers = sample["headers"]
    assert server.http.post("/v1/events?wait=true", content=sample["body"], headers=headers).status_code == 200
    state = server.standing("desk", headers["ce-subject"])["states"][headers["ce-keystatestate"]]
    assert state["value"] == sample["value"]


@pytest.mark.parametrize("body", ["['a']", '{"cut": ', '"cut'])
def test_broken_json_does_not_pass_for_text(server, body):
    headers = ENVELOPE | {"ce-subject": "r", "ce-keystatestate": "anything"}
    response = server.http.post("/v1/events", content=body, headers=headers)
    assert (response.status_code, "structured mode" in response.json()["error"]) == (400, True)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_a_header_without_percent_encoding(server, encoding):
    run = f"zoë {token_hex(4)} 50%ab"
    headers = ENVELOPE | {"ce-subject": run.encode(encoding), "ce-type": "keystate.start"}
    assert [each["run"] for each in server.http.post("/v1/events?wait=true", headers=headers).json()["records"]] == [
        run
    ]


@each_of("a2a.jsonl")
def test_a_task_whose_first_update_has_no_timestamp_reaches_its_last_state(server, sample):
    run = token_hex(4)
    for body in sample["bodies"]:
        response = server.http.post(f"/v1/a2a?scope=desk&state=task&run={run}", content=body)
        assert (response.status_code, response.json()["rejected"]) == (200, [])
    assert server.standing("desk", run)["states"]["task"]["value"] == sample["last"]


def test_of_a_stream_only_the_data_counts():
    stream = (
        b': ping\r\n\r\nevent: update\nid: 1\ndata: {"id": "t",\ndata:"status": {"state": "working"}}\n\ndata: {\n\n'
    )
    updates, (started, broken) = translate_updates(stream, Address(scope="desk"), DEFAULT_LIMITS)
    assert (updates, started.event["run"], "not JSON" in broken.problem) == (2, "t", True)
