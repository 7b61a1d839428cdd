"""Drops old history from the view, a little at a time. The caller owns the transaction."""

import sqlite3
from typing import NamedTuple

from keystate.messages.times import DAY, format_time, parse_time

_NO_END = 2**62


class Span(NamedTuple):
    """What was dropped: one life of a run, from its first record to its last. Without a run: all rejections then."""

    scope: str
    run: str
    first: int
    last: int


def expire_runs(
    db: sqlite3.Connection, before: int, cursor: int = 0, limit: int = 100
) -> tuple[list[Span], int | None]:
    """Looks at `limit` lives past the cursor, and drops each that the engine has forgotten and that was silent since
    `before`. The next cursor is None when there are no more to look at.

    The engine remembers a run while it is live or has an unsettled effect, so these are never dropped.
    """
    cutoff = format_time(before)
    firsts = db.execute(
        "SELECT id, scope, run, time FROM records WHERE seq = 1 AND id > ? ORDER BY id LIMIT ?", (cursor, limit)
    ).fetchall()
    old = [first for first in firsts if first[3] < cutoff]
    spans = [span for first in old if (span := _expire_life(db, cutoff, *first))]
    return spans, firsts[-1][0] if len(firsts) == limit and old else None


def expire_rejections(db: sqlite3.Connection, before: int, limit: int = 1000) -> Span | None:
    """Drops about `limit` of the oldest rejections from before that time. None says that there are none left."""
    first, last = db.execute(
        "SELECT min(time), max(time) FROM"
        " (SELECT time FROM records WHERE kind = 'rejected' ORDER BY id LIMIT ?) WHERE time < ?",
        (limit, format_time(before)),
    ).fetchone()
    if first is None:
        return None
    # All of one instant go together, because the span cannot tell them apart.
    later = db.execute("SELECT id FROM records WHERE kind = 'rejected' AND time > ? ORDER BY id LIMIT 1", (last,))
    (end,) = later.fetchone() or (_NO_END,)
    db.execute("DELETE FROM records WHERE kind = 'rejected' AND id < ?", (end,))
    return Span("", "", parse_time(first), parse_time(last))


def expire_notes(db: sqlite3.Connection, before: int) -> None:
    """Drops old deliveries, mended edits, and decisions, which only the reviewers' hourly limit counts."""
    first_kept = f"coalesce((SELECT id FROM deliveries WHERE time >= ? ORDER BY id LIMIT 1), {_NO_END})"
    db.execute(f"DELETE FROM deliveries WHERE id < {first_kept}", (format_time(before),))
    db.execute("DELETE FROM decisions WHERE time < ?", (format_time(max(0, before - DAY)),))
    db.execute("DELETE FROM refused_edits WHERE NOT standing AND time < ?", (format_time(before),))


def _expire_life(db: sqlite3.Connection, cutoff: str, first: int, scope: str, run: str, started: str) -> Span | None:
    of_run = "scope = ?1 AND run = ?2"
    records = f"records INDEXED BY records_of_run WHERE {of_run}"
    (following,) = db.execute(f"SELECT min(id) FROM {records} AND seq = 1 AND id > ?3", (scope, run, first)).fetchone()
    if following is None and db.execute(f"SELECT 1 FROM state WHERE {of_run}", (scope, run)).fetchone():
        return None
    of_life = f"{records} AND seq IS NOT NULL AND id >= ?3 AND id < ?4"
    life = (scope, run, first, following or _NO_END)
    (last,) = db.execute(f"SELECT time FROM {of_life} ORDER BY seq DESC LIMIT 1", life).fetchone()
    if last >= cutoff:
        return None
    db.execute(f"DELETE FROM {of_life}", life)
    if db.execute(f"DELETE FROM runs WHERE {of_run} AND first_record = ?3", (scope, run, first)).rowcount:
        db.execute(f"DELETE FROM effects WHERE {of_run}", (scope, run))
    return Span(scope, run, parse_time(started), parse_time(last))
