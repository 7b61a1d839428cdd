"""Real runs (tau-bench, by Sierra) and real series (NAB, by Numenta) give the figures that come with the data.

Small made-up inputs take the same ways, for a clone that lacks the data.
"""

import json

import pytest

from keystate.collector.files.merge import read_entries
from keystate.messages.records import StateRecord
from keystate.rules import compile_scope
from keystate.runtime.replay import replay_entries
from tests.support import PUBLIC_DATA, ROOT

DATA = PUBLIC_DATA
public = pytest.mark.skipif(not DATA.is_dir(), reason="the public data is absent")


@public
@pytest.mark.parametrize("source", ["events", "transcripts"])
def test_tau_bench(command, source):
    events = (DATA / "tau-bench" / "events.jsonl").read_bytes()
    if source == "transcripts":
        original = DATA / "tau-bench" / "gpt-4o-airline.json.gz"
        imported = command("import", "chat", original, "--scope", "airline", "--agent", "support_agent")
        assert (imported.code, imported.err) == (0, "200 runs, 1,564 events.\n")
        events = imported.out.encode()
    replayed = command("replay", "--rules", ROOT / "rules" / "airline.yaml", "-", "--format", "jsonl", stdin=events)
    assert replayed.code == 0
    ended = [record for record in map(json.loads, replayed.out.splitlines()) if record.get("status") == "ended"]

    def runs_and_successes(counter, least, most=10**6):
        runs = [run for run in ended if least <= run["summary"][counter] <= most]
        return len(runs), sum(run["outcome"] == "success" for run in runs)

    assert runs_and_successes("steps", 0) == (200, 84)
    assert sum(run["summary"]["steps"] for run in ended) == 1164
    assert runs_and_successes("repeats", 1) == (16, 16 - 14)
    assert runs_and_successes("errors", 2) == (14, 14 - 12)
    assert runs_and_successes("empties", 1) == (16, 16 - 12)
    bands = [runs_and_successes("steps", *band) for band in ((0, 0), (1, 2), (3, 5), (6, 8), (9, 12), (13,))]
    assert bands == [(18, 4), (49, 33), (41, 22), (37, 15), (36, 9), (19, 1)]


@public
@pytest.mark.parametrize(
    ("series", "high", "low", "failures"),
    [
        ("ambient_temperature_system_failure", 77.04, 74.96, [101, 29, 13]),
        ("ec2_cpu_utilization_ac20cd", 99.2, 39.51, [104, 1, 1]),
        ("ec2_request_latency_system_failure", 48.44, 46.71, [194, 191, 1]),
    ],
)
def test_nab(tmp_path, series, high, low, failures):
    assert failures_of(tmp_path, (DATA / "nab" / f"{series}.csv").read_text().splitlines(), high, low) == failures


def test_a_band_and_a_streak_each_calm_a_noisy_series(tmp_path):
    values = [1, 11, 9, 11, 9, 11, 1, 11, 1, 11, 11, 11, 9, 11, 1]
    rows = [f"2026-03-01 10:{minute:02}:00,{value}" for minute, value in enumerate(values)]
    # Crossings of 10; spells that do not come back to 5; and such spells of three readings or more, if all are over 10.
    assert failures_of(tmp_path, ["timestamp,value", *rows], 10, 5) == [6, 3, 1]


def test_transcripts_are_imported_replayed_and_analysed(command, tmp_path):
    def transcript(task, reward, *calls):
        messages = []
        for name, arguments, result in calls:  # Every call has the same id, as in some real transcripts.
            call = {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            messages += [
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "c", "name": name, "content": result},
            ]
        return {"task_id": task, "reward": reward, "traj": [{"role": "user", "content": "Hello"}, *messages]}

    runs = [
        transcript(1, 1.0, ("think", {}, ""), ("book", {"seat": 1}, "booked")),
        transcript(1, 0.0, *[("book", {"seat": 2}, "Error: the seat is taken")] * 2),
        transcript(2, 0.0, ("search", {"to": "Oslo"}, "[]")),
        transcript(2, 0.0),
    ]
    imported = command("import", "chat", "-", "--scope", "airline", stdin=json.dumps(runs).encode())
    (events := tmp_path / "events.jsonl").write_text(imported.out)
    rules = ("--rules", ROOT / "rules" / "airline.yaml")
    records = map(json.loads, command("replay", *rules, events, "--format", "jsonl").out.splitlines())
    ended = [record for record in records if record.get("status") == "ended"]
    assert [[run["summary"][name] for name in ("steps", "errors", "repeats", "empties")] for run in ended] == [
        [2, 0, 0, 0],
        [2, 2, 1, 0],
        [1, 0, 0, 1],
        [0, 0, 0, 0],
    ]
    report = json.loads(command("analyze", *rules, events, "--format", "json").out)["scopes"]["airline"]
    assert (report["runs"], report["steps"], report["successes"]) == (4, 5, 1)
    signs = {sign["when"]: sign["failed"]["count"] for sign in report["faults"]["signs"]}
    assert [signs[when] for when in ("run.repeats >= 1", "run.errors >= 2", "run.empties >= 1")] == [1, 1, 1]
    assert report["faults"]["failures_without_sign"]["count"] == 1


def failures_of(tmp_path, lines, high, low):
    header, *rows = lines
    (tmp_path / "series.csv").write_text("\n".join([f"scope,run,state,{header}", *(f"nab,1,x,{row}" for row in rows)]))
    entries = list(read_entries([tmp_path / "series.csv"]))

    def times_failed(state):
        scope = compile_scope(
            json.dumps({"version": 1, "scope": "nab", "idle_timeout": "365d", "states": {"x": state}})
        )
        records = replay_entries(entries, {"nab": scope})
        return sum(isinstance(record, StateRecord) and record.status == "failed" for record in records)

    plain = {"criteria": {"healthy": f"value <= {high}"}}
    banded = {"criteria": {**plain["criteria"], "recovered": f"value <= {low}"}}
    return [times_failed(state) for state in (plain, banded, {**banded, "hysteresis": {"worsen": 3}})]
