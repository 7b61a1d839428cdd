from collections import defaultdict
from unittest.mock import patch

import pytest
from msgspec.structs import replace

from keystate.engine import Partition, partition
from keystate.messages.log import Gap, RulesEntry, Tick
from keystate.messages.records import kind_of
from tests.support.random_scopes import random_log
from tests.support.restoring import Store
from tests.support.transcripts import ZERO, event, rules

RULES = """
description: {description}
states: {{x: {{description: {description}, criteria: {{healthy: value > {least}}}, ttl: 1m}}}}
policies: [{{id: p, runbook: {description}, when: x.unhealthy, action: {{type: takeover}}}}]
prices: {{{description}: {{input: 1, output: 1}}}}
edges: {{{description}: {{}}}}
"""


def edit(at, least=0, description="first"):
    return replace(rules(RULES.format(least=least, description=description), ZERO + at), paced=True)


def with_runs(count):
    store = Store()
    live = store.open()
    for entry in (edit(0), *(event(ZERO, {"run": f"r{n:03}", "state": "x", "value": 1}) for n in range(count))):
        live.apply(entry)
    store.save(live)
    return store, live


def paused(records):
    return [record.run for record in records if kind_of(record) == "run" and record.status == "paused"]


def test_an_edit_that_judges_nothing_touches_no_run():
    _, live = with_runs(100)
    assert not live.apply(edit(1000, description="second"))
    assert not live.editing
    assert {key.run for key, _ in live.take_changes()} == {""}
    [gate] = live.apply(event(ZERO + 2000, {"run": "r099", "type": "handoff", "edge": "second"}))
    assert gate.allowed


def test_runs_take_a_paced_edit_a_few_at_a_time_and_before_their_own_event():
    store, live = with_runs(100)
    first = paused(live.apply(edit(1000, least=5)))
    assert 0 < len(first) < 50
    store.save(live)
    live = store.open()
    assert (live.editing, live.live_runs) == (True, 100)
    own = paused(live.apply(event(ZERO + 1001, {"run": "r099", "type": "handoff", "edge": "first"})))
    assert own == ["r099"]
    rest = [run for _ in range(3) for run in paused(live.apply(Tick(received=ZERO + 1002)))]
    assert sorted(first + own + rest) == [f"r{n:03}" for n in range(100)]
    assert not live.editing


@pytest.mark.parametrize("seed", range(12))
def test_pacing_and_restarts_change_no_record_of_any_run(seed):
    def by_run(records):
        runs = defaultdict(list)
        for record in records:
            if record.seq:
                runs[record.run].append(record)
        return runs

    others = iter([random_log(seed + n, 0)[0] for n in (100, 200, 300)] * 9)
    log = []
    for number, entry in enumerate(entry for entry in random_log(seed, 60) if not isinstance(entry, Gap)):
        log.append(entry)
        if number % 20 in (10, 11) and not isinstance(entry, Tick):
            log.append(replace(next(others), received=entry.received))
    log += [log[-1]] * 3
    eager = Partition()
    expected = by_run(record for entry in log for record in eager.apply(entry))
    store, records = Store(), []
    for entry in log:
        live = store.open()
        with patch.object(partition, "_RUNS_A_TICK", int(isinstance(entry, Tick))):
            records += live.apply(replace(entry, paced=True) if isinstance(entry, RulesEntry) else entry)
        store.save(live)
    assert by_run(records) == expected
