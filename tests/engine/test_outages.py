"""keystate's own outages, as a partition's log shows them."""

import pytest

from keystate.engine import OutagePolicy, Partition
from keystate.engine.clock import MOST_STALLS
from keystate.messages.log import Mark, Stall, Tick
from keystate.runtime.cluster.export import with_stalls
from tests.support.restoring import Store
from tests.support.transcripts import ZERO, brief, event, rules

RULES = """
states: {a: {criteria: {healthy: value}, ttl: 5s, optional: true}}
policies:
  - {id: call, when: a.unhealthy, wait: 15s, action: {type: takeover}, then: stop}
  - {id: stop, action: {type: abort}}
"""
HOUR = 3600


def at(seconds):
    return ZERO + round(seconds * 1000)


def report(seconds, value=True, observed=None):
    return event(at(seconds), {"state": "a", "value": value, "time": at(seconds if observed is None else observed)})


def beats(end, *, released=False, **absent):
    """A cluster's ticks and marks, but for the seconds in which a service is `absent`."""
    for second in range(end):
        now = at(second)
        entries = {
            "engine": Tick(received=now) if released else Tick(received=now, beat=1000, retired_after=HOUR * 1000),
            "collector": Mark(received=now, source=0, sources=1),
            "api": Mark(received=now, source=0, sources=0, by="api"),
            "executor": Mark(received=now, source=0, sources=0, by="executor"),
        }
        yield from (entry for name, entry in entries.items() if second not in absent.get(name, ()))


def log_of(*entries):
    return [rules(RULES), *sorted(entries, key=lambda entry: entry.received)]


def actions(log, watch=None):
    partition = Partition(watch=watch)
    lines = [brief(record) for entry in log for record in partition.apply(entry)]
    return [line for line in lines if line.split()[1] in ("action", "cleared") and "aborted" not in line]


def on_a_cluster(*entries):
    return [" ".join(line.split()[:4]) for line in actions(log_of(*entries), OutagePolicy())]


def times(lines):
    return [line.split()[0] for line in lines]


def test_without_an_outage_timers_fire_on_time():
    assert times(on_a_cluster(*beats(30), report(1))) == ["0:06", "0:21"]


@pytest.mark.parametrize("service", ["engine", "collector", "api"])
def test_a_short_outage_holds_timers_and_pages_nobody(service):
    log = log_of(*beats(20, **{service: range(3, 9)}), report(1))
    assert times(actions(log, OutagePolicy())) == ["0:13"]
    merged = [entry for entry in with_stalls(log, OutagePolicy()) if not isinstance(entry, Tick | Mark)]
    assert times(actions([*merged, Tick(received=at(19))])) == ["0:13"]


def test_the_log_of_the_first_release_is_judged_as_it_was():
    assert times(on_a_cluster(*beats(20, released=True, collector=range(3, 9), api=range(3, 20)), report(1))) == [
        "0:06"
    ]


@pytest.mark.parametrize(("back", "until"), [(14, "0:19"), (42, "1:12")])
def test_an_outage_of_all_apis_is_a_gap_whose_grace_fits_its_length(back, until):
    lines = on_a_cluster(*beats(74, api=range(3, back)), report(1))
    assert lines[:3] == ["0:13 action alert blind", f"{until} cleared blind recovered", f"{until} action takeover call"]


def test_a_cluster_that_never_had_an_api_does_not_wait_for_one():
    assert times(on_a_cluster(*beats(15, api=range(15)), report(1))) == ["0:06"]


def test_retired_apis_are_not_waited_for_for_ever():
    lines = on_a_cluster(*beats(HOUR + 40, api=range(3, 2 * HOUR)), report(1))
    assert times(lines) == ["0:13", "60:33", "60:33"]


def test_a_wait_begins_once_an_executor_is_back():
    assert times(on_a_cluster(*beats(80, executor=range(3, 60)), report(4, False))) == ["0:04", "1:15"]


def test_the_wait_of_an_action_that_went_out_before_the_outage_runs_on():
    assert times(on_a_cluster(*beats(40, executor=range(8, 40)), report(1, False))) == ["0:01", "0:16"]


def test_a_report_that_waited_in_kafka_comes_before_its_timer():
    late = [Stall(since=at(5.9), received=at(6.5), grace=600), report(6.5, observed=5.9)]
    assert on_a_cluster(*beats(10), report(1), *late) == []


def test_a_bad_report_is_acted_on_at_once_while_senders_catch_up():
    log = log_of(Stall(since=at(1), received=at(8), grace=4000), report(9, False))
    assert times(actions(log)) == ["0:09"]


def test_a_stall_does_not_lengthen_the_time_between_alerts():
    policy = "  - {id: tell, when: a.failed or a.degraded, wait: 1s, action: {type: alert}}\n"
    log = [rules(RULES[: RULES.index("  - ")] + policy), Stall(since=at(1), received=at(8), grace=4000)]
    assert times(actions([*log, report(8, False), report(9), report(10, False)])) == ["0:08", "0:10"]


def test_a_run_of_stalls_puts_a_timer_off_only_so_often():
    stalls = [Stall(since=at(second), received=at(second + 0.9), grace=900) for second in range(6, 60)]
    store, log, fired = Store(), log_of(report(1), *stalls), []
    for entry in log:
        partition = store.open()
        fired += [brief(record) for record in partition.apply(entry) if getattr(record, "type", "") == "takeover"]
        store.save(partition)
    assert fired == actions(log)[:1]
    assert fired[0].startswith(f"0:{6 + MOST_STALLS}.8")


def test_a_gate_does_not_trust_a_report_whose_timer_is_held():
    partition = Partition()
    partition.apply(rules(RULES + "edges: {e: {checks: [a.healthy]}}"))
    for entry in (report(1), Stall(since=at(2), received=at(8), grace=4000)):
        partition.apply(entry)
    (gate,) = partition.apply(event(at(9), {"type": "handoff", "edge": "e"}))
    assert not gate.allowed
