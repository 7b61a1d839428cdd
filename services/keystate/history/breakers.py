"""The view's questions about circuit breakers."""

import sqlite3

from keystate import engine
from keystate.breakers import BreakerReport, Circuit, report
from keystate.history.lists import Scopes
from keystate.history.revisions import last_rules
from keystate.messages.log import BreakerCommand

_LIVE_SCOPES = """SELECT scope FROM revisions WHERE id IN (SELECT max(id) FROM revisions GROUP BY scope)
                  AND text IS NOT NULL ORDER BY scope"""


def breakers(db: sqlite3.Connection, among: Scopes, now: int) -> list[BreakerReport]:
    found: list[BreakerReport] = []
    for (scope,) in db.execute(_LIVE_SCOPES).fetchall():
        if (among is None or scope in among) and (rules := last_rules(db, scope)) and rules.breakers:
            circuits = _circuits(db, scope)
            found += [report(scope, spec, circuits.get(name), now) for name, spec in rules.breakers.items()]
    return sorted(found, key=lambda each: each.status == "closed")


def breaker_after(db: sqlite3.Connection, command: BreakerCommand, now: int) -> BreakerReport | None:
    """None until the engine has carried out the command."""
    circuit, rules = _circuits(db, command.scope).get(command.name), last_rules(db, command.scope)
    if circuit is None or command.id not in circuit.commands or rules is None or command.name not in rules.breakers:
        return None
    return report(command.scope, rules.breakers[command.name], circuit, now)


def _circuits(db: sqlite3.Connection, scope: str) -> dict[str, Circuit]:
    query = "SELECT value FROM state WHERE scope = ? AND run = '' AND part = ?"
    row = db.execute(query, (scope, engine.CIRCUITS)).fetchone()
    return engine.read_circuits(row[0]) if row else {}
