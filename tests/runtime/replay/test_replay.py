import csv
import gzip
import io
import json
import os
import subprocess
import sys
from itertools import chain, islice
from pathlib import Path

import pytest
from msgspec.structs import replace

from keystate.cli.output import progress
from keystate.cli.output.timeline import Timeline
from keystate.collector.events.parse import parse_event
from keystate.collector.files.export import export_line
from keystate.engine import OutagePolicy, Partition, rules_entry
from keystate.messages.log import Gap, Mark, Rejection, Tick
from keystate.messages.records import StateRecord, encode_record
from keystate.rules import compile_scope
from keystate.runtime.replay import Replay

TEN = 1_772_359_200_000
RULES = """
version: 1
scope: oven
owner: kitchen
states:
  heat: {criteria: {healthy: value < 80}, ttl: 30s}
policies:
  - {id: cool, when: heat.failed, action: {type: retry, target: fan, command: BLOW}}
"""


def heat(second, value, **fields):
    return {"scope": "oven", "run": "r1", "state": "heat", "value": value, "time": TEN + second * 1000, **fields}


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def statuses(finished):
    records = map(json.loads, finished.out.splitlines())
    return [(record["time"][14:19], record["status"]) for record in records if record["kind"] == "state"]


@pytest.fixture
def replay(command):
    Path("oven.yaml").write_text(RULES)

    def replay(events, *options, form="jsonl"):
        Path("e.jsonl").write_bytes(lines(*events))
        return command("replay", "--rules", "oven.yaml", "e.jsonl", "--format", form, *options)

    return replay


def test_the_clock_stops_at_the_last_event_or_where_it_is_told(replay):
    events = [heat(0, 20), heat(40, 20)]
    every = [("00:00", "healthy"), ("00:30", "stale"), ("00:40", "healthy"), ("01:10", "stale")]
    assert statuses(replay(events)) == every[:3]
    assert statuses(replay(events, "--until", "2026-03-01T10:02:00Z")) == every
    assert statuses(replay(events, "--until", "+31s")) == every
    assert statuses(replay(events, "--until", "2026-03-01T10:00:35Z")) == every[:2]


def test_a_rejected_event_names_its_line_and_the_rest_are_judged(replay):
    finished = replay([heat(0, 20), heat(1, 1, state="haet"), heat(2, 1, confidence=3), heat(3, 90)])
    rejected = [record for record in map(json.loads, finished.out.splitlines()) if record["kind"] == "rejected"]
    assert [record["where"] for record in rejected] == ["e.jsonl:2", "e.jsonl:3"]
    assert json.loads(rejected[0]["raw"]) == heat(1, 1, state="haet")
    assert statuses(finished) == [("00:00", "healthy"), ("00:03", "failed")]
    assert finished.code == 1
    assert finished.err.startswith("2 rejected. The first is e.jsonl:2")


def test_a_pipe_in_any_order_gives_the_same(replay, command):
    events = [heat(0, 20), heat(5, 90), heat(9, 20)]
    piped = gzip.compress(lines(*reversed(events)))
    assert command("replay", "--rules", "oven.yaml", "-", "--format", "jsonl", stdin=piped) == replay(events)


def test_a_filter_changes_what_is_shown_and_not_the_clock(replay):
    events = [heat(0, 20), heat(40, 90, run="r2")]
    assert statuses(replay(events, "--run", "r1")) == [("00:00", "healthy"), ("00:30", "stale")]
    nothing = replay(events, "--scope", "fridge")
    assert (nothing.code, nothing.out) == (0, "")
    assert "--scope" in nothing.err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["e.jsonl"], "e.jsonl:1: there are no rules"),
        (["--rules", "oven.yaml", "e.jsonl", "absent.jsonl"], "absent.jsonl: no such file"),
        (["--rules", "absent.yaml", "e.jsonl"], "absent.yaml:1:1"),
        (["--rules", "oven.yaml", "e.jsonl", "--until", "noon"], "--until: 'noon' is not a time"),
    ],
)
def test_when_it_cannot_run_it_says_why_and_writes_nothing(replay, command, arguments, said):
    replay([heat(0, 20)])
    finished = command("replay", *arguments)
    assert (finished.code, finished.out) == (2, "")
    assert said in finished.err


def test_limits_are_the_servers_settings(replay, monkeypatch):
    assert replay([heat(0, "x" * 70_000)]).code == 1
    monkeypatch.setenv("KEYSTATE_MAX_VALUE_BYTES", "128KiB")
    assert replay([heat(0, "x" * 70_000)]).code == 0


def logged(event):
    entry = parse_event(event)
    return replace(entry, received=entry.time)


def export(entries, partition):
    """Writes the log, and gives the records that its partition made of it."""
    Path("log.jsonl").write_bytes(b"".join(export_line(entry) + b"\n" for entry in entries))
    return "".join(encode_record(record).decode() + "\n" for entry in entries for record in partition.apply(entry))


