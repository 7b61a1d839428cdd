"""The view's questions about rules."""

import sqlite3
from functools import lru_cache

from msgspec import json, structs

from keystate import engine
from keystate.history.lists import Scopes
from keystate.history.rows import RefusedEdit, Revision, ScopeDetail, ScopePage, ScopeRow
from keystate.rules import RulesError, compile_scope
from keystate.rules.model import Scope

_LAST_RULES = "FROM revisions WHERE scope = ? AND text IS NOT NULL ORDER BY id DESC LIMIT 1"
_SCOPE_PART = "SELECT value FROM state WHERE scope = ? AND run = '' AND part = ?"
_HISTORY_SHOWN = 50


def last_rules(db: sqlite3.Connection, scope: str) -> Scope | None:
    """The rules in force, or those that a deleted scope had last. None too if they do not load in this process."""
    row = db.execute(f"SELECT text, patterns {_LAST_RULES}", (scope,)).fetchone()
    return _compile(*row) if row else None


def scopes(db: sqlite3.Connection, among: Scopes) -> ScopePage:
    names = [name for (name,) in db.execute("SELECT DISTINCT scope FROM revisions ORDER BY scope")]
    rows = [row for name in names if (among is None or name in among) and (row := _row(db, name))]
    refused = [edit for edit in _refused(db, "standing") if among is None or edit.scope in among]
    return ScopePage(scopes=rows, refused=refused)


def scope_detail(db: sqlite3.Connection, scope: str) -> ScopeDetail | None:
    row = _row(db, scope)
    if row is None:
        return None
    text, patterns = db.execute(f"SELECT text, patterns {_LAST_RULES}", (scope,)).fetchone()
    history = db.execute(
        "SELECT time, revision, text, patterns FROM revisions WHERE scope = ? ORDER BY id DESC LIMIT ?",
        (scope, _HISTORY_SHOWN),
    )
    return ScopeDetail(
        **structs.asdict(row),
        text=text,
        patterns=json.decode(patterns),
        history=[
            Revision(time=time, revision=revision, text=text, patterns=json.decode(used))
            for time, revision, text, used in history
        ],
        refused=_refused(db, "scope = ?", scope),
    )


def _row(db: sqlite3.Connection, scope: str) -> ScopeRow | None:
    last = db.execute(f"SELECT id, time, revision {_LAST_RULES}", (scope,)).fetchone()
    if last is None:
        return None
    rules = last_rules(db, scope)
    spans = db.execute(_SCOPE_PART, (scope, engine.SPANS)).fetchone()
    tally = db.execute(_SCOPE_PART, (scope, engine.FALSE_ALARMS)).fetchone()
    return ScopeRow(
        scope=scope,
        revision=last[2],
        since=last[1],
        deleted=db.execute("SELECT max(id) FROM revisions WHERE scope = ?", (scope,)).fetchone()[0] != last[0],
        description=rules.description if rules else None,
        owner=rules.owner if rules else None,
        runbook=rules.runbook if rules else None,
        dry_run=bool(rules and rules.dry_run),
        spans=engine.read_span_counts(spans[0]) if spans else [],
        false_alarms=engine.describe_false_alarms(rules, tally and tally[0]) if rules else None,
    )


def _refused(db: sqlite3.Connection, condition: str, *values: str) -> list[RefusedEdit]:
    rows = db.execute(
        f"SELECT source, scope, time, errors, standing FROM refused_edits WHERE {condition} ORDER BY id DESC LIMIT ?",
        (*values, _HISTORY_SHOWN),
    )
    return [
        RefusedEdit(source=source, scope=scope, time=time, errors=json.decode(errors), standing=bool(standing))
        for source, scope, time, errors, standing in rows
    ]


@lru_cache(maxsize=1024)
def _compile(text: str, patterns: str) -> Scope | None:
    try:
        return compile_scope(text, patterns=json.decode(patterns))
    except RulesError:
        return None
