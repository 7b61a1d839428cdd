"""A paused run reminds people for ever, so a wrong year must be refused and not played out."""

import json
from pathlib import Path

import pytest

from keystate.analysis.history import History, Judging
from keystate.collector.files.merge import read_lines
from keystate.rules import compile_scope
from keystate.runtime import silence
from keystate.testing import Sandbox

RULES = """
version: 1
scope: oven
states:
  heat: {criteria: {healthy: value < 80}}
policies:
  - {id: call, when: heat.failed, action: {type: takeover}}
"""


def write(*times, rules=RULES, head=()):
    """Each time is that of a report which gets a run of its own taken over."""
    events = [
        {"scope": "oven", "run": f"r{number}", "state": "heat", "value": 99, "time": time}
        for number, time in enumerate(times, 1)
    ]
    Path("oven.yaml").write_text(rules)
    Path("e.jsonl").write_text("".join(json.dumps(line) + "\n" for line in (*head, *events)))


@pytest.mark.parametrize("name", ["replay", "analyze", "backtest", "tune"])
def test_a_wrong_year_is_refused_with_the_lines_on_both_sides(command, name):
    write("2126-03-01", "2026-03-01")
    finished = command(name, "--rules", "oven.yaml", "e.jsonl")
    assert finished.code == 2
    assert finished.err.startswith("e.jsonl:1: the clock leaps from 2026-03-01T00:00:00.000Z (e.jsonl:2) to 2126-03-01")
    assert "'r2' would stay paused through 36524d of silence" in finished.err
    assert "at least 876,576 reminders" in finished.err


def test_paused_runs_count_together_but_not_over_a_weekend(command, monkeypatch):
    write(*["2026-03-01"] * 20, "2027-03-01")
    assert "through 365d of silence" in command("replay", "--rules", "oven.yaml", "e.jsonl").err
    monkeypatch.setattr(silence, "MOST_REMINDERS", 100)
    write(*["2026-03-01"] * 20, "2026-03-03")
    assert command("replay", "--rules", "oven.yaml", "e.jsonl").code == 0


@pytest.mark.parametrize("name", ["replay", "analyze"])
@pytest.mark.parametrize("until", ["2126-03-01", "+36500d"])
def test_so_is_one_in_until(command, name, until):
    write("2026-03-01")
    finished = command(name, "--rules", "oven.yaml", "e.jsonl", "--until", until)
    assert (finished.code, finished.err[:24]) == (2, "--until: the clock leaps")


def test_a_tiny_idle_timeout_makes_a_short_silence_long(command):
    write("2026-03-01T10:00", "2026-03-01T10:30", rules=RULES + "idle_timeout: 10ms")
    assert "at least 180,000 reminders" in command("replay", "--rules", "oven.yaml", "e.jsonl").err


def test_a_century_is_fine_once_a_policy_has_ended_the_pause(command):
    ending = RULES.replace("takeover}}", "takeover}, wait: 5h, then: stop}\n  - {id: stop, action: {type: abort}}")
    write(*["2026-03-01"] * 30, "2126-03-01", rules=ending)
    finished = command("replay", "--rules", "oven.yaml", "e.jsonl", "--format", "jsonl")
    assert (finished.code, finished.err) == (0, "")
    assert 120 <= finished.out.count('"command":"still_paused"') <= 150


def test_the_silences_of_an_export_are_real(command, monkeypatch):
    monkeypatch.setattr(silence, "USUAL_REMINDERS", 10)
    monkeypatch.setattr(silence, "MOST_REMINDERS", 100)
    write("2026-03-01", "2026-03-11", head=[{"type": "rules", "scope": "oven", "text": RULES, "received": 1}])
    assert command("replay", "e.jsonl", "--format", "jsonl").out.count('"command":"still_paused"') == 239
    write("2026-03-01", "2026-03-11")
    assert command("replay", "--rules", "oven.yaml", "e.jsonl").code == 2


def test_an_analysis_is_handed_a_silence_a_little_at_a_time(command):
    class Sizes(list):
        def follow(self, partition, entry, records):
            self.append(len(records))

    write("2026-03-01", "2026-03-11")
    judging = Judging({"oven": compile_scope(RULES)}, sizes := Sizes())
    History(lambda: read_lines([Path("e.jsonl")]), linger=10 * 86_400_000).judge(judging)
    assert sum(sizes) > 700
    assert max(sizes) < 10


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{at: 36500d, expect: {run: paused}}", "would stay paused through 36500d"),
        ("{at: 36500d, state: heat, value: 1, expect: {run: paused}}", "would stay paused through 36500d"),
        ("{repeat: 10000, every: 30d, state: heat, value: 99, expect: {run: paused}}", "over 10,000 times"),
    ],
)
def test_a_rule_test_fails_at_the_entry(command, entry, said):
    write()
    timeline = f"    - {{state: heat, value: 99}}\n    - {entry}\n"
    Path("oven.test.yaml").write_text(f"version: 1\ntests:\n- name: long\n  timeline:\n{timeline}")
    finished = command("test")
    (line,) = [line.strip() for line in finished.out.splitlines() if said in line]
    assert (finished.code, line[:19]) == (1, "oven.test.yaml:6:7:")
    assert line.endswith("Shorten `at` or `every`, or resume or end the run first")


def test_a_simulation_refuses_such_a_pause(command):
    write()
    finished = command("simulate", "--rules", "oven.yaml", "--claim-after", "400d")
    assert finished.code == 2
    assert "Shorten --claim-after" in finished.err


def test_so_does_the_sandbox():
    with Sandbox() as sandbox:
        sandbox.load_text(RULES)
        sandbox.client().start("oven").report("heat", 99)
        sandbox.advance("150m")
        assert [action.command for action in sandbox.actions()].count("still_paused") == 2
        with pytest.raises(ValueError, match="would stay paused through 36500d"):
            sandbox.advance("36500d")
