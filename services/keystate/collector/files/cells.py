"""The text of a CSV row → the JSON data of an event."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from keystate.collector.errors import Unreadable, shown
from keystate.collector.events.translation import decode_foreign
from keystate.collector.events.wire import names_of
from keystate.collector.files.dates import plain_time
from keystate.messages.limits import Limits

WORDS = names_of("choice") | {"type"}
TIMES = names_of("time", "due", "duration") | {"timestamp", "received"}
FLAGS = names_of("flag")
TEXTS = names_of("id", "text")
NUMBERS = names_of("number", "count")
STRUCTS = names_of("struct")
NESTING = names_of("json", "object") | STRUCTS
"""The fields whose parts may be columns of their own, such as `labels.team`."""

_DURATIONS = names_of("duration")
_CONSTANTS = {"true": True, "false": False, "null": None}
_TRANSLATED = {
    **dict.fromkeys(("wahr", "vrai", "verdadero"), True),
    **dict.fromkeys(("falsch", "faux", "falso"), False),
}
_ANSWERS = {**_CONSTANTS, **_TRANSLATED, "yes": True, "y": True, "1": True, "no": False, "n": False, "0": False}
_NOT_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)")
_SPREADSHEET_ERRORS = frozenset({"#n/a", "#div/0!", "#value!", "#ref!", "#num!"})
_SPACES = " \u00a0\u202f\u2009'’"
_PLAIN_FIGURES = str.maketrans("０１２３４５６７８９．，＋－％−", "0123456789.,+-%-")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{3}})+)?"
        rf"(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


def column_name(cell: str) -> str:
    """`Run ID` is `run_id`. The keys after a dot are the user's own, and keep their case."""
    field, dot, keys = cell.strip().partition(".")
    field = re.sub(r"[\s-]+", "_", field.lstrip("#\ufeff ").lower())
    field = {"runid": "run_id", "stateid": "state_id"}.get(field, field)
    return field + dot + (keys.lower() if field in STRUCTS else keys)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that all telling numbers among these cells use, if there is one."""
    found = set()
    for cell in cells:
        marks = [mark for mark, form in _NUMBERS.items() if form.fullmatch(cell.strip().rstrip("% "))]
        if len(marks) == 1:
            found.update(marks)
    return found.pop() if len(found) == 1 else None


class Columns:
    """`mark` is the file's decimal mark where its numbers have shown it, and `day_first` likewise of its dates."""

    def __init__(
        self, names: Sequence[str], delimiter: str, mark: str | None, day_first: bool | None, limits: Limits
    ) -> None:
        self.names = names
        self.mark = mark
        self.day_first = day_first
        self.usual_mark = "," if delimiter == ";" else "."
        self.limits = limits
        self._state_at = next((at for at, name in enumerate(names) if name in ("state", "state_id")), len(names))
        self._words: dict[tuple[str, str], set[bool | None]] = defaultdict(set)
        """For a column and a state: the translated booleans that its first cells have, and None for other text."""

    def note_words(self, rows: Iterable[Sequence[str]]) -> None:
        for cells in rows:
            for name, cell in zip(self.names, cells, strict=False):
                word = cell.strip().lower()
                if word[:1].isalpha() and word not in _CONSTANTS and not _NOT_FINITE.fullmatch(word):
                    self._words[name, self._state(cells)].add(_TRANSLATED.get(word))

    def _state(self, cells: Sequence[str]) -> str:
        return cells[self._state_at].strip() if self._state_at < len(cells) else ""

    def _is_boolean(self, name: str, text: str, cells: Sequence[str]) -> bool:
        """`faux` is a word too. It is false only where its state has no other text, and a spreadsheet wrote it."""
        seen = self._words.get((name, self._state(cells)), set())
        return None not in seen and (text.isupper() or len(seen) == 2)

    def data(self, cells: Sequence[str]) -> dict[str, Any]:
        """An empty cell is a field left out."""
        if any(cell.strip() for cell in cells[len(self.names) :]):
            raise Unreadable(
                f"the row has {len(cells)} cells and the header {len(self.names)}. "
                "Put quotes around a cell that holds the separator, such as a decimal comma"
            )
        data: dict[str, Any] = {}
        for name, cell in zip(self.names, cells, strict=False):
            if name and (text := cell.strip()):
                _put(data, name, self._typed(name, text, cells))
        return data

    def _typed(self, name: str, text: str, cells: Sequence[str]) -> Any:
        if name in WORDS:
            return text.lower()
        if name in _DURATIONS and _NOT_FINITE.fullmatch(text.lower()):
            return float(text)
        if name in TIMES:
            return plain_time(name, text.translate(_PLAIN_FIGURES), self.day_first)
        if name in FLAGS:
            return _ANSWERS.get(text.lower(), text)
        if name not in TEXTS and (name in NUMBERS or name.partition(".")[0] in NESTING):
            if text.lower() in _TRANSLATED and self._is_boolean(name, text, cells):
                return _TRANSLATED[text.lower()]
            return self._value(name, text)
        return text

    def _value(self, name: str, text: str) -> Any:
        if (word := text.lower()) in _CONSTANTS:
            return _CONSTANTS[word]
        if _NOT_FINITE.fullmatch(word):
            return float(word)
        if word in _SPREADSHEET_ERRORS:
            raise Unreadable(f"'{name}' is {shown(text)}, which is not a number. Write one, or null")
        if text[0] in '{["':
            with suppress(Unreadable):
                return decode_foreign(text.encode(errors="surrogatepass"), self.limits)
        figures = text.translate(_PLAIN_FIGURES)
        number = self._number(name, figures.removesuffix("%").rstrip())
        if number is None:
            return text
        # Dividing by 100 would not give the float that the same number written as a fraction does.
        return float(f"{number:.15f}e-2") if figures.endswith("%") and math.isfinite(number) else number

    def _number(self, name: str, text: str) -> float | None:
        if len(text) > 100:
            return None
        marks = [mark for mark, form in _NUMBERS.items() if form.fullmatch(text)]
        if not marks:
            return None
        mark = marks[0]
        if either := _EITHER_WAY.fullmatch(text):
            if self.mark is None and either[1] != self.usual_mark:
                raise Unreadable(
                    f"'{name}' is {shown(text)}, which is ambiguous: '{either[1]}' could mark decimals or thousands. "
                    "Write it without a thousands separator, or with another number of decimals"
                )
            mark = self.mark or self.usual_mark
        plain = "".join("." if sign == mark else sign for sign in text if sign == mark or sign not in f".,{_SPACES}")
        return int(plain) if plain.lstrip("+-").isdigit() else float(plain)


def _put(data: dict[str, Any], name: str, value: Any) -> None:
    *parents, key = name.split(".") if name.partition(".")[0] in NESTING else (name,)
    for parent in parents:
        data = data.setdefault(parent, {})
        if not isinstance(data, dict):
            break
    if not isinstance(data, dict) or key in data:
        raise Unreadable(f"'{name}' is given both whole and in parts. Fill in only one of the two")
    data[key] = value
