"""Writes the JSON Schemas of events and records from their definitions: python -m scripts.message_schemas"""

import json
from pathlib import Path
from typing import Any

import msgspec

from keystate.collector.events.fields import LONGEST_ID
from keystate.collector.events.wire import ALIASES
from keystate.messages.events import LARGEST_COST, Event
from keystate.messages.records import Record

Schema = dict[str, Any]

FOLDER = Path(__file__).resolve().parent.parent / "schemas"
DIALECT = "https://json-schema.org/draft/2020-12/schema"

NEVER_SENT = ("received", "validations", "due_in")
IDS = (
    *("scope", "run", "id", "agent", "state", "stage", "action", "policy", "name"),
    *("caller", "version", "commitment", "to", "edge", "effect"),
)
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


WIRE_FIELDS: dict[str, list[Schema]] = {
    **{field: [_ref("Id")] for field in IDS},
    "time": [_ref("Time")],
    "due": [_ref("Time"), _ref("Duration")],
    "retry_after": [_ref("Duration")],
    "duration": [_ref("Duration")],
    "confidence": [{"type": "number", "minimum": 0, "maximum": 1}],
    "cost": [{"type": "number", "minimum": 0, "maximum": LARGEST_COST}],
    "contract_version": [{"type": "integer", "minimum": 0}],
    "error": [_ref("StepError"), {"type": ["string", "boolean"]}],
}
"""The fields that senders write otherwise than keystate holds them."""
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
        _as_senders_write(form)
        form.update(FURTHER_TERMS.get(name, {}))
    definitions["StateEvent"]["required"].remove("type")
    return {
        "$schema": DIALECT,
        "title": "keystate event",
        "description": "What a sender tells of a run. `type` defaults to state; unknown fields are ignored.",
        "anyOf": derived["anyOf"],
        "$defs": definitions | FORMS,
    }


def _as_senders_write(form: Schema) -> None:
    fields, required = form["properties"], form.setdefault("required", [])
    for field in NEVER_SENT:
        fields.pop(field, None)
    for field in fields.keys() & WIRE_FIELDS.keys():
        choices = [*WIRE_FIELDS[field], *([] if field in required else [{"type": "null"}])]
        fields[field] = choices[0] if len(choices) == 1 else {"anyOf": choices}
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
