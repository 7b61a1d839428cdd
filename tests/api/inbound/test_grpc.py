"""The gRPC service for events, and its generated code."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path
from secrets import token_hex
from typing import get_args

import grpc
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from keystate.collector.events.parse import parse_event
from keystate.collector.protobuf import keystate_pb2 as pb
from keystate.collector.protobuf.events import translate_events
from keystate.messages.events import BaseEvent, Event, StepError
from keystate.messages.limits import DEFAULT_LIMITS
from scripts import protobuf_code
from tests.api.inbound.senders import counts, last_rejection, send
from tests.support import ROOT
from tests.support.embedded import keystate

NULL = {"null_value": 0}


def test_the_generated_code_is_current():
    """By its descriptor, so that a newer protoc alone does not fail it."""
    code = protobuf_code.generated()["keystate_pb2.py"]
    fresh = FileDescriptorProto.FromString(ast.literal_eval(re.search(r"AddSerializedFile\((.*)\)", code)[1]))
    assert fresh == FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb), "python -m scripts.protobuf_code"
    assert "runtime_version" not in code + Path(pb.__file__).read_text()


def test_the_proto_has_every_field_of_every_event():
    types = {field.name: field.message_type for field in pb.Event.DESCRIPTOR.oneofs_by_name["type"].fields}
    common = {*BaseEvent.__struct_fields__, "validations"}
    assert {name: set(message.fields_by_name) for name, message in types.items()} == {
        form.__struct_config__.tag: set(form.__struct_fields__) - common for form in get_args(Event)
    }
    assert set(pb.Event.DESCRIPTOR.fields_by_name) - set(types) == common - {"received", "validations"}
    assert set(pb.StepError.DESCRIPTOR.fields_by_name) == set(StepError.__struct_fields__)


@pytest.mark.parametrize(
    ("message", "plain"),
    [
        (
            {"state": {"state": "s", "value": {"int_value": 2**63 - 1}, "confidence": 0}, "time": {"seconds": 5}},
            {"state": "s", "value": 2**63 - 1, "confidence": 0, "time": 5},
        ),
        ({"state": {"state": "s", "value": NULL}}, {"state": "s", "value": None}),
        ({"state": {"state": "s", "value": {"bool_value": False}}}, {"state": "s", "value": False}),
        ({"start": {}}, {"type": "start"}),
        (
            {
                "start": {
                    "labels": {"object_value": {"fields": {"a": {"list_value": {"values": [NULL, {"json": "1"}]}}}}}
                }
            },
            {"type": "start", "labels": {"a": [None, 1]}},
        ),
        ({"step": {"name": "n", "output": NULL}}, {"type": "step", "name": "n", "output": None}),
        ({"step": {"name": "n", "error": {}}}, {"type": "step", "name": "n", "error": True}),
        (
            {"step": {"name": "n", "error": {"retryable": False, "retry_after": {"seconds": 1, "nanos": 5 * 10**8}}}},
            {"type": "step", "name": "n", "error": {"retryable": False, "retry_after": 1.5}},
        ),
        (
            {"commitment": {"commitment": "c", "status": "promised", "due_in": {"seconds": 600}}},
            {"type": "commitment", "commitment": "c", "status": "promised", "due": "10m"},
        ),
        (
            {"commitment": {"commitment": "c", "status": "promised", "due": {"seconds": 1_770_000_000}}},
            {"type": "commitment", "commitment": "c", "status": "promised", "due": 1_770_000_000},
        ),
        ({"handoff": {"edge": "e", "contract_version": 0}}, {"type": "handoff", "edge": "e", "contract_version": 0}),
        ({"verdict": {"judge": "human", "passed": False}}, {"type": "verdict", "judge": "human", "passed": False}),
    ],
)
def test_an_event_is_the_same_as_in_json(message, plain):
    (translation,) = translate_events([pb.Event(scope="desk", run="r", **message)], DEFAULT_LIMITS)
    assert repr(translation.entry("", DEFAULT_LIMITS)) == repr(parse_event({"scope": "desk", "run": "r"} | plain))


def test_a_gate_answers_and_repeats_its_answer(channel):
    run = token_hex(4)

    def plan(effect, amount):
        fields = {
            "effect": effect,
            "name": "refund",
            "status": "planned",
            "intent": {"json": f'{{"amount": {amount}}}'},
        }
        records = send(channel, pb.Event(scope="desk", run=run, id=effect, effect=fields), wait=True).records
        (gate,) = [record for record in records if record.kind == "gate"]
        return gate

    assert plan("small", 50).allowed
    assert json.loads(plan("small", 50).json)["replayed"]
    refused = plan("large", 500)
    assert (refused.allowed, refused.event, refused.run) == (False, "large", run)
    assert "intent.amount <= 100" in refused.reasons[0]


def test_bad_events_are_kept_and_the_good_ones_beside_them_count(server, channel):
    run = token_hex(4)
    bad = {
        "no type": {},
        "'value' is missing": {"state": {"state": "anything"}},
        "nothing set": {"state": {"state": "anything", "value": {}}},
        "'input': not JSON": {"step": {"name": "n", "input": {"json": "{x"}}},
        "Timestamp": {"start": {}, "time": {"seconds": 1_770_000_000_000}},
        "'passed' is missing": {"verdict": {"judge": "machine"}},
        "no state 'nothing'": {"state": {"state": "nothing", "value": NULL}},
    }
    events = [pb.Event(scope="desk", run=run, **fields) for fields in (*bad.values(), {"step": {"name": "n"}})]
    response = send(channel, *events)
    assert (response.accepted, [each.index for each in response.rejected]) == (1, list(range(len(bad))))
    assert all(reason in each.reason for reason, each in zip(bad, response.rejected, strict=True))
    assert counts(server.standing("desk", run))[0] == 1
    kept = server.get("/v1/rejected", limit=len(bad))["rejected"]
    assert all(record["run"] == run and run in record["raw"] for record in kept)


def test_a_request_of_which_nothing_can_be_taken(server, channel):
    calls = {
        "no events": lambda: send(channel),
        "no scope '日本": lambda: send(channel, pb.Event(scope="日本" * 250, run="r", start={})),
        "not a protobuf SendRequest": lambda: channel.unary_unary("/keystate.v1.Events/Send")(b"\x0a\x05x", timeout=60),
    }
    for reason, call in calls.items():
        with pytest.raises(grpc.RpcError) as refusal:
            call()
        assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert reason in refusal.value.details()
        assert reason in last_rejection(server)["reason"]


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_a_request_over_the_limit(channel, compression):
    with pytest.raises(grpc.RpcError) as refusal:
        send(channel, pb.Event(scope="x" * 17 * 2**20), compression=compression)
    assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_the_client_in_the_manual(server, tmp_path):
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I", ROOT / "schemas", "keystate.proto"]
    subprocess.run([*protoc, "--python_out=.", "--grpc_python_out=."], cwd=tmp_path, check=True)
    (code,) = re.findall(
        r"```python\n(import grpc.*?)```", (ROOT / "docs/guides/protocols.md").read_text("utf-8"), re.DOTALL
    )
    code = code.replace("127.0.0.1:4317", server.grpc).replace('"shop"', '"desk"')
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.stdout == "go ahead\n", done.stderr


def test_a_port_that_is_taken_is_named(server, tmp_path):
    port = server.grpc.rpartition(":")[2]
    done = keystate("serve", "--rules", server.rules, "--data", tmp_path, "--port", 0, KEYSTATE_GRPC_PORT=port)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"Cannot serve gRPC on {server.grpc}" in " ".join(done.stderr.split())


def test_grpc_is_not_loaded_without_a_port():
    code = "import sys, keystate.cli.commands.serve; sys.exit('grpc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
