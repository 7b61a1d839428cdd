"""Incidents: the runs of a scope that wait for a person for the same cause."""

import sqlite3
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, json

from keystate.history.lists import Scopes, Where
from keystate.history.rows import Incident, IncidentDetail, IncidentPage, IncidentRun
from keystate.messages.causes import failing_tool, group_of, opens_incident
from keystate.messages.records import ActionRecord

# A run stays with its first takeover, so that an escalation does not open another incident. A pause ends a claim.
_JOIN = """
    UPDATE runs SET paused_seq = ?3, claimed_by = iif(status = 'paused' AND NOT ?6, claimed_by, NULL),
        (incident, cause) = (
            SELECT iif(stays, incident, ?4), iif(stays, cause, ?5)
            FROM (SELECT waiting_since IS NOT NULL AND NOT ?6 AND json_extract(cause, '$.policy') IS NOT NULL AS stays))
    WHERE scope = ?1 AND run = ?2 AND ended IS NULL"""
_CLEARED = "(causes = '[]' AND status = 'paused' AND json_extract(cause, '$.causes') IS NOT NULL)"
# With one `min`, SQLite takes the plain columns from the row that has it: the run that has waited longest.
_INCIDENT = f"""
    incident AS id, scope, cause, status, run AS first_run, reason, min(waiting_since) AS since, count(*) AS runs,
    count(claimed_by) AS claimed, json_group_array(DISTINCT claimed_by) AS claimed_by, sum({_CLEARED}) AS cleared"""
_WORST_FIRST = "claimed = runs, cleared = runs, runs DESC, since, id"
_WAITING = "waiting_since IS NOT NULL AND incident IS NOT NULL"
_RUN = f"run, waiting_since, paused_seq, claimed_by, {_CLEARED}, reason"
_MOST_NAMED = 10


class _Cause(Struct, omit_defaults=True):
    policy: str | None = None
    causes: tuple[str, ...] = ()
    tool: str | None = None
    edge: str | None = None
    owner: str | None = None
    runbook: str | None = None


def note_action(db: sqlite3.Connection, action: ActionRecord) -> None:
    """It must come before the run's `paused` record is noted, as it does in the run."""
    if opens_incident(action):
        edge = action.refusal.edge if action.refusal else None
        cause = _Cause(action.policy, _blamed(action), failing_tool(action), edge, action.owner, action.runbook)
        row = action.scope, action.run, action.seq, group_of(action), json.encode(cause).decode(), not action.pauses
        db.execute(_JOIN, row)


def _blamed(action: ActionRecord) -> tuple[str, ...]:
    """A state that merely happened to be unhealthy is no cause: its recovery says nothing about, say, overspending."""
    states = action.snapshot.states if action.snapshot and action.policy else {}
    unhealthy = (name for name, state in states.items() if state.status not in ("healthy", "pending", "skipped"))
    return action.causes if any(name in action.reason for name in unhealthy) else ()


def index_old_runs(db: sqlite3.Connection) -> None:
    """Finds the incident of each run that was waiting before the view had incidents."""
    actions = """SELECT body FROM records INDEXED BY actions_of_run
                 WHERE kind = 'action' AND scope = ? AND run = ? AND time >= ? ORDER BY seq"""
    for waiting in db.execute("SELECT scope, run, waiting_since FROM runs WHERE waiting_since IS NOT NULL").fetchall():
        for (body,) in db.execute(actions, waiting).fetchall():
            note_action(db, json.decode(body, type=ActionRecord))
    # Retention may have dropped the action of a run that has been paused for very long.
    db.execute("""UPDATE runs SET incident = lower(hex(randomblob(8))), cause = '{}', paused_seq = NULL
                  WHERE waiting_since IS NOT NULL AND incident IS NULL""")


def incidents(db: sqlite3.Connection, scopes: Scopes, run: str | None, limit: int, offset: int) -> IncidentPage:
    where = Where().add(_WAITING).among("+scope", scopes)
    if run is not None:
        where.add(f"incident IN (SELECT incident FROM runs INDEXED BY runs_waiting WHERE {_WAITING} AND run = ?)", run)
    rows, total = where.page(db, _INCIDENT, "runs INDEXED BY runs_waiting", _WORST_FIRST, limit, offset, "incident")
    return IncidentPage(incidents=[Incident(**_described(row)) for row in rows], total=total)


def incident(db: sqlite3.Connection, name: str, scopes: Scopes, limit: int, offset: int) -> IncidentDetail | None:
    where = Where().add(_WAITING).add("incident = ?", name).among("+scope", scopes)
    rows, _ = where.page(db, _INCIDENT, "runs", "id", 2, 0, "incident")
    return IncidentDetail(**_described(rows[0]), members=members(db, name, None, limit, offset)) if rows else None


def members(
    db: sqlite3.Connection, name: str, among: Sequence[str] | None = None, limit: int = -1, offset: int = 0
) -> list[IncidentRun]:
    """Those that have waited longest come first."""
    rows = db.execute(
        f"""SELECT {_RUN} FROM runs WHERE incident = ?1 AND waiting_since IS NOT NULL
            AND (?2 IS NULL OR run IN (SELECT value FROM json_each(?2)))
            ORDER BY waiting_since, run LIMIT ?3 OFFSET ?4""",
        (name, None if among is None else json.encode(among).decode(), limit, offset),
    )
    return [
        IncidentRun(run=run, since=since, seq=seq, claimed_by=claimed_by, cleared=bool(cleared), reason=reason)
        for run, since, seq, claimed_by, cleared, reason in rows
    ]


def scope_of(db: sqlite3.Connection, name: str) -> str | None:
    """Also of an incident that is over, for as long as one of its runs is kept."""
    row = db.execute("SELECT scope FROM runs WHERE incident = ? LIMIT 1", (name,)).fetchone()
    return row[0] if row else None


def _described(row: dict[str, Any]) -> dict[str, Any]:
    cause = json.decode(row["cause"], type=_Cause)
    if row["status"] == "quarantined":
        text = "quarantined"
    elif cause.policy is None:
        text = "paused by an operator"
    else:
        text = ", ".join(cause.causes) or cause.tool or (cause.edge and f"refused at {cause.edge}") or cause.policy
    return row | {
        "cause": text,
        "claimed_by": sorted(filter(None, json.decode(row["claimed_by"])))[:_MOST_NAMED],
        **{name: getattr(cause, name) for name in ("policy", "causes", "tool", "owner", "runbook")},
    }
