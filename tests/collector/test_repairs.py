"""NaN becomes null and half an emoji U+FFFD, in every format. A gate event is refused instead."""

import csv
import io
import json

import pytest
from msgspec.structs import replace

from keystate.collector.avro.events import decode_avro_event
from keystate.collector.cloudevents import translate_structured
from keystate.collector.events.body import split_body
from keystate.collector.events.parse import Unreadable, decode_event, parse_event
from keystate.collector.files.merge import read_entries
from keystate.collector.protobuf import keystate_pb2 as pb
from keystate.collector.protobuf.events import translate_events
from keystate.messages.events import StateEvent
from keystate.messages.limits import DEFAULT_LIMITS
from keystate.messages.log import Rejection, encode_entry
from keystate.rules import compile_scope
from keystate.runtime.replay import replay_entries
from tests.runtime.cluster.sample import as_avro

RUN = {"scope": "s", "run": "r"}
NAN = float("nan")
REPAIRS = [
    ("NaN", None),
    ("-Infinity", None),
    ("1e999", None),
    ('{"scores": [1, NaN]}', {"scores": [1, None]}),
    ('"cut \\ud83d"', "cut \ufffd"),
    ('{"\\ude00": "\\ud83d\\ude00"}', {"\ufffd": "😀"}),
]


def as_json(fields, name, value):
    return f'{json.dumps(RUN | fields)[:-1]}, "{name}": {value}}}'


def in_file(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return next(read_entries([path]))


def by_every_route(fields, name, value, path):
    text, table = as_json(fields, name, value), io.StringIO()
    csv.writer(table).writerows([[*RUN, *fields, name], [*RUN.values(), *fields.values(), value]])
    envelope = f'{{"specversion": "1.0", "id": "1", "source": "a", "type": "t", "data": {text}}}'
    own = {key: given for key, given in fields.items() if key != "type"} | {name: {"json": value}}
    translations = [
        *translate_structured(envelope.encode(), DEFAULT_LIMITS),
        *translate_events([pb.Event(**RUN, **{fields["type"]: own})], DEFAULT_LIMITS),
    ]
    yield from (translation.entry("", DEFAULT_LIMITS) for translation in translations)
    yield from (in_file(path, content) for content in (text, f"[{text},\n{text}]", table.getvalue()))


@pytest.mark.parametrize(("written", "read"), REPAIRS)
def test_a_report_is_repaired(written, read, tmp_path):
    fields = {"type": "state", "state": "x"}
    text = as_json(fields, "value", written)
    events = [
        parse_event(json.loads(text)),
        *map(decode_event, split_body(f"[{text}, {text}]".encode())),
        *by_every_route(fields, "value", written, tmp_path / "events"),
    ]
    assert [event.value for event in events] == [read] * 8


@pytest.mark.parametrize("written", [written for written, _ in REPAIRS])
@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"type": "effect", "effect": "p", "status": "planned"}, "intent"),
        ({"type": "effect", "effect": "p", "status": "confirmed"}, "receipt"),
        ({"type": "handoff", "edge": "e"}, "payload"),
    ],
)
def test_a_gate_repairs_nothing(fields, name, written, tmp_path):
    with pytest.raises(Unreadable, match=f"'{name}' holds .* A gate repairs nothing"):
        decode_event(as_json(fields, name, written).encode())
    for entry in by_every_route(fields, name, written, tmp_path / "events"):
        assert type(entry) is Rejection
        assert "A gate repairs nothing" in entry.reason
        assert encode_entry(entry)


def test_a_binary_nan_is_null():
    assert decode_avro_event(as_avro(StateEvent(**RUN, state="x", value=NAN))).value is None
    (sent,) = translate_events([pb.Event(**RUN, state={"state": "x", "value": {"double_value": NAN}})], DEFAULT_LIMITS)
    assert sent.entry("", DEFAULT_LIMITS).value is None


@pytest.mark.parametrize("half", [b"\xed\xa0\xbd", "😀".encode()[:3]])
def test_the_bytes_of_half_an_emoji(half, tmp_path):
    text = as_json({"state": "x"}, "value", '"cut ???"').encode().replace(b"???", half)
    events = [
        decode_event(text),
        decode_avro_event(as_avro(StateEvent(**RUN, state="x", value="cut ???")).replace(b"???", half)),
        in_file(tmp_path / "events", text),
        in_file(tmp_path / "events", b"scope,run,state,value\ns,r,x,cut " + half),
    ]
    assert [event.value for event in events] == ["cut \ufffd"] * 4


@pytest.mark.parametrize("healthy", ["value >= 0.7", "value < 100"])
def test_the_state_fails(healthy):
    scope = compile_scope(f"version: 1\nscope: s\nstates: {{x: {{criteria: {{healthy: {healthy}}}}}}}")
    events = [replace(parse_event({**RUN, "state": "x", "value": value}), received=1) for value in (0.9, NAN)]
    records = [record for record in replay_entries(events, {"s": scope}) if getattr(record, "state", None)]
    assert [record.status for record in records] == ["healthy", "failed"]


def test_a_call_counts_though_its_figures_are_nan(tmp_path):
    event = in_file(tmp_path / "events", "scope,run,type,duration,cost,input_tokens\ns,r,model,NaN,inf,nan")
    assert event == replace(parse_event({**RUN, "type": "model", "duration": NAN, "cost": NAN}), received=0)
