"""Checks nodes against their sections.

Each fault is reported and then patched out of the tree, so that the rest of the file, and the names in its
expressions, can still be checked in the same pass.
"""

import re
from collections.abc import Iterator
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from keystate.rules.compile.findings import Findings
from keystate.rules.problems import closest, quoted, suggestion
from keystate.rules.syntax.fields import Section, described
from keystate.rules.syntax.nodes import Location, Node
from keystate.rules.syntax.sections import MANY, ONE

S = TypeVar("S", bound=Section)

_REQUIRED: dict[str, tuple[Any, str]] = {  # What stands in for each required key, and how to write it.
    "version": (1, "version: 1"),
    "scope": ("unnamed", "scope: my_workflow"),
    "criteria": ({}, "criteria: {healthy: value >= 0.7}"),
    "healthy": ("true", "healthy: value >= 0.7"),
    "id": ("unnamed", "id: try_again"),
    "action": ({}, "action: {type: alert}"),
    "type": ("downgrade", "type: retry"),
    "state_id": ("unnamed", "state_id: quality"),
    "operator": ("EQ", "operator: LT"),
    "value": (0, "value: 0.7"),
    "until": ("2026-09-01", "until: 2026-09-01"),
    "target": (0.000001, "target: 0.95"),
    "long": ("1h", "long: 1h"),
    "input": (0, "input: 2.5"),
    "output": (0, "output: 10"),
    "burn": (1, "burn: 6"),
    "observers": ([], "observers: [{scope: my_workflow, state: on_task, drift: {}}]"),
    "state": ("unnamed", "state: outline_quality"),
    "url": ("http://localhost", "url: http://127.0.0.1:8080/v1"),
    "model": ("unnamed", "model: gpt-4o-mini"),
    "rubric": ("unnamed", "rubric: The outline covers both sides."),
    "pattern": ("unnamed", "pattern: loop_detection"),
}
_NEEDED = {
    "dict_type": "a map is needed here, not {given}. Write its entries as `key: value`",
    "model_type": "a map is needed here, not {given}. Write its entries as `key: value`",
    "list_type": "a list is needed here, not {given}. Start each entry with `- `",
    "bool": "{given} is neither true nor false. Write one of the two",
    "int": "a whole number is needed here, not {given}. Write it like 3",
    "float": "a number is needed here, not {given}. Write it like 0.95",
    "finite_number": "a number is needed here, not {given}. Write it like 0.95",
    "greater_than": "{given} is too small. Make it more than {gt:,.0f}",
    "greater_than_equal": "{given} is too small. Make it at least {ge:,.0f}",
    "less_than": "{given} is too large. Give a share below {lt:,.0f}, like 0.95",
    "less_than_equal": "{given} is too large. Make it at most {le:,.0f}",
    "too_short": "the list is empty. Add an entry, or leave the key out",
    "too_long": "the list is too long. Give at most {max_length:,} entries",
    "value_error": "{error}",
}
_MAPS_BY_ID = ("states", "stages", "edges", "effects")


def validate(section: type[S], root: Node, findings: Findings) -> S:
    """The root must be a map. It is patched in place."""
    patched: set[tuple[int, str | int]] = set()
    while True:
        try:
            return section.model_validate(root.plain())
        except ValidationError as failure:
            errors = failure.errors(include_url=False)
        # Unknown keys go first, as a misspelt one may be the very key that is missing.
        unknown = [error for error in errors if error["type"] == "extra_forbidden"]
        faults = [_Fault(error, root, section) for error in unknown or errors]
        for fault in faults:
            fault.report(findings, patched)
        for fault in faults:
            fault.patch(patched)


