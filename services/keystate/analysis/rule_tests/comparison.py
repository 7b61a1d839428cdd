"""Compares what a test expects with what happened, and words the difference."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from keystate.analysis.rule_tests.expectations import LISTS, MAPS, Form
from keystate.messages.records import Record, kind_of
from keystate.messages.standing import RunStanding
from keystate.messages.times import format_duration, parse_duration, parse_time
from keystate.rules.syntax.nodes import Node

Data = dict[str, Any]

_KINDS = {"actions": "action", "gates": "gate", "held": "held", "resolved": "resolved", "ignored": "ignored"}
_TO_TWO_PLACES = 0.005 + 1e-9


class Difference(NamedTuple):
    node: Node
    subject: str
    lines: list[str]


def observe(standing: RunStanding | None, records: Sequence[Record], start: int) -> Data:
    """All that can be expected: where the run stands, and the records since the last expectation."""
    seen: Data = msgspec.to_builtins(standing) if standing else {"status": "unstarted", "causes": []}
    seen["run"] = seen["status"]
    seen["counters"] = {name: {"value": value} for name, value in seen.get("counters", {}).items()}
    seen["rejected"] = sum(kind_of(record) == "rejected" for record in records)
    for key, kind in _KINDS.items():
        seen[key] = [_of_record(record, start) for record in records if kind_of(record) == kind]
    return seen


def _of_record(record: Record, start: int) -> Data:
    data: Data = {"dry_run": False, "replayed": False, **msgspec.to_builtins(record)}
    data["at"] = format_duration(parse_time(record.time) - start)
    data["name"] = data.get("policy") or data.get("command") or data.get("type")
    if "allowed" in data:
        data["answer"] = "allowed" if data["allowed"] else "refused"
        data["refused"] = None if data["allowed"] else "; ".join(data.get("reasons", ()))
    return data


def differences(expect: Node, seen: Data) -> Iterator[Difference]:
    for key, node in expect.value.items():
        if key in MAPS:
            for name, item in node.value.items():
                yield from _of_item(item, f"{key}.{name}", seen.get(key, {}).get(name), MAPS[key])
        elif key in LISTS:
            if lines := _of_list(node.plain(), seen[key], LISTS[key]):
                yield Difference(node, f"{key} (- expected, + got)", lines)
        elif not _fits(key, node.plain(), seen.get(key)):
            yield Difference(node, key, _pair(node.plain(), seen.get(key)))


def _of_item(item: Node, subject: str, got: Data | None, form: Form) -> Iterator[Difference]:
    fields: Mapping[str, Node] = item.value if isinstance(item.value, dict) else {form.fields[0]: item}
    if got is None:
        yield Difference(item, subject, [f"expected: {_shown(item.plain())}", "got:      nothing of that id so far"])
        return
    for field, node in fields.items():
        if not _fits(field, node.plain(), got.get(field)):
            why = [f"because:  {got['reason']}"] if got.get("reason") and field != "reason" else []
            name = subject if node is item else f"{subject}.{field}"
            yield Difference(node, name, [*_pair(node.plain(), got.get(field)), *why])


def _of_list(expected: list[Any], got: list[Data], form: Form) -> list[str]:
    """Empty if they agree. Else both lists merged: what agrees at the start and the end frames what does not."""
    wanted = [item if isinstance(item, dict) else {form.fields[0]: item} for item in expected]

    def agreeing(pairs: Iterator[tuple[Data, Data]]) -> int:
        results = [all(_fits(field, value, have.get(field)) for field, value in want.items()) for want, have in pairs]
        return [*results, False].index(False)

    head = agreeing(zip(wanted, got, strict=False))
    if head == len(wanted) == len(got):
        return []
    tail = agreeing(zip(reversed(wanted[head:]), reversed(got[head:]), strict=False))
    fields = list(dict.fromkeys([form.fields[0], *(field for item in wanted[head:] for field in item)]))
    return [
        *(f"  {_shown(item)}" for item in expected[:head]),
        *(f"- {_shown(item)}" for item in expected[head : len(expected) - tail]),
        *(f"+ {_brief(item, fields)}" for item in got[head : len(got) - tail]),
        *(f"  {_shown(item)}" for item in expected[len(expected) - tail :]),
    ]


def _brief(record: Data, fields: list[str]) -> str:
    shown = _shown({field: record.get(field) for field in fields} if len(fields) > 1 else record[fields[0]])
    why = record.get("refused") or record.get("detail") or record.get("reason")
    return f"{shown}  (at {record['at']}{f': {why}' if why and why not in shown else ''})"


def _fits(field: str, expected: Any, got: Any) -> bool:
    if field in ("reason", "refused") and isinstance(expected, str):
        return isinstance(got, str) and expected in got
    if field in ("score", "slack") and _is_number(expected) and _is_number(got):
        return bool(abs(expected - got) <= _TO_TWO_PLACES)
    if field == "causes":
        return sorted(map(str, expected)) == sorted(got)
    if field == "parameters" and isinstance(expected, dict):
        return all(name in got and _equal(value, got[name]) for name, value in expected.items())
    if field == "at":
        with suppress(ValueError):
            return format_duration(parse_duration(expected)) == str(got)
    return _equal(expected, got)


def _equal(expected: Any, got: Any) -> bool:
    """As JSON values: true is not 1, and a sum of tenths is what it looks like."""
    if _is_number(expected) and _is_number(got):
        return bool(abs(expected - got) <= 1e-9)
    if isinstance(expected, dict) and isinstance(got, dict):
        return expected.keys() == got.keys() and all(_equal(value, got[key]) for key, value in expected.items())
    if isinstance(expected, list) and isinstance(got, list | tuple):
        return len(expected) == len(got) and all(map(_equal, expected, got))
    return type(expected) is type(got) and bool(expected == got)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _pair(expected: Any, got: Any) -> list[str]:
    quote = isinstance(expected, str) != isinstance(got, str)
    return [f"expected: {_shown(expected, quote)}", f"got:      {_shown(got, quote)}"]


def _shown(value: Any, quote: bool = False) -> str:
    """Much as it would be written in the test."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_shown, value)) + "]"
    if isinstance(value, str) and not quote:
        return value
    return json.dumps(round(value, 9) if isinstance(value, float) else value, ensure_ascii=False)
