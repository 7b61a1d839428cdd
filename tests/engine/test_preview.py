import pytest

from keystate.engine import RUN, foresee, live_runs
from keystate.rules import compile_scope
from tests.support.restoring import Store
from tests.support.transcripts import SCOPE, ZERO, event, rules

OLD = """
states:
  x: {criteria: {healthy: value > 0}, ttl: 1m}
  later: {criteria: {healthy: value}, due: 10m}
policies:
  - {id: again, when: run.score < 1, action: {type: retry}, then: person}
  - {id: person, action: {type: takeover}, wait: 5m, then: stop}
  - {id: stop, action: {type: abort}}
"""
LADDER = [(0, "retry"), (60, "takeover"), (360, "abort")]


def foreseen(before, after, value=1):
    """Of a run that started 50 s before the edit, and reported 20 s before it."""
    store = Store()
    partition = store.open()
    for entry in (rules(OLD), event(ZERO, {"type": "start"}), event(ZERO + 30_000, {"state": "x", "value": value})):
        partition.apply(entry)
    store.save(partition)
    [run] = live_runs(SCOPE, {"r": store.parts(SCOPE, "r")[RUN]}, {}).values()
    new = compile_scope(rules(OLD.replace(before, after)).text)
    return [
        (seen.after // 1000, seen.type) for seen in foresee(partition.scopes[SCOPE], new, "r", run, {}, ZERO + 50_000)
    ]


@pytest.mark.parametrize(
    ("before", "after", "first"),
    [
        ("value > 0", "value > 5", 0),
        ("states:", "states:\n  y: {criteria: {healthy: value}, ttl: 30s}", 30),
        ("ttl: 1m", "ttl: 10s", 10),
        ("due: 10m", "due: 40s", 40),
    ],
)
def test_it_follows_the_ladder_that_an_edit_would_start(before, after, first):
    assert foreseen(before, after) == [(first + seconds, kind) for seconds, kind in LADDER]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("value > 0", "value > 0.5"),
        ("states:", "states:\n  y: {criteria: {healthy: value}, ttl: 30s, optional: true}"),
        ("ttl: 1m", "ttl: 30s"),
        ("due: 10m", "due: 5m"),
        ("states:", "idle_timeout: 1m\nstates:"),
        ("x: {", "z: {renamed_from: x, "),
    ],
)
def test_it_foresees_nothing_for_agents_that_keep_up(before, after):
    assert foreseen(before, after) == []


def test_what_would_happen_anyway_is_not_put_down_to_the_edit():
    assert foreseen("person", "human", value=0) == []
    assert foreseen("wait: 5m", "wait: 1m", value=0) == [(100, "abort")]


def test_a_run_that_is_already_silent_for_a_new_idle_timeout_would_be_abandoned():
    assert foreseen("states:", "idle_timeout: 10s\nstates:") == [(10, "abandon")]
