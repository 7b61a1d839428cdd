"""What is wrong with a scope file, and where."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

_MOST_PROBLEMS = 200
_MOST_LISTED = 14
_MOST_COMPARED = 500


class Place(NamedTuple):
    path: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"


@dataclass(frozen=True, slots=True)
class Problem:
    path: str
    line: int
    column: int
    message: str
    warning: bool = False
    example: str | None = None
    """Lines to write instead."""

    def __str__(self) -> str:
        first = f"{self.path}:{self.line}:{self.column}: {'warning: ' if self.warning else ''}{self.message}"
        example = [f"    {line}".rstrip() for line in self.example.split("\n")] if self.example else []
        return "\n".join(map(printable, (first, *example)))


class RulesError(Exception):
    """Rules that cannot be loaded. Their author must act; the text has one line for each problem."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Problems:
    """Collects problems, so that the author learns of all of them at once."""

    def __init__(self) -> None:
        self._found: dict[Problem, None] = {}
        self.errors = 0

    def error(self, place: Place, message: str, example: str | None = None) -> None:
        self.errors += 1
        if self.errors <= _MOST_PROBLEMS:
            self._found[Problem(*place, message, example=example)] = None
        else:
            more = f"more than {_MOST_PROBLEMS} errors. Fix these, and check again"
            raise RulesError([*self.in_order(), Problem(*place, more)])

    def warn(self, place: Place, message: str) -> None:
        self._found[Problem(*place, message, warning=True)] = None

    def in_order(self) -> tuple[Problem, ...]:
        return tuple(sorted(self._found, key=lambda problem: (problem.path, problem.line, problem.column)))


def closest(name: str, known: Iterable[str]) -> str | None:
    by_folded = {candidate.casefold()[:80]: candidate for candidate in islice(known, _MOST_COMPARED)}
    matches = get_close_matches(name.casefold()[:80], by_folded, n=1, cutoff=0.65)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, known: Iterable[str], otherwise: str = "Declare it first") -> str:
    """The sentence that tells how to fix an unknown name."""
    names = list(known)
    if match := closest(name, names):
        return f"Did you mean {quoted(match)}?"
    if not names:
        return otherwise
    return f"Use one of: {', '.join(names[:_MOST_LISTED])}{', …' if len(names) > _MOST_LISTED else ''}"


def quoted(given: object) -> str:
    text = repr(given)
    return text if len(text) <= 70 else f"{text[:69]}…"


def printable(text: str) -> str:
    """Escapes what could move a terminal's cursor, or pass for a line of our own."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