def test_an_export_carries_its_rules_gaps_and_clock(command):
    entries = [
        rules_entry(compile_scope(RULES), TEN),
        logged(heat(0, 70)),
        Rejection(received=TEN + 1, reason="why", raw="{"),
        Gap(since=TEN + 5000, received=TEN + 60_000, grace=30_000),
        rules_entry(compile_scope(RULES.replace("80", "60")), TEN + 70_000),
        Tick(received=TEN + 100_000),
    ]
    stored = export(entries, Partition())
    assert '"blind"' in stored
    assert command("replay", "log.jsonl", "--format", "jsonl").out == stored

    within_the_gap = command("replay", "log.jsonl", "--format", "jsonl", "--until", TEN + 50_000)
    assert statuses(within_the_gap) == [("00:00", "healthy")]

    Path("strict.yaml").write_text(RULES.replace("80", "10").replace("30s", "1h"))
    assert statuses(command("replay", "log.jsonl", "--rules", "strict.yaml", "--format", "jsonl")) == [
        ("00:00", "failed")
    ]


def test_exported_rules_that_do_not_load_stop_the_replay(command):
    Path("log.jsonl").write_bytes(lines({"type": "rules", "scope": "oven", "text": "version: 99", "received": 1}))
    finished = command("replay", "log.jsonl")
    assert finished.code == 2
    assert "log.jsonl:1: the exported rules of 'oven' do not load here" in finished.err


def test_a_clusters_log_shows_its_own_gaps(command):
    entries = [rules_entry(compile_scope(RULES), TEN), logged(heat(0, 20))]
    for second in (*range(5), *range(50, 90)):
        entries += [Tick(received=TEN + second * 1000), Mark(source=0, sources=1, received=TEN + second * 1000)]
    stored = export(entries, Partition(watch=OutagePolicy()))
    finished = command("replay", "log.jsonl", "--format", "jsonl")
    assert finished.out == stored
    assert statuses(finished) == [("00:00", "healthy"), ("01:20", "stale")]


def test_the_timeline(replay):
    events = [heat(0, 95), heat(10, 20), {**heat(20, 0), "type": "end", "outcome": "success"}]
    shown = replay(events, form="timeline").out.splitlines()
    assert shown[:2] == ["2026-03-01 UTC · oven", "10:00:00      r1  ▶ run started"]
    assert "10:00:00      r1  ✗ heat failed  95, needs value < 80" in shown
    assert any("» RETRY cool → fan" in line for line in shown)
    assert shown[-1] == "1 run: 1 verified. 1 action: 1 retry."


def test_a_terminal_gets_colour_and_wrapped_lines():
    fields = {"state": "heat", "status": "failed", "previous": "pending", "value": 1, "score": 0, "seq": 1}
    record = StateRecord(time="2026-03-01T10:00:00.000Z", scope="oven", run="r1", reason="long " * 50, **fields)
    assert max(map(len, Timeline(color=False, width=80).lines(record))) <= 80
    assert "\x1b[31m✗ heat failed" in Timeline(color=True).lines(record)[1]


def test_users_text_stays_text(replay):
    events = [heat(0, "\x1b[2J\n[bold]", run="=1+1\x1b]0;x\x07"), heat(1, -5, run="a;@b"), heat(2, " -2+3")]
    shown = replay(events, form="timeline").out
    assert "\x1b" not in shown
    assert "=1+1\\x1b]0;x\\x07" in shown

    text = replay(events, form="csv").out
    rows = [row for row in csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))) if row["kind"] == "state"]
    assert [(row["run"][:5], row["value"]) for row in rows] == [
        ("'=1+1", "\\x1b[2J\\n[bold]"),
        ("a;@b", "-5"),
        ("r1", "' -2+3"),
    ]
    assert '"a;@b"' in text


def test_progress_is_drawn_only_on_a_terminal(replay, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_AT_FIRST", 0)
    assert replay([heat(0, 20)]).err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    drawn = replay([heat(0, 20)]).err
    assert "100%  Scanning e.jsonl" in drawn
    assert drawn.endswith("\r\x1b[K")


def test_a_real_process_with_a_pipe_and_a_plain_terminal(replay):
    finished = subprocess.run(
        [sys.executable, "-m", "keystate", "replay", "--rules", "oven.yaml", "/dev/stdin"],
        input=lines(heat(5, 20, run="é"), heat(0, 95, run="é")),
        capture_output=True,
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
    )
    assert (finished.returncode, finished.stderr) == (0, b"")
    assert finished.stdout.index(b"heat failed") < finished.stdout.index(b"heat healthy")


@pytest.mark.parametrize("by_until", [True, False])
def test_a_long_silence_is_streamed_and_gives_the_records_of_one_leap(by_until):
    scope, later = compile_scope(RULES), TEN + 1000 * 3_600_000
    pause = parse_event({"scope": "oven", "run": "r1", "type": "control", "command": "pause"})
    pause = replace(pause, received=TEN)
    runtime, leaping = Replay({"oven": scope}), Partition()
    runtime.apply(pause)
    leaping.apply(rules_entry(scope, TEN))
    leaping.apply(pause)

    tick = (later, Tick(received=later), b"", "", 0)
    records = chain.from_iterable(runtime.finish(later)) if by_until else runtime.judge([tick])
    first = list(islice(records, 5))
    assert runtime.partition.clock < TEN + 10 * 3_600_000
    assert [*first, *records] == list(leaping.apply(Tick(received=later)))


def test_events_without_any_time_are_pointed_out(command):
    Path("timeless.yaml").write_text(RULES)
    finished = command("replay", "--rules", "timeless.yaml", "-", stdin=lines(heat(0, 20, time=None, ts=5)))
    assert finished.code == 0
    assert "no 'time'" in finished.err
