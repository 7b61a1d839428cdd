"""Drops old history from the view, a little at a time. The caller owns the transaction."""

import sqlite3
from collections import Counter
from typing import NamedTuple

from keystate.messages.times import DAY, format_time, parse_time

MOST_OLD = 1000
"""A live run may keep this many events, or records and calls, from before the retention. Past that they are dropped."""

_NO_END = 2**62
_OF_RUN = "scope = ?1 AND run = ?2"
_DELETED_AT_ONCE = 2000
# The first record marks the life. The others say who approved and sent what, and a run's effects are limited.
_KEPT_WHILE_LIVE = """(seq = 1 OR kind = 'effect'
    OR kind = 'gate' AND json_extract(CAST(body AS TEXT), '$.review') IS NOT NULL)"""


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


def old_history(db: sqlite3.Connection, before: int) -> Counter[tuple[str, str]]:
    """How many records and calls each run has from before then. It is quick once `expire_runs` is through."""
    records = f"""SELECT scope, run, count(*) FROM records NOT INDEXED WHERE seq IS NOT NULL
        AND id < coalesce((SELECT id FROM records WHERE time >= ? ORDER BY id LIMIT 1), {_NO_END}) GROUP BY 1, 2"""
    calls = f"""SELECT scope, run, count(*) FROM calls NOT INDEXED WHERE rowid <
        coalesce((SELECT rowid FROM calls WHERE received >= ? ORDER BY rowid LIMIT 1), {_NO_END}) GROUP BY 1, 2"""
    counts: Counter[tuple[str, str]] = Counter()
    for scope, run, count in (*db.execute(records, (format_time(before),)), *db.execute(calls, (before,))):
        counts[scope, run] += count
    return counts


def unended_since(db: sqlite3.Connection, scope: str, run: str, before: int) -> Span | None:
    """The part before that time of a run that has not ended."""
    row = db.execute(f"SELECT started, ended FROM runs WHERE {_OF_RUN}", (scope, run)).fetchone()
    started, ended = row or (None, None)
    first = parse_time(started) if started else 0
    return Span(scope, run, first, before - 1) if ended is None and first < before else None


def trim_run(db: sqlite3.Connection, scope: str, run: str, before: int) -> bool:
    """Drops some of the records and calls that an unended run has from before then. False if there were none left."""
    if (span := unended_since(db, scope, run, before)) is None:
        return False
    db.execute("INSERT OR REPLACE INTO trimmed VALUES (?, ?, ?)", (scope, run, format_time(before)))
    calls = db.execute(
        f"DELETE FROM calls WHERE rowid IN (SELECT rowid FROM calls WHERE {_OF_RUN} AND received BETWEEN ?3 AND ?4"
        f" LIMIT {_DELETED_AT_ONCE})",
        span,
    )
    records = db.execute(
        f"DELETE FROM records WHERE id IN (SELECT id FROM records INDEXED BY records_of_run WHERE {_OF_RUN}"
        f" AND seq IS NOT NULL AND time BETWEEN ?3 AND ?4 AND NOT {_KEPT_WHILE_LIVE} LIMIT {_DELETED_AT_ONCE})",
        (scope, run, format_time(span.first), format_time(span.last)),
    )
    return calls.rowcount + records.rowcount > 0


def expire_remnant(db: sqlite3.Connection, scope: str, run: str, before: int) -> bool:
    """Drops a forgotten run that has been silent since then, where the view began too late to have its first record."""
    known = f"""SELECT 1 FROM state WHERE {_OF_RUN} UNION ALL
                SELECT 1 FROM records INDEXED BY records_of_run WHERE {_OF_RUN} AND seq IS NOT NULL AND time >= ?3"""
    if db.execute(known, (scope, run, format_time(before))).fetchone():
        return False
    db.execute(f"DELETE FROM records WHERE {_OF_RUN} AND seq IS NOT NULL", (scope, run))
    db.execute(f"DELETE FROM calls WHERE {_OF_RUN} AND received < ?3", (scope, run, before))
    for table in ("runs", "effects", "trimmed"):
        db.execute(f"DELETE FROM {table} WHERE {_OF_RUN}", (scope, run))
    return True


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
    db.execute("DELETE FROM rejected WHERE id < ?", (end,))
    return Span("", "", parse_time(first), parse_time(last))


def expire_notes(db: sqlite3.Connection, before: int) -> None:
    """Drops old deliveries, mended edits, and decisions, which only the reviewers' hourly limit counts."""
    first_kept = f"coalesce((SELECT id FROM deliveries WHERE time >= ? ORDER BY id LIMIT 1), {_NO_END})"
    db.execute(f"DELETE FROM deliveries WHERE id < {first_kept}", (format_time(before),))
    db.execute("DELETE FROM decisions WHERE time < ?", (format_time(max(0, before - DAY)),))
    db.execute("DELETE FROM refused_edits WHERE NOT standing AND time < ?", (format_time(before),))


def _expire_life(db: sqlite3.Connection, cutoff: str, first: int, scope: str, run: str, started: str) -> Span | None:
    records = f"records INDEXED BY records_of_run WHERE {_OF_RUN}"
    (following,) = db.execute(f"SELECT min(id) FROM {records} AND seq = 1 AND id > ?3", (scope, run, first)).fetchone()
    if following is None and db.execute(f"SELECT 1 FROM state WHERE {_OF_RUN}", (scope, run)).fetchone():
        return None
    of_life = f"{records} AND seq IS NOT NULL AND id >= ?3 AND id < ?4"
    life = (scope, run, first, following or _NO_END)
    (last,) = db.execute(f"SELECT time FROM {of_life} ORDER BY seq DESC LIMIT 1", life).fetchone()
    if last >= cutoff:
        return None
    db.execute(f"DELETE FROM {of_life}", life)
    if db.execute(f"DELETE FROM runs WHERE {_OF_RUN} AND first_record = ?3", (scope, run, first)).rowcount:
        db.execute(f"DELETE FROM effects WHERE {_OF_RUN}", (scope, run))
    span = Span(scope, run, parse_time(started), parse_time(last))
    db.execute(f"DELETE FROM calls WHERE {_OF_RUN} AND received BETWEEN ?3 AND ?4", span)
    db.execute(f"DELETE FROM trimmed WHERE {_OF_RUN} AND kept_since <= ?3", (scope, run, last))
    return span
