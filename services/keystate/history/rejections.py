"""Rejected events, grouped by reason. A table holds them in brief, since one record can be half a megabyte."""

import re
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from msgspec import DecodeError, json, structs

from keystate.history import revisions
from keystate.history.lists import Scopes, Where
from keystate.history.rows import RejectedGroup, RejectedGroups
from keystate.messages.records import RejectedRecord

EXCERPT = 400

_NUMBER = re.compile(r"\d[\d.,]*")
_OPINION = re.compile(r'"(recommendation|note)"\s*:')
_WITHHELD = "[withheld: this scope has blind reviews]"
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
            (number, _likeness(r), r.scope, r.run, r.time, r.reason, r.where, len(r.raw), _shown(db, r)[:EXCERPT])
            for number, r in records
        ),
    )


def _shown(db: sqlite3.Connection, record: RejectedRecord) -> str:
    """A rejected plan or decision is usually corrected and sent again, so its opinion would spoil a blind review."""
    opinion = _OPINION.search(record.raw)
    if not opinion or not _reviews_blind(db, record.scope):
        return record.raw
    with suppress(DecodeError, RecursionError):
        return json.encode(_without_opinion(json.decode(record.raw, type=dict[str, Any]))).decode()
    return record.raw[: opinion.end()] + _WITHHELD


def _reviews_blind(db: sqlite3.Connection, scope: str | None) -> bool:
    """An event that is too broken to name its scope may belong to any."""
    names = [scope] if scope else [name for (name,) in db.execute("SELECT DISTINCT scope FROM revisions").fetchall()]
    scopes = filter(None, (revisions.last_rules(db, name) for name in names))
    return any(effect.approval and effect.approval.blind for rules in scopes for effect in rules.effects.values())


def _without_opinion(event: dict[str, Any]) -> dict[str, Any]:
    if isinstance(event.get("data"), dict):  # A CloudEvent has its event there.
        event["data"] = _without_opinion(event["data"])
    hidden = (
        ("recommendation", "note") if "decision" in event or event.get("type") == "approval" else ("recommendation",)
    )
    return event | {name: _WITHHELD for name in hidden if name in event}


def _likeness(record: RejectedRecord) -> str:
    return sha256(json.encode([record.scope, _NUMBER.sub("0", record.reason)])).hexdigest()[:16]


def records(
    db: sqlite3.Connection, wanted: RejectedFilter, limit: int, offset: int
) -> tuple[list[RejectedRecord], int]:
    rows, total = wanted.where().page(db, "id", "rejected", "id DESC", limit, offset)
    body = "SELECT body FROM records WHERE id = ?"
    found = [json.decode(db.execute(body, (row["id"],)).fetchone()[0], type=RejectedRecord) for row in rows]
    return [structs.replace(record, raw=_shown(db, record)) for record in found], total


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
