"""Drops old history, in transactions short enough that no decision waits long for one.

A life of a run goes whole, records and entries, so what remains still replays to the records that remain. Its records
go first, and the `expired` table hides its entries from exports until the log has been thinned.

A run that does not end is the exception: it loses what is older than the retention, once that is more than a little.
A restore needs none of it, since it reads the engine's state and never the log.
"""

import sqlite3
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator

from keystate.history.expiry import (
    MOST_OLD,
    Span,
    expire_notes,
    expire_rejections,
    expire_runs,
    old_history,
    trim_run,
    unended_since,
)
from keystate.messages.times import MINUTE
from keystate.runtime.embedded.log_calls import Head, decode_head, move_calls
from keystate.runtime.embedded.store import POSITIONS_A_MILLISECOND, Store

SPANS_AT_ONCE = 50_000
BYTES_A_STEP = 256 * 1024
_STALL_REACH = 10 * MINUTE


class Expired:
    """Tells which entries of the log belong to history that has been dropped."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._times: defaultdict[tuple[str | None, str | None], list[tuple[int, int]]] = defaultdict(list)
        for scope, run, first, last in db.execute("SELECT scope, run, first, last FROM expired"):
            self._times[scope, run].append((first, last))

    def remaining(self, received: int, entries: bytes) -> list[bytes]:
        """The lines of one row of the log that are to be kept."""
        lines = entries.splitlines()
        return [lines[number] for number in self.kept(received, lines)] if self._times else lines

    def kept(self, received: int, lines: list[bytes]) -> list[int]:
        return [number for number, line in enumerate(lines) if not self._covers(received, decode_head(line))]

    def periods(self) -> list[tuple[int, int]]:
        """The stretches of time that hold such entries, in order and not overlapping."""
        merged: list[tuple[int, int]] = []
        for first, last in sorted(span for spans in self._times.values() for span in spans):
            if merged and first <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(last, merged[-1][1])
            else:
                merged.append((first, last))
        return merged

    def _covers(self, received: int, head: Head) -> bool:
        spans = self._times.get(("", "") if head.type == "rejected" else (head.scope, head.run))
        return spans is not None and any(first <= received <= last for first, last in spans)


def sweep(store: Store, before: int) -> Iterator[None]:
    """Drops what has been over since `before`, yielding after each transaction. It may be given up at any of them."""
    cursor: int | None = 0
    noted = 0
    while cursor is not None:
        with store.transaction(durable=False) as db:
            spans, cursor = expire_runs(db, before, cursor)
            noted += _note(db, spans)
        yield
        if noted >= SPANS_AT_ONCE:
            noted = 0
            yield from _thin(store)
    while True:
        with store.transaction(durable=False) as db:
            span = expire_rejections(db, before)
            if span is None:
                expire_notes(db, before)
                break
            _note(db, [span])
        yield
    yield from _thin(store)
    yield from _trim_unended(store, before)
    yield from _drop_stalls(store, before)


def _drop_stalls(store: Store, before: int) -> Iterator[None]:
    """Those from well before the log's first event change no replay."""
    query = "SELECT position, entries, received FROM log WHERE position > ? ORDER BY position LIMIT 1"
    position, stalls = 0, deque[tuple[int, int]]()
    while (row := store.db.execute(query, (position,)).fetchone()) and row[2] < before:
        position, entries, received = row
        while stalls and stalls[0][1] + _STALL_REACH < received:
            with store.transaction(durable=False) as db:
                db.execute("DELETE FROM log WHERE position = ?", (stalls.popleft()[0],))
        heads = list(map(decode_head, entries.splitlines()))
        if any(head.run for head in heads):
            return
        if {head.type for head in heads} == {"tick", "stall"}:
            stalls.append((position, received))
        yield


def _trim_unended(store: Store, before: int) -> Iterator[None]:
    """By now the old part of the log holds only runs that were still going at that time."""
    events: Counter[tuple[str, str]] = Counter()
    query = "SELECT position, entries, received FROM log WHERE position > ? ORDER BY position LIMIT 1"
    position = read = 0
    while (row := store.db.execute(query, (position,)).fetchone()) and row[2] < before:
        position, read = row[0], read + len(row[1])
        events.update((head.scope or "", head.run) for head in map(decode_head, row[1].splitlines()) if head.run)
        if read > BYTES_A_STEP:
            read = 0
            yield
    for (scope, run), count in (events | old_history(store.db, before)).items():
        if count > MOST_OLD and (span := unended_since(store.db, scope, run, before)):
            more = True
            while more:
                with store.transaction(durable=False) as db:
                    # Its entries go only after its calls, which point at them.
                    if not (more := trim_run(db, scope, run, before)) and unended_since(db, scope, run, before):
                        _note(db, [span])
                yield
    yield from _thin(store)


def _note(db: sqlite3.Connection, spans: Iterable[Span]) -> int:
    return db.executemany("INSERT INTO expired VALUES (?, ?, ?, ?)", spans).rowcount


def _thin(store: Store) -> Iterator[None]:
    expired = Expired(store.db)
    for first, last in expired.periods():
        position: int | None = first * POSITIONS_A_MILLISECOND
        while position is not None:
            with store.transaction(durable=False) as db:
                position = _thin_rows(db, expired, position, last)
            yield
    with store.transaction(durable=False) as db:
        db.execute("DELETE FROM expired")


def _thin_rows(db: sqlite3.Connection, expired: Expired, position: int, last: int) -> int | None:
    """Gives the position to go on from, or None when the log is past the time `last`."""
    read = 0
    while read < BYTES_A_STEP:
        row = db.execute("SELECT * FROM log WHERE position >= ? ORDER BY position LIMIT 1", (position,)).fetchone()
        if row is None or row[1] > last:
            return None
        position, received, entries = row
        lines = entries.splitlines()
        kept = expired.kept(received, lines)
        if not kept:
            db.execute("DELETE FROM log WHERE position = ?", (position,))
        elif len(kept) < len(lines):
            thinned = b"".join(lines[number] + b"\n" for number in kept)
            db.execute("UPDATE log SET entries = ? WHERE position = ?", (thinned, position))
            move_calls(db, position, lines, kept)
        position += 1
        read += len(entries)
    return position
