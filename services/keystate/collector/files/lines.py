"""One file → its entries, in the order in which they are written."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, count
from operator import itemgetter

from msgspec.structs import replace

from keystate.collector.errors import Unreadable, UnreadableFile, size
from keystate.collector.events.body import spans_lines
from keystate.collector.events.fields import Fields
from keystate.collector.events.parse import rejection, salvage
from keystate.collector.events.quick import NOT_RECEIVED, quick_events
from keystate.collector.events.split import COMMENTS, after_comments, split_values
from keystate.collector.files.logged import decode_logged
from keystate.collector.files.source import Source, as_utf8, blocks
from keystate.collector.files.table import Table, find_header
from keystate.collector.otlp.spans import is_protobuf
from keystate.messages.limits import Limits
from keystate.messages.log import Entry, Rejection

Line = tuple[int, Entry, bytes, str, int]
"""An entry's `received`, the entry, its own bytes, its file's name and its line. A plain tuple is the quickest."""

by_received = itemgetter(0)

_ARRAY = re.compile(rb"\s*\[\s*(?:[{\]]|$)")
_OTLP = re.compile(rb'[\s\[]*\{\s*"resource(?:Spans|Logs|Metrics)"')
_BLANK = b" \t\r\n\x0b\x0c\x00\x1a"
_CONTROLS = bytes(code for code in range(32) if code not in _BLANK)
_SHORTEST_EVENT = 16
_MOST_JUNK = 10_000
_MOST_UNTIMED = 10_000


def is_json_lines(head: bytes) -> bool:
    return not is_json_values(head) and find_header(head) is None


def is_json_values(head: bytes) -> bool:
    start = after_comments(head)
    return bool(_ARRAY.match(start)) or (start.startswith(b"{") and spans_lines(start))


class FileReader:
    """Each line gives an entry: what cannot be read gives a `Rejection` that names the file and the line."""

    def __init__(self, source: Source, limits: Limits) -> None:
        self.source = source
        self.name = source.name
        self.limits = limits
        self.line = 0
        """The last one read."""
        self._junk = 0

    def read(self, doing: str) -> Iterator[list[Line]]:
        """Gives the lines in batches. One without a time takes that of the line before it, or else of the first."""
        clock = NOT_RECEIVED
        waiting: list[Line] = []
        for batch in self._batches(doing):
            if clock == NOT_RECEIVED:
                waiting += batch
                clock = next((line[0] for line in batch if line[0] != NOT_RECEIVED), NOT_RECEIVED)
                if clock == NOT_RECEIVED and len(waiting) < _MOST_UNTIMED:
                    continue
                batch, waiting, clock = waiting, [], max(clock, 0)
            clock = _fill_times(batch, clock)
            yield batch
        _fill_times(waiting, 0)
        yield waiting

    def _batches(self, doing: str) -> Iterator[list[Line]]:
        head, chunks = self.source.open(doing, is_protobuf)
        if is_protobuf(head) or _OTLP.match(after_comments(head)):
            raise UnreadableFile(
                f"{self.name}: these are OpenTelemetry traces, not events. "
                "Convert them first: keystate import otlp FILE --scope NAME | keystate replay - --rules PATH"
            )
        try:
            if is_json_values(head):
                yield from self._one_by_one(split_values(chunks, self.limits.request_bytes), None)
            elif header := find_header(head):
                table = Table(self.name, header, head, self.limits)
                lines = chain.from_iterable(block.split(b"\n") for block in blocks(chunks, self.limits.request_bytes))
                yield from self._one_by_one(table.rows(lines), table)
            else:
                self._expect_json(head)
                yield from map(self.json_lines, blocks(chunks, self.limits.request_bytes))
        except Unreadable as error:
            self.line += 1
            yield [(NOT_RECEIVED, self._rejection(b"", b"", error), b"", self.name, self.line)]

    def _expect_json(self, head: bytes) -> None:
        start = after_comments(head)
        # The record of a state's change would else pass for a report of it.
        if salvage(start.partition(b"\n")[0], self.limits).keys() >= {"kind", "seq", "hash"}:
            raise UnreadableFile(f"{self.name}: these are records, not events. Export again without --records")
        # A ninth of compressed or random bytes are controls. A damaged line among events is just rejected.
        if len(head) - len(head.translate(None, _CONTROLS)) > max(len(head) // 16, 16) and b"scope" not in head:
            raise UnreadableFile(f"{self.name}: this is not text. Give JSON Lines, a JSON array or CSV")
        if start.startswith(b"{") or not start.strip(_BLANK):
            return
        suffixes = {suffix.lower() for suffix in self.source.path.suffixes}
        if suffixes & {".yaml", ".yml"}:
            raise UnreadableFile(f"{self.name}: this is YAML, not events. Give each scope file its own --rules")
        if suffixes & {".csv", ".tsv"}:
            raise UnreadableFile(
                f"{self.name}: no header in the first 100 lines. "
                "Add a row that names the columns, such as: time,scope,run,state,value"
            )

    def json_lines(self, block: bytes) -> list[Line]:
        """The hot loop of a replay."""
        name, first = self.name, self.line + 1
        batch: list[Line] = []
        raws = block.split(b"\n")
        for number, raw, report in zip(count(first), raws, quick_events(raws, self.limits, True)):
            if report is not None:
                batch.append((report.received, report, raw, name, number))
            elif raw := raw.strip(_BLANK):
                self.line = number
                if entry := self._entry(raw, None):
                    batch.append((entry.received, entry, raw, name, number))
        self.line = first + len(raws) - 1
        return batch

    def _one_by_one(self, parts: Iterable[tuple[int, bytes]], table: Table | None) -> Iterator[list[Line]]:
        for self.line, part in parts:
            raw = part.strip(b"\r\n\x00\x1a")
            if raw and (entry := self._entry(raw, table)) is not None:
                yield [(entry.received, entry, raw, self.name, self.line)]

    def _entry(self, raw: bytes, table: Table | None) -> Entry | None:
        json = b""
        try:
            if len(raw) > self.limits.request_bytes:
                raise Unreadable(
                    f"the line is far over the limit of {size(self.limits.event_bytes)} for an event. "
                    "Write one event a line, with a summary or a hash in place of its large fields"
                )
            json = table.as_json(raw) if table else as_utf8(raw)
            if not json or raw.startswith(b"```" if table else COMMENTS):
                return None
            return decode_logged(json, self.limits)
        except Unreadable as error:
            return self._rejection(raw, json, error)

    def _rejection(self, raw: bytes, json: bytes, error: Unreadable) -> Rejection:
        where = f"{self.name}:{self.line}"
        self._junk += len(raw) < _SHORTEST_EVENT or b"\0" in raw
        if self._junk > max(_MOST_JUNK, self.line * 0.9):
            raise UnreadableFile(f"{where}: over {_MOST_JUNK:,} lines are nothing like events. Is this the right file?")
        fields, received = Fields(salvage(json, self.limits), self.limits), NOT_RECEIVED
        for field in ("timestamp", "time", "received"):
            with suppress(Unreadable):
                received = time if (time := fields.time(field)) is not None else received
        entry = rejection(json or raw, str(error), where=where, received=received, limits=self.limits)
        return replace(entry, raw=as_utf8(raw[: self.limits.event_bytes]).decode(errors="backslashreplace"))


def _fill_times(batch: list[Line], clock: int) -> int:
    if batch and NOT_RECEIVED not in map(by_received, batch):
        return batch[-1][0]
    for index, line in enumerate(batch):
        if line[0] == NOT_RECEIVED:
            batch[index] = (clock, replace(line[1], received=clock), *line[2:])
        else:
            clock = line[0]
    return clock
