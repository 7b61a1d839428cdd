"""The runs below a run: its children, and theirs."""

import sqlite3
from collections import deque

from msgspec import json

from keystate.history.lists import Scopes
from keystate.messages.standing import ChildStanding, RunStanding

MOST_SHOWN = 200

# A child that ended before this run started belongs to an earlier run of the same id.
_CHILDREN = """
    SELECT scope, run, status, waiting, attempt, outcome, verified, risk FROM runs
    WHERE parent_scope = ?1 AND parent_run = ?2 AND (?3 IS NULL OR scope IN (SELECT value FROM json_each(?3)))
    AND (ended IS NULL OR ended >= coalesce((
        SELECT time FROM records WHERE id = (SELECT first_record FROM runs WHERE scope = ?1 AND run = ?2)), ''))
    ORDER BY ended IS NOT NULL, id LIMIT ?4"""


def add_children(db: sqlite3.Connection, root: RunStanding, scopes: Scopes) -> None:
    """Level by level, so that a limit cuts the deepest. Runs outside `scopes` are left out, with all below them."""
    among = None if scopes is None else json.encode(list(scopes)).decode()
    parents: deque[RunStanding | ChildStanding] = deque([root])
    seen = {(root.scope, root.run)}
    while parents:
        parent = parents.popleft()
        rows = db.execute(_CHILDREN, (parent.scope, parent.run, among, MOST_SHOWN + 1)).fetchall()
        for scope, run, status, waiting, attempt, outcome, verified, risk in rows:
            if len(seen) > MOST_SHOWN:
                root.more_children = True
                return
            if (scope, run) not in seen:  # A cycle shows for the moment that the engine takes to break it.
                seen.add((scope, run))
                child = ChildStanding(
                    scope=scope,
                    run=run,
                    status=status,
                    waiting=bool(waiting),
                    attempt=attempt,
                    outcome=outcome,
                    verified=None if verified is None else bool(verified),
                    risk=risk,
                )
                parent.children.append(child)
                parents.append(child)
