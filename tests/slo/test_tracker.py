import json
import math
import random
from pathlib import Path

import msgspec
import pytest

from keystate.engine import Partition, rules_entry
from keystate.messages.events import EndEvent
from keystate.messages.records import ActionRecord, ClearedRecord, Hop
from keystate.messages.times import DAY, HOUR, MINUTE, SECOND, format_time, parse_duration, parse_time
from keystate.rules import compile_scope
from keystate.slo import StoredCountsError, Tracker
from keystate.slo.thresholds import beyond_chance, burn_alerts

START = parse_time("2026-03-01T00:00:00Z")
HOPS = "hops: {planner: {}, coder: {owner: tools}}"


def scope_with(slo, more=""):
    return compile_scope(f"version: 1\nscope: s\nowner: product\nslo: {{{slo}}}\n{more}")


def an_ended_record():
    partition = Partition()
    partition.apply(rules_entry(scope_with("target: 0.9"), START))
    return partition.apply(EndEvent(scope="s", run="r", received=START, outcome="success"))[-1]


ENDED = an_ended_record()


class Workflow:
    """A tracker with its store and its clock."""

    def __init__(self, slo=f"target: 0.95, {HOPS}", more=""):
        self.scope, self.tracker, self.store, self.now = scope_with(slo, more), Tracker(), {}, START

    def end(self, good=True, failed=(), after=SECOND, verified=None, caller="boss"):
        self.now += after
        hops = {name: Hop(failed=name in failed, callers=(caller,)) for name in self.scope.objective.hops}
        record = msgspec.structs.replace(
            ENDED,
            time=format_time(self.now),
            outcome="success" if good else "failure",
            verified=good if verified is None else verified,
            summary=msgspec.structs.replace(ENDED.summary, hops=hops),
        )
        self.tracker.count(self.scope, record)

    def play(self, outcomes, after=SECOND, failed=()):
        """Gives the alerts of a stream of runs."""
        told = []
        for good in outcomes:
            self.end(good, () if good else failed, after)
            told += self.alerts()
        return told

    def alerts(self, after=0):
        self.now += after
        return self.tracker.alerts({"s": self.scope}, self.now)

    def report(self):
        return self.tracker.report(self.scope, self.now)

    def restart(self):
        self.store = {key: value for key, value in (self.store | dict(self.tracker.take_changes())).items() if value}
        self.tracker = Tracker(self.store.items())


@pytest.mark.parametrize("seed", range(6))
def test_burn_rates_equal_a_direct_count_on_random_histories_with_restarts(seed):
    draw, runs = random.Random(seed), []
    target, window = draw.choice([0.6, 0.9, 0.99]), draw.choice(["1h", "7d", "30d", "90d"])
    flow = Workflow(f"target: {target}, window: {window}, {HOPS}")
    for _ in range(400):
        good, failed = draw.random() < 0.8, [hop for hop in ("planner", "coder") if draw.random() < 0.1]
        flow.end(good, failed, after=draw.randrange(draw.choice([SECOND, MINUTE, HOUR, 3 * DAY])))
        runs.append((flow.now, {None: not good, "planner": "planner" in failed, "coder": "coder" in failed}))
        if draw.random() > 0.1:
            continue
        flow.alerts(after=draw.randrange(10 * MINUTE))
        flow.restart()
        report = flow.report()
        for name, spending in [(None, report), *((hop.name, hop) for hop in report.hops)]:
            whole = [bad[name] for at, bad in runs if at >= parse_time(report.since)]
            assert (spending.runs, spending.bad) == (len(whole), sum(whole))
            for count in (each for burn in spending.burns for each in (burn.long, burn.short)):
                length, since = parse_duration(count.window), parse_time(count.since)
                assert 0 <= flow.now - length - since <= max(SECOND, length / 5)
                seen = [bad[name] for at, bad in runs if at >= since]
                assert (count.runs, count.bad) == (len(seen), sum(seen))
                assert count.burn == (pytest.approx(sum(seen) / len(seen) / (1 - spending.target)) if seen else None)


def test_an_empty_window_is_no_data():
    flow = Workflow()
    for report in (flow.report(), flow.end() or flow.alerts(after=40 * DAY) or flow.report()):
        assert (report.status, report.attained, report.budget_left) == ("no data", None, None)
        assert [hop.status for hop in report.hops] == ["no data"] * 2


def test_exactly_the_target_is_met_with_nothing_left():
    flow = Workflow()
    flow.play([True] * 19 + [False])
    assert (flow.report().status, flow.report().budget_left) == ("met", 0)


@pytest.mark.parametrize("target", [0.5, 0.9, 0.9999])
def test_one_failure_pages_nobody(target):
    assert Workflow(f"target: {target}, {HOPS}").play([False], failed=["coder"]) == []


@pytest.mark.parametrize("target", [0.3, 0.7, 0.9, 0.93, 0.999])
def test_every_derived_alert_can_fire_whatever_the_target(target):
    flow = Workflow(f"target: {target}")
    assert all(1 <= alert.burn < 1 / (1 - target) for alert in burn_alerts(flow.scope.objective, target))
    assert flow.play([False] * 25)
    assert all(burn.firing for burn in flow.report().burns)


def test_a_workflow_that_meets_its_target_is_not_paged_by_luck():
    draw = random.Random(1)
    assert Workflow("target: 0.9").play([draw.random() < 0.93 for _ in range(700)], after=20 * MINUTE) == []