class _Fault:
    def __init__(self, error: ErrorDetails, root: Node, section: type[Section]) -> None:
        self._error, self._kind = error, error["type"]
        self._of_key = error["loc"][-1] == "[key]" and self._kind != "extra_forbidden"
        steps = error["loc"][:-1] if self._of_key or self._kind == "extra_forbidden" else error["loc"]
        self._location = _as_written(root, steps) + ([error["loc"][-1]] if self._kind == "extra_forbidden" else [])
        self._key = self._location[-1]
        self._trail = root.trail(self._location)
        self._keys = _keys(section, self._location[:-1]) if self._kind == "extra_forbidden" else []

    def report(self, findings: Findings, patched: set[tuple[int, str | int]]) -> None:
        node = self._trail[-1]
        if self._kind == "missing":
            node = self._holder()
            if not node.stand_in and (id(node), self._key) not in patched:
                example = _REQUIRED[str(self._key)][1]
                findings.error_at(node.key or node, f"'{self._key}' is missing. Add it, as in `{example}`")
        elif self._kind == "extra_forbidden":
            findings.error_at(node.key or node, f"unknown key {quoted(self._key)}. {self._fix_for_key(node)}")
        else:
            findings.error_at(node.key if self._of_key and node.key else node, self._message())

    def patch(self, patched: set[tuple[int, str | int]]) -> None:
        if self._kind == "missing":
            holder = self._holder()
            value = _REQUIRED[str(self._key)][0]
            stand_in = Node({} if value == {} else value, holder.source, holder.start, holder.start, stand_in=True)
            holder.value = (holder.value or {}) | {self._key: stand_in}
            return
        holder, node = self._trail[-2:]
        if isinstance(holder.value, list):
            holder.value = [item for item in holder.value if item is not node]
        elif len(self._location) == 2 and self._location[0] in _MAPS_BY_ID:
            # Its id stays known, or every mention of it would be one more error.
            node.value, node.stand_in = {}, True
        elif (key := self._location[len(self._trail) - 2]) in holder.value:
            del holder.value[key]
            patched.add((id(holder), key))
            meant = closest(str(key), self._keys)
            if meant and meant not in holder.value:
                holder.value[meant] = Node(node.value, node.source, node.start, node.end, node.key, node.origin)
                # The guess may be wrong, so nothing is said of a value that does not fit it.
                holder.value[meant].stand_in = not isinstance(node.value, dict | str)

    def _holder(self) -> Node:
        return self._trail[min(len(self._trail), len(self._location)) - 1]

    def _fix_for_key(self, node: Node) -> str:
        key = str(self._key)
        start = (node.key or node).start
        if node.value is None and key[:1].isdigit() and re.fullmatch(r"\d,", node.source.text[start - 2 : start]):
            return "Inside { } a comma ends a value: write decimals as 0.7, and thousands as 1000"
        if node.value is None and re.search(r"[^\w-]", key):
            return "Inside { } a comma ends a value: put quotes around the whole value, and a space after each colon"
        return suggestion(key, self._keys)

    def _message(self) -> str:
        given, context = self._error["input"], self._error.get("ctx", {})
        if self._location == ["version"]:
            return (
                f"this keystate reads version 1 of the format, not {described(given)}. Write `version: 1`, or upgrade"
            )
        if self._kind == "literal_error":
            choices = re.findall(r"'(\w+)'", context["expected"])
            return f"{described(given)} is not a known {self._key}. {suggestion(str(given), choices)}"
        template = _NEEDED.get(self._kind) or _NEEDED.get(self._kind.partition("_")[0])
        return template.format(given=described(given), **context) if template else self._error["msg"]


def _as_written(root: Node, steps: Location) -> list[str | int]:
    """Drops the steps that only validation knows: a form's tag, and the index of a lone entry read as a list."""
    location: list[str | int] = []
    for step in steps:
        node = root.at(location)
        invented = step in (ONE, MANY) or (isinstance(step, int) and not isinstance(node.value, list))
        if not invented or (isinstance(node.value, dict) and step in node.value):
            location.append(step)
    return location


def _keys(section: type[Section], location: Location) -> list[str]:
    """The keys that are allowed at a location."""
    skip = False
    for step in location:
        if skip or isinstance(step, int):
            skip = False
            continue
        annotation = next(field for name, field in section.model_fields.items() if step in (name, field.alias))
        skip = get_origin(annotation.annotation) is dict
        section = next(_sections_in(annotation.annotation))
    return [field.alias or name for name, field in section.model_fields.items()]


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)
