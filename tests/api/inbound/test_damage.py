"""Whatever is put in the place of any part of a good request, the answer is events or a reason, never a crash."""

import json
from contextlib import suppress

import pytest

from keystate.collector.a2a import Address, translate_updates
from keystate.collector.cloudevents import translate_structured
from keystate.collector.errors import Unreadable
from keystate.collector.files.export import export_line
from keystate.collector.otlp import from_json
from keystate.collector.otlp.events import Reading, translate_spans
from keystate.collector.protobuf import keystate_pb2 as pb
from keystate.collector.protobuf.events import translate_events
from keystate.collector.protobuf.parse import parse_message
from keystate.messages.limits import DEFAULT_LIMITS as LIMITS
from keystate.messages.log import Rejection
from tests.api.inbound.senders import TOOL, any_value, attributes, span, traces

STRANGE = [None, True, -1, 10**30, 1e308, "", "\0", "\ud83d", "é=", "x" * 600, [], [None], {}, {"a": {}}]
STRANGE += [any_value(value) for value in ([1], {"a": 1.5}, False, -(2**63), "{")] + [{"doubleValue": "NaN"}]

SCORE = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.value": 1.0, "keystate.agent": "a"}
EVENTS = [
    {"name": "gen_ai.evaluation.result", "timeUnixNano": "5", "attributes": attributes(SCORE)},
    {"name": "exception", "attributes": attributes({"exception.type": "E", "exception.message": "m"})},
]
CALL = TOOL | {"input.value": "{}", "error.type": "E", "agent.name": "a", "keystate.end": True}
OTLP = traces(span(CALL, events=EVENTS, status={"code": 2}), resource={"keystate.scope": "s", "keystate.run": "r"})
ENVELOPE = {"specversion": "1.0", "id": "1", "source": "/", "type": "keystate.start", "subject": "r", "time": 5}
ENVELOPE |= {"keystatescope": "s"}
STATUS = {"state": "failed", "timestamp": "2026-03-01T10:04:00Z", "message": {"parts": [{"text": "no"}]}}
TASK = {"id": "t", "status": STATUS, "metadata": {"keystate.scope": "s", "keystate.state": "x"}}


def damaged(data):
    yield from STRANGE
    if isinstance(data, dict):
        yield from (data | {key: other} for key, value in data.items() for other in damaged(value))
    elif isinstance(data, list | tuple):
        yield from ([*data[:at], other, *data[at + 1 :]] for at, value in enumerate(data) for other in damaged(value))


def outcomes(bodies, translate):
    seen = set()
    for body in bodies:
        with suppress(Unreadable):
            for each in translate(body):
                entry = each.entry("here", LIMITS)
                assert each.kept
                assert export_line(entry)
                seen.add("rejected" if isinstance(entry, Rejection) else "taken")
    return seen


@pytest.mark.parametrize(
    ("good", "translate"),
    [
        (OTLP, lambda body: translate_spans(from_json.read_traces(body, LIMITS), Reading(limits=LIMITS)).events),
        (ENVELOPE | {"data": {"labels": {}}}, lambda body: translate_structured(body, LIMITS)),
        (
            ENVELOPE | {"keystatestate": "x", "data_base64": "MQ==", "datacontenttype": "text/plain"},
            lambda body: translate_structured(body, LIMITS),
        ),
        ({"jsonrpc": "2.0", "result": {"task": TASK}}, lambda body: translate_updates(body, Address(), LIMITS)[1]),
        ({"tasks": [TASK, TASK]}, lambda body: translate_updates(body, Address(), LIMITS)[1]),
    ],
    ids=["OTLP", "CloudEvents", "base64", "A2A", "tasks"],
)
def test_json(good, translate):
    assert outcomes((json.dumps(each).encode() for each in damaged(good)), translate) == {"taken", "rejected"}


def test_protobuf():
    value = {"object_value": {"fields": {"a": {"list_value": {"values": [{"json": "[1]"}, {"double_value": 1}]}}}}}
    step = {"name": "n", "input": value, "cost": 1, "error": {"retry_after": {"seconds": 5, "nanos": 5}}}
    time = {"seconds": 1_770_000_000, "nanos": 999_999_999}
    good = pb.SendRequest(events=[{"scope": "s", "run": "r", "time": time, "step": step}]).SerializeToString()
    bodies = (good[:at] + bytes([byte]) + good[at + 1 :] for at in range(len(good)) for byte in range(0, 256, 5))

    def translate(body):
        return translate_events(parse_message(pb.SendRequest, body, LIMITS).events, LIMITS)

    assert outcomes(bodies, translate) == {"taken", "rejected"}
