"""The effects of a scope's policies, from the runs that the view still has."""

import sqlite3

from msgspec import Struct, json

from keystate.history import revisions
from keystate.holdouts import PolicyEffect, Trial, effects
from keystate.messages.times import SECOND, parse_time

MOST_ACTIONS = 50_000
"""Only the latest so many actions of policies with a holdout are read."""

_ACTIONS = f"""
    SELECT runs.run, started, ended, outcome, verdicts,
        json_extract(CAST(action.body AS TEXT), '$.policy', '$.holdout', '$.dry_run'),
        (SELECT json_extract(CAST(body AS TEXT), '$.summary.cost') FROM records INDEXED BY records_of_run
         WHERE scope = ?1 AND run = runs.run AND seq = end_seq AND id >= first_record ORDER BY id LIMIT 1)
    FROM (SELECT id, run, body FROM records INDEXED BY actions_of_run
          WHERE kind = 'action' AND scope = ?1 AND instr(body, CAST('"holdout":' AS BLOB))
          ORDER BY id DESC LIMIT {MOST_ACTIONS}) AS action
    JOIN runs ON runs.scope = ?1 AND runs.run = action.run AND action.id >= first_record AND started IS NOT NULL
    ORDER BY action.id"""


class Holdouts(Struct, kw_only=True):
    holdouts: list[PolicyEffect]


def holdouts(db: sqlite3.Connection, scope: str) -> Holdouts | None:
    if (rules := revisions.last_rules(db, scope)) is None:
        return None
    trials: dict[str, Trial] = {}
    for run, started, ended, outcome, verdicts, action, cost in db.execute(_ACTIONS, (scope,)):
        policy, share, dry_run = json.decode(action)
        if share is None:
            continue  # The word was among its parameters.
        if run not in trials:
            duration = (parse_time(ended or started) - parse_time(started)) / SECOND
            trials[run] = Trial(parse_time(started), {}, outcome, json.decode(verdicts), cost or 0.0, duration)
        trials[run].policies.setdefault(policy, (share, bool(dry_run)))
    return Holdouts(holdouts=effects(rules, list(trials.values())))
