import json
import re
from pathlib import Path
from typing import Annotated

import jsonschema_rs
import msgspec
import pytest

from keystate.analysis.rule_tests import run_beside
from keystate.collector.events.parse import parse_event
from keystate.collector.events.wire import TYPES
from keystate.collector.files.export import wire_form
from keystate.messages.events import BaseEvent
from keystate.messages.fields import Duration, Instant, Sent
from scripts.message_schemas import FOLDER, schemas
from scripts.protobuf_code import PROTO, completed
from tests.support.readers import EVENTS


def validator(name):
    return jsonschema_rs.validator_for(json.loads((FOLDER / name).read_text(encoding="utf-8")))


@pytest.mark.parametrize("name", ["event.schema.json", "record.schema.json"])
def test_the_published_schema_is_current(name):
    published = json.loads((FOLDER / name).read_text(encoding="utf-8"))
    assert published == json.loads(json.dumps(schemas()[name])), "Run: .venv/bin/python -m scripts.message_schemas"


def test_the_event_schema_takes_what_senders_write():
    run = {"scope": "s", "run_id": 7}
    events = validator("event.schema.json")
    for good in (*EVENTS, {**run, "state_id": "x", "value": None}, {**run, "type": "step", "name": "f", "error": "no"}):
        events.validate(good)
    for bad in (
        {**run, "state": "x"},
        {**run, "state": "x", "value": 1, "confidence": 2},
        {**run, "type": "tick"},
        {**run, "type": "ack", "status": "done"},
        {**run, "type": "commitment", "commitment": "c", "status": "promised"},
    ):
        assert not events.is_valid(bad), bad


def test_the_record_schema_takes_what_the_engine_writes():
    records = [record for outcome in run_beside([Path(FOLDER.parent, "rules")]) for record in outcome.records]
    assert len({type(record) for record in records}) >= 10
    schema = validator("record.schema.json")
    for record in records:
        schema.validate(json.loads(msgspec.json.encode(record)))
    assert not schema.is_valid({"kind": "stage", "stage": "a", "status": "done"})


class Parent(msgspec.Struct):
    run: Annotated[str, Sent("id", "its id")]
    patience: Duration | None = None


class NapEvent(BaseEvent, tag="nap", kw_only=True):
    """Naps."""

    until: Instant | None = None
    parent: Parent | None = None


def test_a_new_type_of_event_needs_only_its_definition(monkeypatch):
    published = PROTO.read_text(encoding="utf-8")
    assert completed(published) == published, "Run: make schemas"

    monkeypatch.setitem(TYPES, "nap", NapEvent)
    own = {"until": "2026-03-01T10:00:00.000Z", "parent": {"run": "7", "patience": "1m30s"}}
    event = parse_event({"scope": "s", "run": "r", "type": "nap", **own})
    assert event.parent == Parent("7", 90_000)
    assert wire_form(event).items() >= own.items()
    proto = completed(published)
    assert set(published.splitlines()) < set(proto.splitlines())
    assert "// Naps.\nmessage Nap {\n  google.protobuf.Timestamp until = 1;\n  Parent parent = 2;\n}" in proto
    assert re.search(r"\n    Nap nap = \d\d;\n  }", proto)
