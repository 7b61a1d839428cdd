import json

import pytest

from keystate.rules.compatibility.contract import diff_scopes
from keystate.rules.compatibility.schema_diff import diff_schemas
from tests.support.rules import scope

TEXT, NUMBER = {"type": "string"}, {"type": "number"}


def having(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def defined(schema, definition):
    return {"$defs": {"d": definition}, **schema}


REF = {"$ref": "#/$defs/d"}
TREE = {"properties": {"child": {"$ref": "#"}, "n": NUMBER}}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (having(a=TEXT), having(a=TEXT | {"description": "x"}), []),
        ({"enum": [1, 2]}, {"enum": [2, 1]}, []),
        (having(a=TEXT), defined(having(a=REF), TEXT), []),
        (having(a=TEXT), having(a=TEXT, b=TEXT), ["b added"]),
        (having(a=TEXT), having(), ["a removed"]),
        (having("a", a=TEXT), having("b", b=TEXT), ["a renamed"]),
        (having(a=TEXT), having(b=NUMBER), ["a removed", "b added"]),
        (having(a=having(b=TEXT)), having(a=having(b=NUMBER)), ["a.b retyped"]),
        (having(a=TEXT), having("a", a=TEXT), ["a newly required"]),
        (having(), having("a", a=TEXT), ["a newly required"]),
        (having("a"), having("a", a=TEXT), ["a narrowed"]),
        (having("a", a=TEXT), having(a=TEXT), ["a widened"]),
        (having(), having() | {"additionalProperties": False}, ["* narrowed"]),
        ({"type": "integer"}, NUMBER, [" widened"]),
        (NUMBER, {"type": "integer"}, [" retyped"]),
        (None, NUMBER, [" narrowed"]),
        (NUMBER, None, [" widened"]),
        ({"enum": [1, 2]}, {"enum": [True, 2]}, [" narrowed", " widened"]),
        ({"const": 1}, {"enum": [1, 2]}, [" widened"]),
        ({}, {"minimum": 0}, [" narrowed"]),
        ({"minimum": 1, "maximum": 5}, {"minimum": 0, "maximum": 4}, [" widened", " narrowed"]),
        ({"multipleOf": 0.1}, {"multipleOf": 0.01}, [" widened"]),
        ({"items": TEXT}, {"items": TEXT | {"maxLength": 3}}, ["[] narrowed"]),
        ({"pattern": "a"}, {"pattern": "a|b"}, [" unclassified"]),
        ({"anyOf": [TEXT]}, {"anyOf": [NUMBER, TEXT]}, [" widened"]),
        ({"anyOf": [TEXT, NUMBER]}, {"anyOf": [TEXT]}, [" unclassified"]),
        ({"oneOf": [TEXT]}, {"oneOf": [TEXT, NUMBER]}, [" unclassified"]),
        (defined(having(a=REF), TEXT), defined(having(a=REF), NUMBER), ["a retyped"]),
        (defined({"not": REF}, TEXT), defined({"not": REF}, NUMBER), [" unclassified"]),
        (TREE, json.loads(json.dumps(TREE).replace("number", "string")), ["child.n retyped"]),
        (
            {"properties": {"a": TEXT}, "oneOf": [{"additionalProperties": False}]},
            {"properties": {"a": TEXT}, "oneOf": [{"additionalProperties": False}]},
            [],
        ),
    ],
)
def test_classification(old, new, expected):
    assert [f"{where} {kind}" for where, kind, _ in diff_schemas(old, new)] == expected


EDGE = "edges: {{e: {{schema: {{type: {}}}, {}}}}}".format
STATE = "states: {{s: {{criteria: {{healthy: value}}, schema: {{type: {}}}, {}}}}}".format
ANNOUNCED = "contract_version: 2, deprecated: {1: 2026-09-01}"


@pytest.mark.parametrize("written", [EDGE, STATE], ids=["edge", "state"])
@pytest.mark.parametrize(
    ("kind", "keys", "blocks"),
    [
        ("number", "", False),
        ("string", "", True),
        ("string", "contract_version: 2", True),
        ("string", "deprecated: {1: 2026-09-01}", True),
        ("string", "contract_version: 2, deprecated: {0: 2026-09-01}", True),
        ("string", ANNOUNCED, False),
    ],
)
def test_a_breaking_change_needs_a_version_and_a_date(written, kind, keys, blocks):
    changes = diff_scopes(scope(written("integer", "")), scope(written(kind, keys)))
    assert changes
    assert any(change.blocks for change in changes) is blocks


def test_removal_is_announced_beforehand():
    assert diff_scopes(scope(EDGE("string", "")), scope(""))[0].blocks
    assert not diff_scopes(scope(EDGE("string", "deprecated: {1: 2026-09-01}")), scope(""))[0].blocks
    assert not diff_scopes(scope("states: {s: {criteria: {healthy: value}}}"), scope(""))[0].blocks


def test_new_context_is_breaking():
    [change] = diff_scopes(scope(EDGE("string", "")), scope(EDGE("string", "context: [evidence]")))
    assert str(change).startswith("breaking: edge e: context.evidence newly required. Announce it with")
