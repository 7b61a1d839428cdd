"""Nothing that one run does can grow without end, or stop its neighbours."""

import pytest

from keystate.engine import OutagePolicy, Partition, describe
from keystate.engine.calls import steps
from keystate.engine.states import aggregator
from keystate.messages.limits import Limits
from keystate.messages.log import Mark, Tick
from keystate.runtime.logs import log_quarantine
from tests.support.restoring import Store
from tests.support.transcripts import RUN, SCOPE, ZERO, brief, event, rules

STATES = "states: {a: {criteria: {healthy: known(value)}}, b: {criteria: {healthy: known(value)}}}\nedges: {e: {}}\n"


def started(body=STATES, **options):
    partition = Partition(**options)
    partition.apply(rules(body))
    return partition


def told(partition, seconds=0, **fields):
    return [brief(record).split(None, 1)[1] for record in partition.apply(event(ZERO + seconds * 1000, fields))]


def test_exactly_the_last_ten_thousand_ids_are_remembered_across_a_restart():
    store, partition = Store(), started(keep_changes=True)
    for number in range(10_200):
        told(partition, state="a", value=1, id=str(number))
    store.save(partition)
    partition = store.open()
    assert told(partition, state="a", value=1, id="200") == ["ignored duplicate"]
    assert told(partition, state="a", value=1, id="199") == []
    assert sum(map(len, store.values())) < 85_000


