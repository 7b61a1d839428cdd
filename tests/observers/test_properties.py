"""The engine's seeded logs again, with states that observers report and policies with holdouts."""

import json
from random import Random

import pytest
from msgspec.structs import replace

from keystate.engine import Partition
from keystate.messages.log import RulesEntry, Tick
from tests.support.random_scopes import random_log
from tests.support.restoring import Store
from tests.support.transcripts import apply


def with_observers(entry, dice):
    if not isinstance(entry, RulesEntry):
        return entry
    scope = json.loads(entry.text)
    for state in scope["states"].values():
        if "derive" not in state and dice.random() < 0.7:
            work = dice.choice(({"handoff": "on"}, {"step": "*"}))
            state["observes"] = work | {"within": dice.choice(("5s", "20s", "1m"))}
    for policy in scope["policies"]:
        policy["holdout"] = dice.choice((0, 0, 0.5))
    return replace(entry, text=json.dumps(scope))


def judged(log):
    partition = Partition()
    return [record for entry in log for record in apply(partition, entry)]


@pytest.mark.parametrize("seed", range(6))
def test_restores_and_ticks_change_nothing_and_every_alert_is_cleared(seed):
    dice, store, restored = Random(seed), Store(), []
    log = [with_observers(entry, dice) for entry in random_log(seed)]
    for entry in log:
        partition = store.open()
        restored += partition.apply(entry)
        store.save(partition)
    records = judged(log)
    assert restored == records
    assert judged([step for entry in log for step in (entry, Tick(received=entry.received))]) == records
    commands = [(record, getattr(record, "command", None)) for record in records]
    assert "quarantined" not in [command for _, command in commands]
    still_open = {}
    for record in (record for record, command in commands if command == "observer_late"):
        if hasattr(record, "actions"):
            assert [still_open.pop(action) for action in record.actions]
        else:
            still_open[record.id] = record.run
    latest = {record.run: record.status for record in records if hasattr(record, "verified")}
    assert "ended" not in [latest[run] for run in still_open.values()]
