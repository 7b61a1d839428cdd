"""Rejected events, grouped by reason. A table holds them in brief, since one record can be half a megabyte."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256

from msgspec import Raw, json

from keystate.history.lists import Scopes, Where
from keystate.history.rows import RejectedGroup, RejectedGroups
from keystate.messages.records import RejectedRecord

EXCERPT = 400

_NUMBER = re.compile(r"\d[\d.,]*")
_TEXT = "reason || ' ' || coalesce(run, '') || ' ' || coalesce(source, '') || ' ' || excerpt"
_GROUP = "likeness, max(id) AS latest, min(time) AS since, count(*) AS count, count(DISTINCT run) AS runs"


@dataclass(frozen=True, slots=True, kw_only=True)
class RejectedFilter:
    scopes: Scopes = None
    run: str | None = None
    search: str | None = None
    group: str | None = None

    def where(self) -> Where:
        where = Where().among("scope", self.scopes).add("run = ?", self.run).add("likeness = ?", self.group)
        return where.search(_TEXT, self.search)


def index_latest(db: sqlite3.Connection, records: Sequence[RejectedRecord]) -> None:
    """Takes the rejections that have just been added to `records`."""
    ids = db.execute("SELECT id FROM records WHERE kind = 'rejected' ORDER BY id DESC LIMIT ?", (len(records),))
    _index(db, zip((number for (number,) in ids.fetchall()), reversed(records), strict=True))


def index_old_records(db: sqlite3.Connection) -> None:
    stored = db.execute("SELECT id, body FROM records WHERE kind = 'rejected'")
    _index(db, ((number, json.decode(body, type=RejectedRecord)) for number, body in stored))


def _index(db: sqlite3.Connection, records: Iterable[tuple[int, RejectedRecord]]) -> None:
    db.executemany(
        "INSERT INTO rejected VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (number, _likeness(r), r.scope, r.run, r.time, r.reason, r.where, len(r.raw), r.raw[:EXCERPT])
            for number, r in records
        ),
    )


def _likeness(record: RejectedRecord) -> str:
    return sha256(json.encode([record.scope, _NUMBER.sub("0", record.reason)])).hexdigest()[:16]


def records(db: sqlite3.Connection, wanted: RejectedFilter, limit: int, offset: int) -> tuple[list[Raw], int]:
    rows, total = wanted.where().page(db, "id", "rejected", "id DESC", limit, offset)
    body = "SELECT body FROM records WHERE id = ?"
    return [Raw(db.execute(body, (row["id"],)).fetchone()[0]) for row in rows], total


def groups(db: sqlite3.Connection, wanted: RejectedFilter, limit: int, offset: int) -> RejectedGroups:
    rows, total = wanted.where().page(db, _GROUP, "rejected", "latest DESC", limit, offset, "likeness")
    found = []
    for row in rows:
        latest = "SELECT scope, run, time, reason, source, size, excerpt FROM rejected WHERE id = ?"
        values = db.execute(latest, (row.pop("latest"),)).fetchone()
        fields = dict(zip(("scope", "run", "time", "reason", "where", "size", "excerpt"), values, strict=True))
        found.append(RejectedGroup(id=row.pop("likeness"), **row, **fields))
    return RejectedGroups(groups=found, total=total)


def count_unscoped(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM rejected WHERE scope IS NULL").fetchone()[0])
