"""The view's questions across runs."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import json

from keystate.history.rows import Counts, EffectPage, EffectRow, Need, NeedPage, RunPage, RunRow
from keystate.history.schema import UNSETTLED
from keystate.messages.events import RunRef
from keystate.messages.spend import SPEND

Scopes = Collection[str] | None
"""The scopes to look in; None for all."""

RunOrder = Literal["risk", "recent"]
EndedAs = Literal["unverified", "unsuccessful"]
NeedKind = Literal["paused", "quarantined", "approval", "effect"]

_QUOTES = "\"'“”"
_ORDERS = {"risk": "calm, id DESC", "recent": "id DESC"}
# A run's spend is in no column: it comes from its state or its summary.
_RUN_COLUMNS = ", ".join(
    [*(name for name in RunRow.__struct_fields__ if name not in (*SPEND, "parent")), "parent_scope", "parent_run"]
)
_LABEL_VALUE = "iif(type IN ('true', 'false'), type, CAST(value AS TEXT))"
_HAS_LABEL = f"EXISTS (SELECT 1 FROM json_each(labels) WHERE key = ? AND {_LABEL_VALUE} = ?)"
_SEARCHED = f"""run
    || iif(labels = '{{}}', '', (
        SELECT group_concat(' ' || key || '=' || coalesce({_LABEL_VALUE}, 'null'), '') FROM json_each(labels)))
    || iif(causes = '[]', '', (SELECT group_concat(' ' || value, '') FROM json_each(causes)))"""
_ENDED_AS = {"unverified": "NOT verified", "unsuccessful": "outcome != 'success'"}
_HOP_FAILED = """EXISTS (
    SELECT 1 FROM records r INDEXED BY records_of_run, json_each(CAST(r.body AS TEXT), '$.summary.hops') hop
    WHERE r.scope = runs.scope AND r.run = runs.run AND r.seq = end_seq AND r.id >= first_record
    AND hop.key = ? AND json_extract(hop.value, '$.failed'))"""
# A `sent` effect is unsettled too, but only waits for its receipt: nobody has to look yet.
_NEEDS = """
    SELECT status AS kind, scope, run, waiting_since AS since, reason, causes, claimed_by,
           NULL AS effect, NULL AS name, status
    FROM runs WHERE waiting_since IS NOT NULL
    UNION ALL
    SELECT iif(e.status = 'planned', 'approval', 'effect'), scope, run, since, e.reason, coalesce(causes, '[]'), NULL,
           effect, name, e.status
    FROM effects e LEFT JOIN runs USING (scope, run)
    WHERE e.status IN ('planned', 'unknown', 'reconciling', 'human_review')"""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFilter:
    scopes: Scopes = None
    status: str | None = None
    """A run's status, `open` for all that have not ended, or `waiting`."""
    outcome: str | None = None
    risk: str | None = None
    labels: Sequence[tuple[str, str]] = ()
    search: str | None = None
    """Words, each of which is part of the run's id, its labels as `name=value`, or its causes."""
    ended_as: EndedAs | None = None
    ended_since: str | None = None
    failed_hop: str | None = None


@dataclass(slots=True)
class Where:
    terms: list[str] = field(default_factory=lambda: ["1"])
    values: list[Any] = field(default_factory=list)

    def add(self, term: str, *values: Any) -> "Where":
        """Leaves the term out if it has no value to look for."""
        if None not in values:
            self.terms.append(term)
            self.values += values
        return self

    def among(self, column: str, choices: Collection[str] | None) -> "Where":
        return self if choices is None else self.add(f"{column} IN ({','.join('?' * len(choices))})", *choices)

    def search(self, text: str, words: str | None) -> "Where":
        """Each word must be in the text, in any case."""
        for word in dict.fromkeys((words or "").split()):
            self.add(f"lower({text}) GLOB ?", f"*{''.join(map(_any_case, word.strip(_QUOTES) or word))}*")
        return self

    def page(
        self, db: sqlite3.Connection, columns: str, source: str, order: str, limit: int, offset: int, group: str = ""
    ) -> tuple[list[dict[str, Any]], int]:
        matching = f"FROM {source} WHERE {' AND '.join(self.terms)}"
        counted = f"DISTINCT {group}" if group else "*"
        found = db.execute(
            f"SELECT {columns} {matching} {group and f'GROUP BY {group}'} ORDER BY {order} LIMIT ? OFFSET ?",
            (*self.values, limit, offset),
        )
        names = [column[0] for column in found.description]
        rows = [dict(zip(names, row, strict=True)) for row in found]
        if len(rows) < limit and (rows or not offset):
            return rows, offset + len(rows)
        return rows, db.execute(f"SELECT count({counted}) {matching}", self.values).fetchone()[0]


