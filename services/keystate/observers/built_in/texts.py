"""Finds the text to score in a piece of work."""

from collections.abc import Iterator
from typing import Any

from keystate.collector.prepare.redaction import MARK
from keystate.observers.definition import CannotScore, Seen


def work_in(seen: Seen, path: str | None) -> Any:
    """The payload, or its part at a path such as `draft.sections.0`."""
    value = seen.payload
    for key in path.split(".") if path else ():
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            raise CannotScore(f"the work has no field {path!r}")
    if isinstance(value, str) and value.startswith(MARK) and value.find("]") == len(value) - 1:
        raise CannotScore("the scope redacts this work, so only its digest can be read")
    return value


def pinned(seen: Seen, name: str) -> Any:
    if name not in seen.invariants:
        raise CannotScore(f"the run has no invariant {name!r}. Pin it in the run's start")
    return seen.invariants[name]


def words(value: Any) -> Iterator[str]:
    """The keys and texts in JSON, without its punctuation."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from words(item)
    elif isinstance(value, list):
        for item in value:
            yield from words(item)
    elif value is not None:
        yield str(value)
