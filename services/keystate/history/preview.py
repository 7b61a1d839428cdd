"""What an edit would do to the live runs in a view. It runs as a process of its own, so that no gate waits for it."""

import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path
from zlib import crc32

import msgspec
from msgspec import Struct

from keystate import engine
from keystate.history import revisions
from keystate.history.view import connect_to_read, stored_parts
from keystate.messages.times import SECOND
from keystate.rules import RulesError, Scope, compile_scope

LONGEST = 15.0
"""Seconds. After that, the runs that have been examined stand as a sample."""
REFUSED = 3
"""The exit code for rules that do not load. The output is then the reason."""

_TYPES = ("abort", "takeover", "abandon", "downgrade", "retry", "reconcile", "alert")
_SNAPSHOTS = "SELECT run, value FROM state WHERE scope = ? AND part = ?"
_EFFECTS = "SELECT run, part, value FROM state WHERE scope = ? AND part LIKE 'effect/%'"


class Draft(Struct):
    """Rules that are not in force."""

    text: str
    patterns: dict[str, str] = {}
    """The text of each pattern that they use, unless it is built in."""


class Consequence(Struct, kw_only=True):
    type: str
    """An action's type, or `abandon`."""
    runs: int = 0
    at_once: int = 0
    """How many of those runs would get it at the edit. The others get it as a timer falls due."""
    after: float
    """Seconds from the edit to the first, which the next three fields describe."""
    run: str
    policy: str
    """Or the name of a built-in alert."""
    reason: str


class Preview(Struct, kw_only=True):
    scope: str
    in_force: str | None
    """The revision that the draft was compared with; null for a new scope."""
    live: int = 0
    examined: int = 0
    """Fewer than `live` if there was no time for all."""
    consequences: list[Consequence] = []
    """What would happen only because of the edit, or sooner because of it. The gravest comes first."""
    removed_states: list[str] = []
    """Their reports would be rejected."""
    required_states: list[str] = []
    """Those that agents would have to report, and need not today."""


def preview(db: sqlite3.Connection, new: Scope, now: int) -> Preview:
    db.execute("BEGIN")
    old = revisions.last_rules(db, new.name)
    stored = dict(db.execute(_SNAPSHOTS, (new.name, engine.RUN)))
    runs = engine.live_runs(new.name, stored, stored_parts(db, "", ""))
    ledgers: dict[str, dict[str, bytes]] = {}
    for name, part, value in db.execute(_EFFECTS, (new.name,)):
        ledgers.setdefault(name, {})[part] = value
    db.rollback()
    result = Preview(scope=new.name, in_force=old.revision if old else None, live=len(runs))
    if old is None:
        return result
    result.removed_states = [name for name in old.states if name not in new.states and name not in new.former_names]
    required = {new.former_names.get(name, name) for name, state in old.states.items() if not state.optional}
    result.required_states = [name for name, state in new.states.items() if not state.optional and name not in required]
    if old.judging == new.judging:
        result.examined = result.live
        return result
    found: dict[str, Consequence] = {}
    deadline = time.monotonic() + LONGEST
    for name in sorted(runs, key=lambda name: crc32(name.encode())):
        if time.monotonic() > deadline:
            break
        result.examined += 1
        foreseen = sorted(engine.foresee(old, new, name, runs[name], ledgers.get(name, {}), now), reverse=True)
        for seen in {seen.type: seen for seen in foreseen}.values():
            own = Consequence(type=seen.type, after=seen.after / SECOND, run=name, policy=seen.name, reason=seen.reason)
            known = found.get(seen.type, own)
            first = found[seen.type] = own if own.after < known.after else known
            first.runs, first.at_once = known.runs + 1, known.at_once + (seen.after <= 0)
    result.consequences = [found[kind] for kind in _TYPES if kind in found]
    return result


def main(database: str, scope: str, now: str) -> int:
    draft = msgspec.json.decode(sys.stdin.buffer.read(), type=Draft)
    try:
        new = compile_scope(draft.text, path=scope, patterns=draft.patterns)
        problem = None if new.name == scope else f"these are the rules of the scope {new.name!r}, not of {scope!r}"
    except RulesError as error:
        problem = f"the rules do not load on the server: {error}"
    if problem:
        sys.stdout.buffer.write(problem.encode(errors="replace"))
        return REFUSED
    with closing(connect_to_read(Path(database))) as db:
        sys.stdout.buffer.write(msgspec.json.encode(preview(db, new, int(now))))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
