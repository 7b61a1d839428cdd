"""Breakers laid over random scopes and logs."""

import json

import pytest
from msgspec.structs import replace

from keystate.engine import Partition
from keystate.messages.log import RulesEntry
from tests.support.random_scopes import random_log
from tests.support.restoring import Store

OPENS = {"opens": {"min_calls": 2, "window": "2m"}, "cool_down": "20s"}
BREAKERS = {"tool": {"step": "tool", **OPENS}, "x": {"agent": "x", **OPENS}, "on": {"edge": "on", **OPENS}}
POLICIES = [
    {"id": "again", "when": "step.failed", "action": {"type": "retry"}, "attempts": 2, "wait": "5s"},
    {"id": "note", "when": "breakers.tool.open", "action": {"type": "alert"}},
]


def with_breakers(entry):
    if not isinstance(entry, RulesEntry):
        return entry
    scope = json.loads(entry.text)
    return replace(entry, text=json.dumps(scope | {"breakers": BREAKERS, "policies": scope["policies"] + POLICIES}))


@pytest.mark.parametrize("seed", range(8))
def test_a_restart_after_every_entry_changes_nothing_and_pages_alternate_with_resolves(seed):
    log, store, restarted = list(map(with_breakers, random_log(seed))), Store(), []
    for entry in log:
        partition = store.open()
        restarted += partition.apply(entry)
        store.save(partition)
    partition = Partition()
    assert restarted == [record for entry in log for record in partition.apply(entry)]
    assert "quarantined" not in {getattr(record, "command", None) for record in restarted}
    assert [record.time for record in restarted] == sorted(record.time for record in restarted)
    told = [record for record in restarted if getattr(record, "command", None) == "breaker_open"]
    pages = [record.id for record in told if hasattr(record, "id")]
    assert len(set(pages)) == len(pages) > 0
    assert sorted(pages) == sorted(action for record in told for action in getattr(record, "actions", ()))