def test_the_test_of_chance_is_the_binomial_tail():
    for runs, allowed in [(5, 0.1), (40, 0.05), (200, 0.3)]:
        for bad in range(runs + 1):
            tail = sum(math.comb(runs, n) * allowed**n * (1 - allowed) ** (runs - n) for n in range(bad, runs + 1))
            assert beyond_chance(bad, runs, allowed) == (tail <= 0.001)


def test_a_burning_hop_pages_its_owner_once_and_the_workflow_names_it():
    flow = Workflow(more="edges: {e: {from: planner, to: coder}}")
    pages = {page.parameters["hop"]: page for page in flow.play([False] * 30, failed=["coder"])}
    assert {hop: (page.owner, page.attempt) for hop, page in pages.items()} == {
        None: ("product", 1),
        "coder": ("tools", 1),
    }
    assert "hop coder of s" in pages["coder"].reason
    assert pages["coder"].parameters["callers"] == ["boss", "planner"]
    assert "coder (3 failed, owner tools)" in pages[None].reason
    assert all(page.for_people and page.command == "slo_burn" for page in pages.values())


def test_every_hop_meets_its_target_while_the_whole_does_not_and_pages():
    flow = Workflow()
    told = []
    for number in range(1, 301):
        failed = {0: ["planner"], 50: ["coder"]}.get(number % 100, [])
        flow.end(not failed and number % 7 != 0, failed)
        told += flow.alerts()
    report = flow.report()
    assert (report.status, [hop.status for hop in report.hops]) == ("missed", ["met", "met"])
    assert report.unattributed == report.bad - 6
    assert [(page.parameters["hop"], "Every hop is within" in page.reason) for page in told] == [(None, True)]


def test_a_page_closes_after_a_calm_short_window_but_not_on_silence_and_comes_again_with_a_new_id():
    flow = Workflow("target: 0.9, alerts: [{long: 1h, short: 5m, burn: 5}]")
    (page,) = flow.play([False] * 10)
    assert flow.alerts(after=10 * MINUTE) == flow.alerts(after=10 * MINUTE) == flow.play([True] * 4, after=MINUTE) == []
    (cleared,) = flow.play([True] * 2, after=MINUTE)
    assert (type(cleared), cleared.actions) == (ClearedRecord, [page.id])
    (again,) = flow.play([False] * 10)
    assert again.id != page.id


def test_a_slow_burn_that_turns_fast_pages_again_and_one_record_closes_both():
    flow = Workflow("target: 0.9, alerts: [{long: 1d, burn: 2}, {long: 1h, burn: 9}]")
    slow, fast = flow.play([True, False] * 5, after=HOUR) + flow.play([False] * 15, after=5 * MINUTE)
    assert [page.parameters["long"]["window"] for page in (slow, fast)] == ["1d", "1h"]
    (cleared,) = flow.alerts(after=2 * DAY) + flow.alerts(after=HOUR)
    assert (cleared.actions, "no data" in cleared.reason) == ([slow.id, fast.id], True)


def test_an_alert_that_is_raised_again_after_a_crash_has_the_same_id_and_a_stored_one_is_not_raised_again():
    flow = Workflow("target: 0.9")
    for _ in range(5):
        flow.end(False)
    flow.restart()
    (lost,) = flow.alerts()
    flow.tracker = Tracker(flow.store.items())
    assert [page.id for page in flow.alerts(after=MINUTE)] == [lost.id]
    flow.restart()
    assert (flow.alerts(), flow.report().alerting) == ([], True)


def test_changed_rules_apply_to_past_runs_and_a_removed_objective_closes_its_page():
    flow = Workflow("target: 0.9")
    for _ in range(5):
        flow.end(verified=False)
    (page,) = flow.alerts()
    flow.scope = scope_with("target: 0.9, good: reported, window: 7d")
    assert (flow.report().runs, flow.report().bad) == (5, 0)
    assert [record.actions for record in flow.tracker.alerts({}, flow.now)] == [[page.id]]


def test_a_dry_run_reaches_nobody():
    (page,) = Workflow("target: 0.9", "dry_run: true").play([False] * 5)
    assert (type(page), page.for_people) == (ActionRecord, False)


def test_what_is_stored_does_not_grow_with_runs_or_callers():
    flow, sizes = Workflow(), []
    for _ in range(3):
        for number in range(1500):
            flow.end(after=40 * MINUTE, caller=f"caller {number:4}")
        flow.restart()
        sizes.append(sum(map(len, flow.store.values())))
    assert max(sizes) < 1.02 * min(sizes)


def test_the_stored_sample_of_version_1_opens():
    sample = json.loads((Path(__file__).parent / "stored-1.json").read_text())
    flow = Workflow()
    flow.tracker, flow.now = Tracker((key, value.encode()) for key, value in sample.items()), START + MINUTE
    report = flow.report()
    assert (report.runs, report.bad, report.alerting, report.hops[1].callers) == (5, 4, True, ["boss"])
    assert flow.alerts() == []


@pytest.mark.parametrize(("value", "told"), [(b"\x02{}", "newer keystate"), (b"\x01{", "damaged"), (b"", "damaged")])
def test_newer_or_damaged_counts_are_refused(value, told):
    with pytest.raises(StoredCountsError, match=told):
        Tracker([("ledger/s", value)])