def _any_case(sign: str) -> str:
    """As a GLOB pattern. SQLite's own `lower` and LIKE know only the letters of ASCII."""
    if sign.isascii():
        return f"[{sign}]" if sign in "*?[" else sign.lower()
    forms = {form for form in (sign, sign.lower(), sign.upper(), sign.upper().lower()) if len(form) == 1}
    return f"[{''.join(sorted(forms))}]"


def runs(db: sqlite3.Connection, wanted: RunFilter, order: RunOrder, limit: int, offset: int) -> RunPage:
    # The plus keeps SQLite off the index by name, which would visit a scope's rows in random order.
    where = Where().among("+scope", wanted.scopes).add("outcome = ?", wanted.outcome).add("risk = ?", wanted.risk)
    if wanted.status is not None:
        where.add("calm >= 100" if wanted.status == "ended" else "calm < 100")
    if wanted.status == "waiting":
        where.add("waiting")
    elif wanted.status != "open":
        where.add("status = ?", wanted.status)
    for name, value in wanted.labels:
        where.add(_HAS_LABEL, name, value)
    if wanted.ended_as:
        where.add(_ENDED_AS[wanted.ended_as])
    where.add("ended >= ?", wanted.ended_since).add(_HOP_FAILED, wanted.failed_hop).search(_SEARCHED, wanted.search)
    # These have to look into every row, which is several times quicker in the table's own order.
    scans = wanted.search or wanted.labels or wanted.outcome or wanted.risk or wanted.ended_as or wanted.failed_hop
    source = "runs NOT INDEXED" if scans else "runs"
    rows, total = where.page(db, _RUN_COLUMNS, source, _ORDERS[order], limit, offset)
    for row in rows:
        row["causes"], row["labels"] = json.decode(row["causes"]), json.decode(row["labels"])
        row["verified"] = None if row["verified"] is None else bool(row["verified"])
        scope, run = row.pop("parent_scope"), row.pop("parent_run")
        row["waiting"], row["parent"] = bool(row["waiting"]), run and RunRef(scope=scope, run=run)
    return RunPage(runs=[RunRow(**row) for row in rows], total=total)


def effects(
    db: sqlite3.Connection,
    scopes: Scopes,
    run: str | None,
    statuses: Collection[str] | None,
    limit: int,
    offset: int,
    name: str | None = None,
    key: str | None = None,
) -> EffectPage:
    where = Where().among("scope", scopes).add("run = ?", run).among("status", statuses)
    where.add("name = ?", name).add("key = ?", key)
    rows, total = where.page(db, "*", "effects", "since, rowid", limit, offset)
    return EffectPage(effects=[*map(_effect_row, rows)], total=total)


def same_key(db: sqlite3.Connection, scope: str, run: str, effect: str, name: str, key: str, limit: int) -> EffectPage:
    """Among many runs that were refused the key, the one that holds it must not be lost from sight."""
    where = Where().add("key = ?", key).add("scope = ?", scope).add("name = ?", name)
    where.add("NOT (run = ? AND effect = ?)", run, effect)
    order = f"status IN {('confirmed', *UNSETTLED)} DESC, since DESC, rowid DESC"
    rows, total = where.page(db, "*", "effects", order, limit, 0)
    return EffectPage(effects=sorted(map(_effect_row, reversed(rows)), key=lambda row: row.since), total=total)


def _effect_row(row: dict[str, Any]) -> EffectRow:
    return EffectRow(**row | {"intent": json.decode(row["intent"] or "null")})


def needs(db: sqlite3.Connection, scopes: Scopes, kind: NeedKind | None, limit: int, offset: int) -> NeedPage:
    where = Where().among("+scope", scopes).add("kind = ?", kind)
    rows, total = where.page(db, "*", f"({_NEEDS})", "since, scope, run, effect", limit, offset)
    return NeedPage(needs=[Need(**row | {"causes": json.decode(row["causes"])}) for row in rows], total=total)


def counts(db: sqlite3.Connection) -> dict[str, Counts]:
    found: defaultdict[str, Counts] = defaultdict(Counts)
    live = """SELECT scope, count(*), sum(status = 'paused'), sum(calm >= 10 AND calm < 20), sum(calm < 10)
              FROM runs WHERE calm < 100 GROUP BY +scope"""
    for scope, count, paused, elevated, critical in db.execute(live):
        found[scope] = Counts(live=count, paused=paused, elevated=elevated, critical=critical)
    for scope, count in db.execute("SELECT scope, count(*) FROM runs GROUP BY scope"):
        found[scope].ended = count - found[scope].live
    waiting = f"""SELECT scope, sum(status = 'planned'), sum(status != 'planned')
                  FROM effects WHERE status IN {("planned", *UNSETTLED)} GROUP BY +scope"""
    for scope, approvals, unsettled in db.execute(waiting):
        found[scope].approvals, found[scope].unsettled = approvals, unsettled
    return dict(found)