def test_forgotten_runs_leave_nothing_behind():
    store, partition = Store(), started(STATES + "remember: 1m\neffects: {pay: {}}", keep_changes=True)
    for number in range(6000):
        run = f"run-{number}"
        told(partition, number // 100, run=run, type="step", name="x", input=1, id="i")
        if number % 50 == 0:
            told(
                partition,
                number // 100,
                run=run,
                type="effect",
                effect="p",
                name="pay",
                status="planned",
                intent=1,
                id="g",
            )
        told(partition, number // 100, run=run, type="end", outcome="success")
        if number % 1000 == 0:
            store.save(partition)
    assert told(partition, 60, run="run-5999", type="start") == ["ignored ended"]
    partition.apply(Tick(received=ZERO + 600_000))
    store.save(partition)
    assert (sorted(key.part for key in store), partition.live_runs) == (["clock", "rules"], 0)


def test_a_run_that_outgrows_its_limit_is_quarantined():
    partition = started(limits=Limits(run_bytes=10_000))
    told(partition, state="a", value="x" * 6000)
    assert told(partition, state="b", value="x" * 6000) == ["action alert quarantined"]
    assert told(partition, type="handoff", edge="e") == ["gate refused"]
    assert told(partition, state="a", value=1) == ["ignored quarantined"]
    assert told(partition, run="neighbour", type="handoff", edge="e") == ["run started", "gate allowed"]
    assert told(partition, type="end", outcome="success") == ["cleared quarantined run_ended", "run ended success"]


def test_a_run_that_raises_is_quarantined_and_in_the_end_abandoned(monkeypatch):
    errors = []
    partition = started(on_error=lambda *told: errors.append(told))
    told(partition, type="start")
    monkeypatch.setattr(steps, "is_empty", lambda output: 1 / 0)
    (alert,) = partition.apply(event(ZERO, {"type": "step", "name": "x"}))
    assert (alert.command, alert.seq) == ("quarantined", 2)
    assert "ZeroDivisionError" in alert.reason
    assert [(scope, run, type(error)) for scope, run, error in errors] == [(SCOPE, RUN, ZeroDivisionError)]
    assert brief(partition.apply(Tick(received=ZERO + 3_600_001))[-1]) == "60:00 run ended abandoned"


def test_a_gate_whose_turn_raises_changes_nothing_and_logs_the_traceback(monkeypatch, caplog):
    store, partition = Store(), started("effects: {pay: {}}", keep_changes=True, on_error=log_quarantine)
    told(partition, type="effect", effect="a", name="pay", status="planned", intent=1)
    monkeypatch.setattr(aggregator, "update", lambda turn: 1 / 0)
    sending = {"type": "effect", "effect": "a", "status": "sent", "intent": 1, "id": "g"}
    assert told(partition, **sending) == ["action alert quarantined", "gate refused"]
    assert told(partition, **sending) == ["gate refused"]
    store.save(partition)
    standing = describe(partition.scopes[SCOPE], RUN, store.parts(SCOPE, RUN), ZERO)
    assert (standing.effects["a"].status, standing.counters["unsettled"]) == ("authorized", 0)
    assert "Traceback" in caplog.text


def test_a_timer_that_raises_keeps_the_records_of_what_it_changed(monkeypatch):
    partition = started("effects: {pay: {receipt_within: 1m}}")
    told(partition, type="effect", effect="a", name="pay", status="planned", intent=1)
    told(partition, type="effect", effect="a", status="sent", intent=1)
    monkeypatch.setattr(aggregator, "update", lambda turn: 1 / 0)
    assert [brief(record) for record in partition.apply(Tick(received=ZERO + 61_000))] == [
        "1:00 effect a unknown",
        "1:00 effect a human_review",
        "1:00 action alert human_review",
        "1:00 action alert quarantined",
    ]


def test_policies_that_run_away_send_few_of_their_actions():
    policy = "policies: [{id: p, when: a.missing, action: {type: retry}, attempts: 5000, wait: 0s}]"
    partition = started("states: {a: {criteria: {healthy: value}, due: 1s}}\n" + policy)
    told(partition, type="start")
    records = partition.apply(Tick(received=ZERO + 2000))
    sent = [record.id for record in records if brief(record).endswith("action retry p")]
    assert (len(sent), records[-2].actions, records[-1].command) == (2, sent, "quarantined")


def test_effects_past_the_limit_are_refused_but_a_stray_receipt_still_pages():
    partition = started("effects: {pay: {}}", limits=Limits(effects_per_run=1))
    told(partition, type="effect", effect="a", name="pay", status="planned", intent=1)
    assert told(partition, type="effect", effect="b", name="pay", status="planned", intent=1) == ["gate refused"]
    assert told(partition, type="effect", effect="b", status="confirmed", receipt=1)[-1] == "action alert human_review"


def test_a_flood_does_not_grow_a_window_of_time():
    store, partition = Store(), started("states: {a: {criteria: {healthy: value < 2}, window: 1h}}", keep_changes=True)
    for number in range(3000):
        partition.apply(event(ZERO + number, {"state": "a", "value": 1}))
    store.save(partition)
    assert max(map(len, store.values())) < 30_000


def test_a_watched_timer_waits_for_every_mark_and_a_silent_collector_is_a_gap():
    partition = started(
        "states: {a: {criteria: {healthy: value}, ttl: 3s}}", watch=OutagePolicy(gap=10_000, grace=5000)
    )

    def beat(second, sources):
        now = ZERO + second * 1000
        entries = [Tick(received=now), *(Mark(received=now, source=source, sources=2) for source in sources)]
        return [brief(record) for entry in entries for record in partition.apply(entry)]

    beat(0, [0, 1])
    told(partition, state="a", value=True)
    assert [line for second in range(1, 30) for line in beat(second, [0])] == ["0:11 blind", "0:11 action alert blind"]
    assert partition.blind
    later = [line for second in range(30, 40) for line in beat(second, [0, 1])]
    assert later == ["0:35 cleared blind recovered", "0:35 state a stale", "0:35 reliability 0.00 critical a"]


def test_an_integer_past_64_bits_survives_a_restart_exactly():
    store, partition = Store(), started("effects: {pay: {}}", keep_changes=True)
    told(partition, type="effect", effect="a", status="confirmed", receipt=2**70 + 1)
    store.save(partition)
    assert describe(partition.scopes[SCOPE], RUN, store.parts(SCOPE, RUN), ZERO).effects["a"].receipt == 2**70 + 1


@pytest.mark.parametrize(
    "fields",
    [
        lambda name: {"type": "step", "name": "x", "agent": name},
        lambda name: {"state": "a", "value": 1, "agent": name},
        lambda name: {"state": "mean", "value": 1},
        lambda name: {"type": "commitment", "commitment": name, "status": "promised", "due": "1h"},
        lambda name: {"type": "handoff", "edge": "e", "agent": name},
    ],
    ids=["steps", "reporters", "window", "commitments", "handoffs"],
)
def test_many_small_events_cannot_grow_a_run_past_its_limit(fields):
    body = STATES.replace("states: {", "states: {mean: {criteria: {healthy: true}, window: 1d}, ")
    store, partition, lines = Store(), started(body, limits=Limits(run_bytes=10_000), keep_changes=True), []
    for number in range(600):
        lines.append(told(partition, number, **fields(f"{number:0100}")))
        store.save(partition)
        assert len(store.parts(SCOPE, RUN)["run"]) < 20_000
    (last,) = (line for line in lines if "action alert quarantined" in line)
    assert ("gate refused" in last) == (fields("x").get("type") == "handoff")
