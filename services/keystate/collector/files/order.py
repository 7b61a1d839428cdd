"""Puts a file's lines in order of `received`, in bounded memory."""

import heapq
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain
from typing import IO, Any

import msgspec
from msgspec import Struct

from keystate.collector.errors import Unreadable, UnreadableFile
from keystate.collector.events.quick import NOT_RECEIVED
from keystate.collector.files.lines import FileReader, Line, by_received, is_json_lines
from keystate.collector.files.source import Source, blocks
from keystate.messages.limits import KIB, MIB, Limits
from keystate.messages.times import parse_time

SORTED_IN_MEMORY = 24 * MIB
_PAGE = 64 * KIB
_OVERHEAD = 500
"""About what a decoded line takes in memory, beyond twice its own bytes."""


class _Times(Struct, gc=False):
    received: datetime | int | float | None = None
    time: datetime | int | float | None = None
    timestamp: datetime | int | float | None = None


_decode_times = msgspec.json.Decoder(_Times).decode_lines


def is_in_order(source: Source, limits: Limits) -> bool:
    """Whether the file can be streamed as it is. This pass reads only times, and only JSON Lines are worth it."""
    if not source.rereadable:
        return False
    head, chunks = source.open("Scanning")
    if not is_json_lines(head):
        return False
    reader, clock = FileReader(source, limits), 0
    with suppress(Unreadable):
        for block in blocks(chunks, limits.request_bytes):
            times = _ends_if_in_order(block)
            if times is None:
                times = [line[0] for line in reader.json_lines(block) if line[0] != NOT_RECEIVED]
            else:
                reader.line += block.count(b"\n") + 1
            times.insert(0, clock)
            if times != sorted(times):
                return False
            clock = times[-1]
    return True


def _ends_if_in_order(block: bytes) -> list[int] | None:
    """The first and last time of a block that is plainly in order. None if it takes a full reading to tell."""
    try:
        stamps: list[Any] = [
            stamp
            for line in _decode_times(block)
            if (stamp := line.received) is not None
            or (stamp := line.time) is not None
            or (stamp := line.timestamp) is not None
        ]
        if not stamps:
            return []
        # Epoch numbers are in order as numbers only while they share a unit.
        if stamps == sorted(stamps) and (isinstance(stamps[0], datetime) or stamps[-1] < stamps[0] * 10):
            return [parse_time(stamps[0]), parse_time(stamps[-1])]
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError):
        pass
    return None


def in_order(batches: Iterable[list[Line]], source: Source) -> Iterator[Line]:
    """A stable sort. What does not fit in memory waits in a temporary file, as sorted stretches."""
    piles = _piles(chain.from_iterable(batches), SORTED_IN_MEMORY)
    pile, more = next(piles)
    if not more:
        yield from sorted(pile, key=by_received)
        return
    try:
        with tempfile.TemporaryFile(prefix="keystate-") as file:
            spill = _Spill(file)
            spill.add(pile)
            for pile, _ in piles:
                spill.add(pile)
            for done, line in enumerate(spill.merged()):
                if source.progress and not done % 4096:
                    source.progress(f"Judging {source.name}", done, spill.count)
                yield line
    except OSError as error:
        raise UnreadableFile(
            f"{source.name}: cannot be sorted in the temporary folder: {error.strerror}. Set TMPDIR to one with room"
        ) from None


def _piles(lines: Iterable[Line], most: int) -> Iterator[tuple[list[Line], bool]]:
    """Gives lists of about `most` bytes, and whether another may follow."""
    pile: list[Line] = []
    weight = 0
    for line in lines:
        pile.append(line)
        weight += 2 * len(line[2]) + _OVERHEAD
        if weight > most:
            yield pile, True
            pile, weight = [], 0
    yield pile, False


class _Spill:
    """The file has no name, so only this process's own pickles are ever in it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.stretches: list[tuple[int, int]] = []
        self.count = 0
        self.last = 0

    def add(self, pile: list[Line]) -> None:
        """Empties the pile. One that carries on from the last joins its stretch."""
        if not pile:
            return
        pile.sort(key=by_received)
        start = self.stretches.pop()[0] if self.stretches and pile[0][0] >= self.last else self.file.tell()
        for page, _ in _piles(pile, _PAGE):
            pickle.dump(page, self.file, pickle.HIGHEST_PROTOCOL)
        self.stretches.append((start, self.file.tell()))
        self.count, self.last = self.count + len(pile), pile[-1][0]
        pile.clear()

    def merged(self) -> Iterator[Line]:
        return iter(heapq.merge(*(self._stretch(*ends) for ends in self.stretches), key=by_received))

    def _stretch(self, position: int, end: int) -> Iterator[Line]:
        while position < end:
            self.file.seek(position)
            page = pickle.load(self.file)
            position = self.file.tell()
            yield from page
