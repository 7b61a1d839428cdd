"""CSV as people save it: finds the header and the separator, and puts each row's lines together."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from keystate.collector.errors import Unreadable, UnreadableFile
from keystate.collector.events.values import as_event, check_event_size, encode_json
from keystate.collector.events.wire import ALIASES
from keystate.collector.files.cells import NESTING, NUMBERS, TEXTS, TIMES, Columns, column_name, decimal_mark
from keystate.collector.files.dates import day_comes_first, is_date
from keystate.collector.files.source import CHUNK, as_utf8
from keystate.messages.encoding import HALF_EMOJI
from keystate.messages.limits import Limits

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
        separator = re.escape(header.delimiter).encode()
        cell = rb'(?: *"(?:[^"]++|"")*+"|(?! *"))[^%b]*+' % separator
        self._closed = re.compile(rb"%b(?:%b%b)*+" % (cell, separator, cell)).fullmatch

    def rows(self, lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
        """Gives (line, bytes) for each row under the header. A quote that is never closed spoils only its line."""
        source = enumerate(lines, 1)
        ahead: deque[tuple[int, bytes]] = deque()
        while (item := ahead.popleft() if ahead else next(source, None)) is not None:
            number, row = item
            if number > self.header.line:
                yield number, row if b'"' not in row or self._closed(row) else self._joined(row, source, ahead)

    def _joined(self, first: bytes, source: Iterator[tuple[int, bytes]], ahead: deque[tuple[int, bytes]]) -> bytes:
        taken: list[tuple[int, bytes]] = []
        length = len(first)
        while length <= self.limits.event_bytes and (item := ahead.popleft() if ahead else next(source, None)):
            taken.append(item)
            length += len(item[1]) + 1
            if item[1].count(b'"') % 2:
                row = b"\n".join(line.removesuffix(b"\r") for line in (first, *(line for _, line in taken)))
                with suppress(Unreadable):
                    _cells(row, self.header.delimiter, strict=True)
                    return row
                break
        ahead.extendleft(reversed(taken))
        return first

    def as_json(self, row: bytes) -> bytes:
        """Empty for a row that holds no event: a blank one, or the header again."""
        check_event_size(len(row), self.limits)
        if b'"' in row and not self._closed(row):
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
        """The cells of some columns in the first rows. The head's own end may cut a row short."""
        places = [at for at, name in enumerate(self.header.names) if name in columns]
        for line in head.split(b"\n")[self.header.line : -1 if len(head) > CHUNK // 2 else None]:
            with suppress(Unreadable):
                cells = _cells(line, self.header.delimiter)
                yield from (cells[at].strip() for at in places if at < len(cells) and 0 < len(cells[at]) < 100)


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


def _cells(row: bytes, delimiter: str, strict: bool = False) -> list[str]:
    try:
        text = as_utf8(row).decode(errors=HALF_EMOJI).rstrip("\r\x1a")
        if '"' not in text:
            return text.split(delimiter)
        if len(text) > csv.field_size_limit():
            csv.field_size_limit(len(text))
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True, strict=strict))
    except UnicodeDecodeError:
        raise Unreadable("the row is neither UTF-8 nor Windows-1252. Save the file as UTF-8") from None
    except csv.Error as error:
        raise Unreadable(f"the row is not CSV ({error}). Put quotes around a cell with a line break") from None
