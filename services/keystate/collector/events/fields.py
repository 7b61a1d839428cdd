"""Reads the fields of one JSON object. Each refusal names the field and the fix."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any, NoReturn

from keystate.collector.errors import Unreadable, shown
from keystate.collector.events.values import LARGEST_INTEGER
from keystate.messages.limits import Limits
from keystate.messages.times import parse_duration, parse_time

LONGEST_ID = 512
"""In characters, of every id and name."""


class Fields:
    """A field that is null counts as left out, except where a method says otherwise."""

    __slots__ = ("data", "limits", "prefix")

    def __init__(self, data: dict[str, Any], limits: Limits, prefix: str = "") -> None:
        self.data = data
        self.limits = limits
        self.prefix = prefix

    def refuse(self, field: str, fix: str) -> NoReturn:
        given = self.data.get(field)
        found = shown(given) if field in self.data else "missing"
        raise Unreadable(f"'{self.prefix}{field}' is {found}. {fix}")

    def name(self, field: str, meaning: str) -> str:
        return self.optional_name(field) or self.refuse(field, f"Give {meaning}")

    def optional_name(self, field: str) -> str | None:
        """Numbers are taken too, since ids come from databases and spreadsheets."""
        given = self.data.get(field)
        if given is None:
            return None
        if type(given) is not str:
            given = self._digits(field, given)
        if len(given) > LONGEST_ID:
            self.refuse(field, f"It has {len(given):,} characters: shorten it to {LONGEST_ID}, or send its hash")
        if "\0" in given:
            self.refuse(field, "Take the NUL character out of it")
        return given or None

    def _digits(self, field: str, given: Any) -> str:
        if isinstance(given, str):
            return str.__str__(given)
        if type(given) is int and given.bit_length() <= 1024:
            return str(given)
        if type(given) is not float or abs(given) >= 2**53:
            self.refuse(field, "Write it as text")
        return str(int(given) if given.is_integer() else given)

    def text(self, field: str) -> str | None:
        given = self.data.get(field)
        return given if given is None or type(given) is str else self._digits(field, given)

    def choice(self, field: str, choices: Collection[str], default: str | None = None) -> Any:
        given = self.data.get(field)
        if given is None and default is not None:
            return default
        if not isinstance(given, str) or given not in choices:
            close = get_close_matches(given[:40].lower(), choices, 1) if isinstance(given, str) else []
            hint = f"Did you mean '{close[0]}'? " if close else ""
            self.refuse(field, f"{hint}Write one of: {', '.join(choices)}")
        return given

    def number(self, field: str, most: float, fix: str) -> float | None:
        given = self.data.get(field)
        if given is None:
            return None
        if isinstance(given, bool) or not isinstance(given, int | float) or not 0 <= given <= most:
            self.refuse(field, f"{fix}, without quotes" if _looks_numeric(given) else fix)
        return float(given)

    def count(self, field: str) -> int | None:
        given = self.data.get(field)
        if given is None:
            return None
        if isinstance(given, str) and given.isascii() and given.isdigit() and len(given) < 19:
            return int(given)
        if type(given) not in (int, float) or not 0 <= given <= LARGEST_INTEGER or given != int(given):
            self.refuse(field, "Write a whole number, such as 2")
        return int(given)

    def flag(self, field: str) -> bool | None:
        given = self.data.get(field)
        if given is not None and not isinstance(given, bool):
            self.refuse(field, "Write true or false, without quotes")
        return given

    def time(self, field: str) -> int | None:
        given = self.data.get(field)
        try:
            return None if given is None or given == "" else parse_time(given)
        except (ValueError, OverflowError) as error:
            raise Unreadable(f"'{self.prefix}{field}': {error}") from None

    def duration(self, field: str) -> int | None:
        given = self.data.get(field)
        try:
            return None if given is None else parse_duration(given)
        except (ValueError, OverflowError) as error:
            raise Unreadable(f"'{self.prefix}{field}': {error}") from None

    def object(self, field: str) -> dict[str, Any] | None:
        given = self.data.get(field)
        if given is not None and not isinstance(given, dict):
            self.refuse(field, 'Write an object, such as {"name": "value"}')
        return given


def _looks_numeric(given: object) -> bool:
    return isinstance(given, str) and given.isascii() and given.replace(".", "", 1).isdigit()
