"""CSV as people save it: finds the header and the separator, and puts each row's lines together."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from keystate.collector.errors import Unreadable, UnreadableFile
from keystate.collector.events.values import as_event, check_event_size, encode_json
from keystate.collector.events.wire import ALIASES
from keystate.collector.files.cells import NESTING, NUMBERS, TEXTS, TIMES, Columns, column_name, decimal_mark
from keystate.collector.files.dates import day_comes_first, is_date
from keystate.collector.files.source import CHUNK, as_utf8
from keystate.messages.encoding import HALF_EMOJI
from keystate.messages.limits import Limits

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = (",", ";", "\t", "|")
_KNOWN = frozenset({"scope", "run", "state", "value", "time", "received", "type", "agent"})
_HEADER_WITHIN = 100
_MEANS_TIME = re.compile(r"(?:date|ts|(?:date_?|event_?)?time(?:_?stamp)?)(?:_?\(?utc\)?)?")
_DAY_COUNT = re.compile(r"[45]\d{4}(?:[.,]\d+)?", re.ASCII)  # From 2009 to 2064.


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    delimiter: str
    names: list[str]

    @property
    def fields(self) -> set[str]:
        return {ALIASES.get(name, name) for name in self.names}


def find_header(head: bytes) -> Header | None:
    """The first line that names a scope and a run, else the first that names any two fields."""
    partial = None
    for number, line in enumerate(head.split(b"\n", _HEADER_WITHIN)[:_HEADER_WITHIN], 1):
        if line.lstrip().startswith(b"{"):
            break
        for delimiter in _DELIMITERS:
            with suppress(Unreadable):
                header = Header(number, delimiter, [column_name(cell) for cell in _cells(line, delimiter)])
                if header.fields >= {"scope", "run"}:
                    return header
                if partial is None and len(header.fields & _KNOWN) >= 2:
                    partial = header
    return partial


class Table:
    def __init__(self, name: str, header: Header, head: bytes, limits: Limits) -> None:
        _check(name, header)
        self.header = header
        self.limits = limits
        clock = self._clock_column(name, head)
        times = list(self._sample(head, (clock, "time", "timestamp", "received")))
        if times and all(map(_DAY_COUNT.fullmatch, times)):
            raise UnreadableFile(
                f"{name}: times such as {times[0]} look like a spreadsheet's count of days. "
                "Format the column as yyyy-mm-dd hh:mm:ss, and save it again"
            )
        mark = decimal_mark(self._sample(head, ("value", "confidence", "cost")))
        names = ["time" if column == clock else column for column in header.names]
        self.columns = Columns(names, header.delimiter, mark, day_comes_first(times), limits)
        self.columns.note_words(self._first_rows(head))

    def rows(self, lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
        """Gives (line, bytes) for each row under the header. A quote that is never closed spoils only its line."""
        source = islice(enumerate(lines, 1), self.header.line, None)
        for_later: list[tuple[int, bytes]] = []
        taken: list[tuple[int, bytes]] = []

        def texts() -> Iterator[str]:
            length = 0
            while length <= self.limits.event_bytes and (item := for_later.pop() if for_later else next(source, None)):
                taken.append(item)
                length += len(item[1]) + 1
                yield item[1].decode("latin-1")

        while item := for_later.pop() if for_later else next(source, None):
            if not self._is_open(item[1]):
                yield item
                continue
            for_later.append(item)
            try:
                next(_reader(texts(), self.header.delimiter, self.limits.event_bytes * 2, strict=True))
            except csv.Error:
                for_later += reversed(taken[1:])
                del taken[1:]
            yield item[0], b"\n".join(line.removesuffix(b"\r") for _, line in taken)
            taken.clear()

    def _is_open(self, row: bytes) -> bool:
        """Whether it ends within quotes, so that `csv` goes on to the next line."""
        if b'"' not in row:
            return False
        reader = _reader([row.decode("latin-1"), ""], self.header.delimiter, len(row))
        with suppress(csv.Error):
            next(reader)
        return reader.line_num > 1

    def as_json(self, row: bytes) -> bytes:
        """Empty for a row that holds no event: a blank one, or the header again."""
        check_event_size(len(row), self.limits)
        if self._is_open(row):
            raise Unreadable('a quote is opened and never closed. Close it, and write a quote inside a cell as ""')
        cells = _cells(row, self.header.delimiter)
        if b"scope" in row.lower() and [column_name(cell) for cell in cells] == self.header.names:
            return b""
        data = self.columns.data(cells)
        return encode_json(as_event(data, self.limits)) if data else b""

    def _clock_column(self, name: str, head: bytes) -> str:
        """Were its times skipped like any unknown column, the whole file would happen in one instant."""
        if self.header.fields & {"time", "received"}:
            return "time"
        known = TEXTS | NESTING | TIMES | NUMBERS
        others = [other for other in self.header.names if ALIASES.get(other, other.partition(".")[0]) not in known]
        suspects = list(filter(_MEANS_TIME.fullmatch, others))
        if len(suspects) == 1:
            return suspects[0]
        first_rows = b"\n".join(head.split(b"\n", self.header.line + 5)[: self.header.line + 5])
        suspects = suspects or [other for other in others[:100] if any(map(is_date, self._sample(first_rows, [other])))]
        if suspects:
            raise UnreadableFile(
                f"{name}:{self.header.line}: no column is named 'time', but {suspects[0]!r} seems to hold times. "
                "Rename the column that says when each event happened"
            )
        return "time"

    def _sample(self, head: bytes, columns: Collection[str]) -> Iterator[str]:
        """The cells of some columns in the first rows."""
        places = [at for at, name in enumerate(self.header.names) if name in columns]
        for cells in self._first_rows(head):
            yield from (cells[at].strip() for at in places if at < len(cells) and 0 < len(cells[at]) < 100)

    def _first_rows(self, head: bytes) -> Iterator[list[str]]:
        """The head's own end may cut a row short."""
        for line in head.split(b"\n")[self.header.line : -1 if len(head) > CHUNK // 2 else None]:
            with suppress(Unreadable):
                yield _cells(line, self.header.delimiter)


def _check(name: str, header: Header) -> None:
    place = f"{name}:{header.line}"
    if missing := [field for field in ("scope", "run") if field not in header.fields]:
        raise UnreadableFile(
            f"{place}: the header has no column named {' or '.join(map(repr, missing))}. "
            "A file of reports needs scope, run, state and value, and should have time"
        )
    for column, count in Counter(header.names).items():
        if count > 1 and ALIASES.get(column, column) in _KNOWN:
            raise UnreadableFile(f"{place}: {count} columns are named '{column}'. Rename or remove all but one")
        if column.count(".") > 16:
            raise UnreadableFile(f"{place}: a column's name has over 16 dots. Put deeply nested data in one JSON cell")


def _reader(lines: Iterable[str], delimiter: str, longest: int, *, strict: bool = False) -> "Reader":
    csv.field_size_limit(max(longest, csv.field_size_limit()))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _cells(row: bytes, delimiter: str) -> list[str]:
    try:
        text = as_utf8(row).decode(errors=HALF_EMOJI).rstrip("\r\x1a")
        if '"' not in text:
            return text.split(delimiter)
        return next(_reader([text], delimiter, len(text)))
    except UnicodeDecodeError:
        raise Unreadable("the row is damaged, or mixes encodings. Save the file as UTF-8") from None
    except csv.Error as error:
        raise Unreadable(f"the row is not CSV ({error}). Put quotes around a cell with a line break") from None
