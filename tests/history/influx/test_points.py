import random

import pytest

from keystate.history.influx import entry_lines, objective_lines, record_lines
from keystate.messages.events import EndEvent, StartEvent, StateEvent, StepError, StepEvent
from keystate.messages.records import RejectedRecord, RunRecord
from keystate.rules import compile_scope
from keystate.runtime.replay import replay_entries
from keystate.slo import Tracker

pytestmark = pytest.mark.cluster

NOW = 1_772_359_440_000
RULES = """\
version: 1
scope: shop
states:
  quality: {producer: writer, criteria: {healthy: value >= 0.7}, score: value}
stages:
  writing: {states: [quality]}
policies:
  - {id: again, when: quality.unhealthy, action: {type: retry, target: writer}}
slo:
  target: 0.9
  hops: {writer: {owner: desk}, planner: {}}
"""


def reading(value=1, *, run="r", state="quality", scope="shop", at=0):
    return StateEvent(scope=scope, run=run, state=state, value=value, agent="writer", received=NOW + at)


def lines_of(events):
    return [line for position, event in enumerate(events) for line in entry_lines(event, position)]


async def test_a_state_may_change_its_type_from_one_reading_to_the_next(writer, query):
    values = [1, 0.5, True, "text", None, {"a": [1]}, 10**400, 1e300, -1e-320]
    await writer.write(lines_of([reading(value, at=at) for at, value in enumerate(values)]))
    rows = query('SELECT "value", "text" FROM "reading"')
    assert [row["value"] for row in rows] == [1, 0.5, 1, None, None, None, None, 1e300, -1e-320]
    assert [row["text"] for row in rows[3:6]] == ["text", "null", '{"a":[1]}']


async def test_any_text_stays_text(writer, query, caplog):
    pieces = ['"', "\\", ",", " ", "=", "\n", "\r", "'", "#", "é", "好", "🙂", "x", "1i", "\x00", "\ud800"]
    dice = random.Random(1)
    texts = ["", "x\\", 'a" evil=1 1\nforged x=1', "x" * 70_000]
    texts += ["".join(dice.choices(pieces, k=dice.randint(1, 6))) for _ in range(600)]
    events = [reading(text, run=text, state=text, scope=text, at=at) for at, text in enumerate(texts)]
    await writer.write(lines_of(events))
    assert not caplog.records
    assert query("SHOW MEASUREMENTS") == [{"name": "reading"}]
    assert {row["fieldKey"] for row in query("SHOW FIELD KEYS")} == {"run", "agent", "text"}
    rows = query('SELECT * FROM "reading"')
    for text, row in zip(texts, rows, strict=True):
        if text.isprintable() and 0 < len(text) < 200:
            assert (row["run"], row["text"], row["state"]) == (text, text, text.replace("\\", "⧵"))


async def test_points_of_one_millisecond_keep_apart_and_a_rewrite_adds_none(writer, query):
    events = [reading(value, run=f"run-{run}") for run in range(50) for value in (1, 2, 3)]
    rejected = [
        RejectedRecord(time="2026-03-01T10:04:00.000Z", reason="no", where=f"line {n}", raw="") for n in range(9)
    ]
    lines = lines_of(events) + [line for record in rejected for line in record_lines(record)]
    await writer.write(lines + lines)
    assert query('SELECT count("value") FROM "reading"')[0]["count"] == 150
    assert query('SELECT count("reason") FROM "rejected"')[0]["count"] == 9
    assert [row["value"] for row in query('SELECT "value" FROM "reading" WHERE "run" = \'run-7\'')] == [1, 2, 3]
    assert len(query('SHOW SERIES FROM "reading"')) == 1


async def test_a_run_and_its_objective_can_be_read_back(writer, query):
    scope = compile_scope(RULES)
    common = {"scope": "shop", "run": "r"}
    events = [
        StartEvent(**common, received=NOW),
        StepEvent(**common, name="draft", agent="writer", caller="planner", cost=2, error=StepError(), received=NOW),
        reading(0.2, at=1000),
        EndEvent(**common, outcome="success", received=NOW + 2000),
    ]
    records = list(replay_entries(events, {"shop": scope}))
    tracker = Tracker()
    for record in records:
        if isinstance(record, RunRecord):
            tracker.count(scope, record)
    await writer.write(lines_of(events) + [line for record in records for line in record_lines(record)])
    await writer.write(objective_lines(tracker.report(scope, NOW + 3000), NOW + 3000))

    def holds(measurement, **expected):
        return any(expected.items() <= row.items() for row in query(f'SELECT * FROM "{measurement}"'))

    assert holds("step", step="draft", failed=1, cost=2, error="tool_error")
    assert holds("evaluation", state="quality", status="failed", previous="pending", value=0.2, run="r")
    assert holds("stage_score", stage="writing", score=0.2)
    assert holds("run_score", score=0.2, risk="critical", causes="quality")
    assert holds("cause", state="quality")
    assert holds("action", policy="again", type="retry", tier="1", target="writer", dry_run="false")
    assert holds("resolved", policy="again", result="run_ended")
    assert holds("ended_run", outcome="success", verified=0, duration=2, errors=1)
    assert holds("objective", runs=1, bad=1, attained=0, status="missed")
    assert holds("hop", hop="writer", owner="desk", callers="planner", bad=1)
    assert holds("hop_call", hop="writer", owner="desk", caller="planner", bad=1)
    assert query('SELECT "status" FROM "evaluation"')[0]["time"] // 10**6 == NOW + 1000


async def test_an_empty_window_has_no_ratio(writer, query):
    await writer.write(objective_lines(Tracker().report(compile_scope(RULES), NOW), NOW))
    assert query('SELECT "status", "attained" FROM "objective"') == [
        {"time": NOW * 10**6, "status": "no data", "attained": None}
    ]
