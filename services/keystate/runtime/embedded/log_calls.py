"""Points the view's calls at their bytes in the log, so that no payload is stored twice."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from operator import itemgetter

import msgspec

from keystate.history.calls import StoredCall, add_calls
from keystate.messages.times import parse_time

_ANSWERED_AFTER_THE_END = ("verdict", "handoff", "effect", "approval", "challenge", "rejected")

Line = tuple[int, str, str]
"""A call's line in a row of the log, with its scope and run."""


class Head(msgspec.Struct, gc=False):
    """The start of an entry."""

    type: str
    scope: str | None = None
    run: str | None = None
    id: str | None = None


decode_head = msgspec.json.Decoder(Head).decode


def index_calls(db: sqlite3.Connection, log_row: int, received: int, entries: bytes, calls: Iterable[Line]) -> None:
    starts = _starts(entries.splitlines())
    (last,) = db.execute("SELECT position FROM calls ORDER BY rowid DESC LIMIT 1").fetchone() or (0,)
    rows = [
        StoredCall(scope, run, position, received, starts[line + 1] - starts[line] - 1, None, log_row, starts[line])
        for position, (line, scope, run) in enumerate(calls, max(log_row, last + 1))
    ]
    add_calls(db, rows)


def move_calls(db: sqlite3.Connection, log_row: int, lines: list[bytes], kept: list[int]) -> None:
    """For a row of the log that is cut down to the lines `kept`. The calls of the others are gone already."""
    if db.execute("SELECT 1 FROM calls WHERE log_row = ?", (log_row,)).fetchone():
        old, new = _starts(lines), _starts(lines[line] for line in kept)
        moves = [(new[place], log_row, old[line]) for place, line in enumerate(kept)]
        db.executemany("UPDATE calls SET start = ? WHERE log_row = ? AND start = ?", moves)


def index_old_log(db: sqlite3.Connection) -> None:
    """For a log of version 1, where only the `ignored` records tell which steps did not count.

    Of a run's events with one id, or with none, in one millisecond, those that were ignored are the last.
    """
    ignored = Counter(
        (scope, run, event, parse_time(time))
        for scope, run, event, time in db.execute(
            """SELECT scope, run, json_extract(CAST(body AS TEXT), '$.event'), time FROM records WHERE kind = 'ignored'
               AND json_extract(CAST(body AS TEXT), '$.reason') IN ('duplicate', 'ended', 'quarantined')"""
        )
    )
    rows = db.execute("SELECT received, position, entries FROM log ORDER BY position")
    for received, group in groupby(rows, itemgetter(0)):
        commits = list(group)
        if any(b'"type":"step"' in entries for _, _, entries in commits):
            found = [(row, entries, [*_taken(entries, received, ignored)]) for _, row, entries in reversed(commits)]
            for row, entries, calls in reversed(found):
                index_calls(db, row, received, entries, reversed(calls))
    db.execute(
        """DELETE FROM calls WHERE rowid IN (
           SELECT calls.rowid FROM expired JOIN calls USING (scope, run) WHERE received BETWEEN first AND last)"""
    )


def _taken(entries: bytes, received: int, ignored: Counter[tuple[str, str, str | None, int]]) -> Iterator[Line]:
    """Last first. It uses up the counts in `ignored`."""
    for line, head in reversed([*enumerate(map(decode_head, entries.splitlines()))]):
        if head.scope is None or head.run is None or head.type in _ANSWERED_AFTER_THE_END:
            continue
        if ignored[key := (head.scope, head.run, head.id, received)]:
            ignored[key] -= 1
        elif head.type == "step":
            yield line, head.scope, head.run


def _starts(lines: Iterable[bytes]) -> list[int]:
    return list(accumulate((len(line) + 1 for line in lines), initial=0))
