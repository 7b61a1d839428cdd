"""Avro in and out, and the formats that later releases must go on reading."""

import json
from io import BytesIO
from random import Random

import pytest
from fastavro import schemaless_reader
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from keystate.collector.avro import encoding
from keystate.collector.avro.encoding import HEADER_BYTES, header_of, reading_forms
from keystate.collector.avro.events import decode_avro_event, is_avro
from keystate.collector.events.parse import Unreadable, parse_event
from keystate.engine import Partition
from keystate.messages.chain import follows
from keystate.messages.events import EndEvent
from keystate.messages.log import encode_entry
from keystate.messages.records import StateRecord, encode_record
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.topics import output
from scripts.avro_schemas import FOLDER, schemas
from tests.runtime.cluster import sample
from tests.runtime.cluster.made_up import MadeUp
from tests.support.cluster import by_run
from tests.support.histories import random_history

STORED = json.loads(sample.PATH.read_text())
RUN = {"scope": "s", "run": "r"}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["json", "é"]), inner),
    max_leaves=5,
)


def test_the_published_schemas_are_current():
    published = {path.name: json.loads(path.read_bytes()) for path in FOLDER.glob("*.avsc")}
    assert published == schemas(), "run: python -m scripts.avro_schemas"


def test_messages_of_the_first_release_are_read():
    assert len(STORED["events"]) + len(STORED["records"]) == len(STORED["schemas"])
    for raw, event in STORED["events"].items():
        assert json.loads(encode_entry(decode_avro_event(bytes.fromhex(raw)))) == event
    for raw, record in STORED["records"].items():
        assert json.loads(encode_record(output.decode(bytes.fromhex(raw)))) == record


def test_the_current_schemas_resolve_against_those_of_the_first_release():
    names, current = {header_of(schema): name for name, schema in STORED["schemas"].items()}, schemas()
    for raw in map(bytes.fromhex, [*STORED["events"], *STORED["records"]]):
        name = names[raw[:HEADER_BYTES]]
        read = schemaless_reader(BytesIO(raw[HEADER_BYTES:]), STORED["schemas"][name], current[name])
        assert read.keys() >= {field["name"] for field in STORED["schemas"][name]["fields"]}


def test_the_log_and_the_state_of_the_first_release_are_read():
    fresh = MadeUp(gap="10s")
    for time, value in STORED["log"]:
        fresh.take(time, bytes.fromhex(value))
    assert len(fresh.commit().records) == len(STORED["log_gives"])
    restored = MadeUp({key.encode(): bytes.fromhex(value) for key, value in STORED["state"].items()}, gap="10s")
    assert json.loads(restored.commit().stored[b"position"])["offset"] == len(STORED["log"])


def test_a_retired_schema_is_still_known(monkeypatch):
    old = schemas()["event.end.avsc"]
    old["fields"] = [field for field in old["fields"] if field["name"] != "agent"]
    monkeypatch.setattr(encoding, "_retired", lambda: [old])
    form = reading_forms([EndEvent])[header_of(old)]
    assert form.read(form.write(RUN | {"time": 5, "id": None, "outcome": "success"}))["outcome"] == "success"


def test_records_are_written_as_fastavro_writes_them():
    partition = Partition()
    records = [record for entry in random_history(Random(1), 900) for record in partition.apply(entry)]
    assert len(set(map(type, records))) > 14
    assert [output.encode_avro(record) for record in records] == list(map(sample.as_avro, records))


def test_avro_and_json_carry_the_same_records_and_keep_the_hash_chain():
    history = sample.long_history()
    as_avro, as_json = (MadeUp(gap="10s", format=form).feed(history).records for form in ("avro", "json"))
    assert as_avro == as_json
    assert {type(record) for record in as_avro} == set(output.KINDS)
    for records in by_run(json.loads(encode_record(record)) for record in as_avro).values():
        for before, record in zip([None, *records], records, strict=False):
            assert follows(before["hash"] if record["seq"] > 1 else None, record), record


@given(JSON)
@settings(max_examples=200, deadline=None)
def test_any_json_value_comes_back_as_it_was(value):
    record = StateRecord(state="x", status="failed", previous="pending", value=value, score=None, reason="")
    assert encode_record(output.decode(output.encode_avro(record))) == encode_record(record)


@pytest.mark.parametrize(
    "sent",
    [
        {"state": "x", "value": None},
        {"state": "x", "value": {"a": [1, 2.5]}, "confidence": 0.5, "time": "2026-03-01T10:04:00.123Z", "id": "1"},
        {"type": "start", "labels": {"team": "a", "tags": ["b"]}},
        {"type": "step", "name": "n", "input": "q", "error": {"kind": "timeout", "retry_after": "1500ms"}},
        {"type": "commitment", "commitment": "c", "status": "promised", "due": "90s"},
        {"type": "commitment", "commitment": "c", "status": "promised", "due": "2026-03-01T10:04:00Z"},
    ],
)
def test_an_event_means_the_same_in_avro(sent):
    event = parse_event(RUN | sent)
    assert decode_avro_event(sample.as_avro(event)) == event


def changed(**fields):
    event = parse_event(RUN | {"state": "x", "value": 1})
    for name, value in fields.items():
        event = replace(event, **{name: value})
    return sample.as_avro(event)


@pytest.mark.parametrize(
    ("raw", "told"),
    [
        (changed()[:-3], "cut short"),
        (changed() + b"more", "more bytes"),
        (b"\xc3\x01" + bytes(8), "fingerprint 0000000000000000"),
        (b"\x00\x00\x00\x00\x07rest", "schema registry"),
        (b"Obj\x01", "container file"),
        (changed(confidence=7.0), "confidence"),
        (changed(value=[1])[:-5] + b"\x06[1,\x00", "JSON"),
        (changed(run=""), "run"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_avro_is_rejected_with_its_cause(raw, told):
    assert is_avro(raw)
    with pytest.raises(Unreadable, match=told):
        decode_avro_event(raw)


@given(st.sampled_from(sorted(STORED["events"])), st.integers(HEADER_BYTES, 60), st.binary(max_size=30))
@settings(max_examples=500, deadline=None)
def test_garbled_avro_is_an_event_or_unreadable(raw, at, garbage):
    raw = bytes.fromhex(raw)
    try:
        event = decode_avro_event(raw[:at] + garbage + raw[at + len(garbage) :])
    except Unreadable:
        return
    assert encode_entry(event)


def test_a_reader_skips_what_is_no_record_and_stops_at_a_newer_one():
    def read(value):
        return list(output.records_in([type("Message", (), {"value": value, "offset": 9})], "topic"))

    assert read(b"hello") == read(None) == read(b'{"kind": "unheard-of"}') == []
    with pytest.raises(Halt, match="newer version"):
        read(b"\xc3\x01" + bytes(20))
