"""A file of tests → what each one sends and expects, and when."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from keystate.analysis.rule_tests.expectations import check_expectation
from keystate.collector.errors import Unreadable
from keystate.collector.events.values import as_json, encode_json
from keystate.collector.events.wire import ALIASES, TYPES
from keystate.collector.files.logged import decode_logged
from keystate.messages.events import BaseEvent, Event
from keystate.messages.limits import DEFAULT_LIMITS
from keystate.messages.times import format_duration, format_time, parse_duration, parse_time
from keystate.rules import RulesError, Scope
from keystate.rules.problems import Place, Problems, closest, quoted, suggestion
from keystate.rules.syntax.document import read_document
from keystate.rules.syntax.nodes import Node

VERSION = 1
RUN = "test"
START = 946_684_800_000
"""The start of the year 2000, where a test names no `start`."""

_MOST_REPEATS = 10_000
_MOST_EVENTS = 100_000
_OWN_KEYS = ("at", "repeat", "every", "expect")
_FILLED_IN = ("scope", "run", "run_id", "received")


@dataclass(frozen=True, slots=True)
class Step:
    """Its event, if any, is sent `repeat` times from `at`; then its expectation, if any, is checked."""

    place: Place
    at: int
    event: Event | None
    repeat: int
    every: int
    expect: Node | None

    @property
    def until(self) -> int:
        return self.at + (self.repeat - 1) * self.every


@dataclass(frozen=True, slots=True)
class Script:
    name: str
    place: Place
    start: int
    steps: list[Step]


def read_tests(text: str, path: str, scope: Scope) -> list[Script]:
    """Raises `RulesError` with every mistake."""
    problems = Problems()
    root = read_document(text, problems, path)
    tests = _Reader(scope, problems).tests(root) if root else []
    if problems.errors:
        raise RulesError(problems.in_order())
    return tests


class _Reader:
    def __init__(self, scope: Scope, problems: Problems) -> None:
        self.scope, self.problems = scope, problems

    def tests(self, root: Node) -> list[Script]:
        keys = self._map(root, ("version", "tests"), "a file of tests")
        version = keys.get("version")
        if keys and (version is None or version.value != VERSION or version.value is True):
            fix = "This keystate reads version 1: upgrade it, or write" if version else "Start the file with"
            self._error(version or root, f"the version is not {VERSION}. {fix} `version: {VERSION}`")
            return []
        return [self._test(node) for node in self._list(root, keys, "tests")]

    def _test(self, node: Node) -> Script:
        keys = self._map(node, ("name", "start", "timeline"), "a test")
        name = keys["name"].value if "name" in keys else None
        if keys and (not name or isinstance(name, dict | list)):
            self._error(keys.get("name", node), "a test needs a `name`. Say in a sentence what it shows")
        start = self._parsed(keys.get("start"), parse_time, START)
        steps: list[Step] = []
        for entry in self._list(node, keys, "timeline"):
            steps.append(self._step(entry, start, steps[-1].until if steps else start))
        if steps and not any(step.expect for step in steps):
            self._error(node, "this test expects nothing. Add an entry like `- expect: {risk: low}`")
        if (events := sum(step.repeat for step in steps)) > _MOST_EVENTS:
            self._error(node, f"this test sends {events:,} events, and the limit is {_MOST_EVENTS:,}. Lower `repeat`")
        return Script(str(name), node.place(), start, steps)

    def _step(self, node: Node, start: int, now: int) -> Step:
        keys = self._map(node, None, "an entry of the timeline")
        at = self._at(keys.get("at"), start, now)
        fields = {key: child for key, child in keys.items() if key not in _OWN_KEYS}
        event = self._event(node, fields, start) if fields else None
        if "expect" in keys:
            check_expectation(keys["expect"], self.scope, self.problems)
        if not fields and (stray := keys.get("repeat") or keys.get("every")):
            self._error(stray.key or stray, "only an event can be repeated. Put this beside the event's fields")
        repeat, every = (
            self._parsed(keys.get("repeat"), _repeats, 1),
            self._parsed(keys.get("every"), parse_duration, 0),
        )
        return Step(node.place(), at, event, repeat, every, keys.get("expect"))

    def _at(self, node: Node | None, start: int, now: int) -> int:
        if node is None:
            return now
        # YAML reads +5 as a number, so the sign is looked for where it was written.
        relative = node.source.text[node.start : node.end].lstrip("'\"").startswith("+")
        length = self._parsed(node, lambda given: parse_duration(str(given).removeprefix("+")), -1)
        at = now if length < 0 else (now if relative else start) + length
        if at < now:
            before = format_duration(now - start)
            self._error(node, f"this is before the entry above, at {before}. Put entries in order, or write `at: +1m`")
        return max(at, now)

    def _event(self, node: Node, fields: dict[str, Node], start: int) -> Event | None:
        data = {key: child.plain() for key, child in fields.items()}
        for key in ("time", "timestamp"):
            if key in data:
                data[key] = format_time(start + self._parsed(fields[key], parse_duration, 0))
        if data.get("type", "state") not in list(TYPES):
            self._error(fields["type"], f"no such type of event. {suggestion(str(data['type']), TYPES)}")
            return None
        try:
            raw = encode_json(as_json({**data, "scope": self.scope.name, "run": RUN}, DEFAULT_LIMITS))
            event = decode_logged(raw, DEFAULT_LIMITS)
        except Unreadable as error:
            if not self._misspelt(fields, {"expect", "repeat", "every", "value", "state", "type"}):
                self._error(fields.get(str(error).partition("'")[2].partition("'")[0], node), str(error))
            return None
        assert isinstance(event, BaseEvent)
        known = {*event.__struct_fields__, "type", *ALIASES, *_OWN_KEYS} - {*_FILLED_IN, "due_in"}
        for key, child in fields.items():
            if key not in known:
                fix = "A test has one run, which is filled in" if key in _FILLED_IN else suggestion(key, sorted(known))
                self._error(child.key or child, f"this event has no field {quoted(key)}. {fix}")
        return event

    def _misspelt(self, fields: dict[str, Node], known: set[str]) -> bool:
        """`expct` would else be reported as a state report that lacks its state."""
        for key, child in fields.items():
            if key not in known and key not in ("status", "stage") and (meant := closest(key, known - set(fields))):
                self._error(child.key or child, f"unknown key {quoted(key)}. Did you mean {quoted(meant)}?")
                return True
        return False

    def _map(self, node: Node, known: Collection[str] | None, what: str) -> dict[str, Node]:
        if not isinstance(node.value, dict) or not node.value:
            keys = f" with {', '.join(known)}" if known else ", such as {at: 1m, state: x, value: 1}"
            self._error(node, f"{what} must be a map{keys}")
            return {}
        for key, child in node.value.items():
            if known is not None and key not in known:
                self._error(child.key or child, f"unknown key {quoted(key)}. {suggestion(key, known)}")
        return node.value

    def _list(self, parent: Node, keys: dict[str, Node], key: str) -> list[Node]:
        node = keys.get(key)
        if node and isinstance(node.value, list) and node.value:
            return node.value
        if keys:
            self._error(node or parent, f"`{key}` must be a list with at least one entry. Start each with `- `")
        return []

    def _parsed(self, node: Node | None, parse: Callable[[Any], int], otherwise: int) -> int:
        try:
            return otherwise if node is None else parse(node.plain())
        except (ValueError, OverflowError) as error:
            assert node is not None
            self._error(node, str(error))
            return otherwise

    def _error(self, node: Node, message: str) -> None:
        self.problems.error(node.place(), message)


def _repeats(given: object) -> int:
    if type(given) is not int or not 1 <= given <= _MOST_REPEATS:
        raise ValueError(f"`repeat` is {quoted(given)}. Write a whole number from 1 to {_MOST_REPEATS:,}")
    return given
