"""Writes the JSON Schemas of events and records from their definitions: python -m scripts.message_schemas"""

import json
from pathlib import Path
from typing import Any

import msgspec

from keystate.collector.events.fields import LONGEST_ID
from keystate.collector.events.wire import ALIASES
from keystate.messages import events
from keystate.messages.events import Event, StepError
from keystate.messages.fields import Sent, fields_of
from keystate.messages.records import Record

Schema = dict[str, Any]

FOLDER = Path(__file__).resolve().parent.parent / "schemas"
DIALECT = "https://json-schema.org/draft/2020-12/schema"

FORMS: dict[str, Schema] = {
    "Id": {
        "description": "A number is read as its digits.",
        "type": ["string", "number"],
        "minLength": 1,
        "maxLength": LONGEST_ID,
    },
    "Time": {
        "description": "RFC 3339, where no zone means UTC; or epoch seconds, ms, µs or ns.",
        "type": ["string", "number"],
        "minimum": 0,
        "examples": ["2026-03-01T10:04:00Z", 1772359440],
    },
    "Duration": {
        "description": "Text with units, or a number of seconds.",
        "type": ["string", "number"],
        "minimum": 0,
        "examples": ["250ms", "1h30m", 20],
    },
}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _written_as(field: Sent) -> list[Schema] | None:
    """The forms of a field that senders write otherwise than keystate holds it."""
    if field.type is StepError:
        return [_ref("StepError"), {"type": ["string", "boolean"]}]
    forms: dict[str, list[Schema]] = {
        "id": [_ref("Id")],
        "time": [_ref("Time")],
        "duration": [_ref("Duration")],
        "due": [_ref("Time"), _ref("Duration")],
        "number": [{"type": "number", "minimum": 0, "maximum": field.most}],
        "count": [{"type": "integer", "minimum": 0}],
    }
    return forms.get(field.kind)


FURTHER_TERMS: dict[str, Schema] = {
    "AckEvent": {"anyOf": [{"required": ["action"]}, {"required": ["policy"]}]},
    "CommitmentEvent": {
        "description": "A promise of one agent to another. A `promised` one needs `due`, a time or a duration.",
        "if": {"properties": {"status": {"const": "promised"}}},
        "then": {"required": ["due"]},
    },
}


def event_schema() -> Schema:
    derived = msgspec.json.schema(Event)
    definitions = {name: form for name, form in derived["$defs"].items() if name != "Validation"}
    for name, form in definitions.items():
        _as_senders_write(form, getattr(events, name))
        form.update(FURTHER_TERMS.get(name, {}))
    definitions["StateEvent"]["required"].remove("type")
    return {
        "$schema": DIALECT,
        "title": "keystate event",
        "description": "What a sender tells of a run. `type` defaults to state; unknown fields are ignored.",
        "anyOf": derived["anyOf"],
        "$defs": definitions | FORMS,
    }


def _as_senders_write(form: Schema, message: type[msgspec.Struct]) -> None:
    fields, required = form["properties"], form.setdefault("required", [])
    for each in fields_of(message):
        if each.kind == "never" or each.under:
            del fields[each.name]
        elif written := _written_as(each):
            choices = [*written, *([] if each.required else [{"type": "null"}])]
            fields[each.name] = choices[0] if len(choices) == 1 else {"anyOf": choices}
    for alias, field in ALIASES.items():
        if field in fields:
            fields[alias] = {"description": f"Another name for `{field}`.", **fields[field]}
        if field in required:
            required.remove(field)
            form.setdefault("allOf", []).append({"anyOf": [{"required": [field]}, {"required": [alias]}]})


def record_schema() -> Schema:
    derived = msgspec.json.schema(Record)
    for form in derived["$defs"].values():
        if "kind" in form["required"] and "seq" in form["properties"] and "hash" in form["properties"]:
            form["properties"]["time"] = {"type": "string", "format": "date-time"}
            form["required"].append("time")
    return {
        "$schema": DIALECT,
        "title": "keystate record",
        "description": "What keystate answers with. A field at its default is left out. "
        "Later releases add kinds, action types and fields, so ignore those that you do not know.",
        "anyOf": derived["anyOf"],
        "$defs": derived["$defs"],
    }


def schemas() -> dict[str, Schema]:
    return {"event.schema.json": event_schema(), "record.schema.json": record_schema()}


if __name__ == "__main__":
    for file, schema in schemas().items():
        (FOLDER / file).write_text(json.dumps(schema, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
