import gzip
import json
import shlex
from pathlib import Path

import pytest

from keystate.registry.files import load_scopes
from tests.support import PUBLIC_DATA
from tests.support.learning import Story, command

AIRLINE = PUBLIC_DATA / "runs/airline.jsonl.gz"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(story, *more):
    Path("runs.jsonl").write_text(story.text())
    done = command("init", "--from", "runs.jsonl", *more)
    assert done.code == 0, done.err
    return done.out, load_scopes([Path("rules")])[story.scope]


def conditions(scope):
    return {policy.id: (policy.when.text, policy.type) for policy in scope.policies.values()}


def follow(out):
    """Runs the `analyze` command that `init` printed."""
    line = next(line for line in out.splitlines() if "keystate analyze" in line)
    return command(*shlex.split(line)[1:], "--format", "json").json


def repeat(story, name, times, output="same"):
    for _ in range(times):
        story.add("step", name=name, input={"id": 1}, output=output)
    return story


def trace(number, calls, scope=None):
    def span(index, **fields):
        times = dict.fromkeys(("startTimeUnixNano", "endTimeUnixNano"), str((1_772_359_200 + index) * 10**9))
        return {"traceId": f"{number:032x}", "spanId": f"{index:016x}", "name": "span", **times, **fields}

    def attributes(said):
        return [{"key": key, "value": {"stringValue": value}} for key, value in said.items() if value]

    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find", "gen_ai.tool.call.result": "no"}
    spans = [
        span(index, parentSpanId=f"{99:016x}", attributes=attributes(tool | {"gen_ai.tool.call.arguments": "[1]"}))
        for index in range(1, calls + 1)
    ]
    resource = {"attributes": attributes({"keystate.scope": scope})}
    return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [*spans, span(99)]}]}]}) + "\n"


def transcript(**fields):
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "x"}]
    return json.dumps({"messages": messages, **fields}) + "\n"


def test_it_fits_the_good_runs_and_counts_the_runs_that_it_would_disturb():
    story = Story()
    for number in range(30):
        story.start().add("model", cost=0.01 * (1 + number % 4)).add("step", name="think", input=number, output="")
        repeat(story, "job_status", 6 if number < 2 else 1, "running").add("step", name="job_status", input={"id": 1})
        story.end()
    repeat(story.start(), "search", 8, []).end(False)
    story.start().add("model", cost=3).end(False)
    story.start().end(False)
    out, scope = init(story)

    assert (scope.may_be_empty, scope.may_repeat) == ({"think"}, {"job_status"})
    assert conditions(scope)["spend_escalate"] == ("run.cost >= 0.12", "takeover")
    assert "disturbed 0 of 30 good runs and 2 of 3 bad runs" in out
    assert "search gave the same result 4 times" in out
    assert command("check", "--strict", "rules").code == 0


@pytest.mark.parametrize(
    ("call", "limit"),
    [
        ({"kind": "model", "model": "ours", "input_tokens": 90, "output_tokens": 10}, "run.tokens >= 1000"),
        ({"kind": "model"}, "run.model_calls >= 10"),
        ({"kind": "step", "name": "a"}, "run.steps >= 10"),
        ({"kind": "step", "name": "a", "cost": 1.234e-7}, "run.cost >= 1.3e-06"),
    ],
)
def test_a_few_runs_give_a_wide_limit_that_pauses_nothing_on_the_best_measure_that_they_have(call, limit):
    _, scope = init(Story().start().add(**call).end())
    assert (limit, "alert") in conditions(scope).values()


def test_runs_without_outcomes_do_not_teach_it_that_loops_are_normal():
    story = Story()
    for _ in range(5):
        repeat(story.start(), "find", 9, [])
    out, scope = init(repeat(story.start(), "read", 2))
    assert (scope.may_repeat, scope.may_be_empty) == (set(), set())
    assert conditions(scope)["too_many_steps"][0] == "run.steps >= 20"
    assert "disturbed 5 of 6 runs with no outcome" in out


def test_one_good_run_that_loops_raises_the_limit_and_does_not_exempt_its_tool():
    _, scope = init(repeat(Story().start(), "sql", 7).end())
    assert (scope.may_repeat, conditions(scope)["loop_escalate"][0]) == (set(), "run.stuck_calls >= 12")


def test_it_lets_through_the_states_handoffs_and_long_pauses_of_good_runs():
    story = Story("a: b #c").start().report("quality", 0.1).add("handoff", edge="draft", agent="a")
    story.add("stage", stage="write", status="done").add("step", name='x": [😀', output="", after=7200)
    story.add("step", name="two\u2028lines", output="").end()
    out, scope = init(story)
    assert "disturbed 0 of 1 good run." in out
    assert scope.may_be_empty == {'x": [😀'}
    assert follow(out)["scopes"]["a: b #c"]["outcomes"] == {"success": 1}


def test_traces_and_transcripts_lead_to_a_report_by_the_command_that_it_prints():
    Path("a.gz").write_bytes(gzip.compress((trace(1, 1) + trace(2, 7)).encode()))
    Path("my chats.json").write_text(transcript(success=False) + transcript())
    done = command("init", "--from", "a.gz", "my chats.json", "--scope", "desk")
    assert "disturbed 0 of 1 bad run and 1 of 3 runs with no outcome" in done.out
    assert "keystate.scope=desk" in done.out
    report = follow(done.out)
    assert (report["rejected"], report["scopes"]["desk"]["outcomes"]) == (0, {"failure": 1, "success": 3})


def test_spans_keep_their_own_scope_and_may_come_on_standard_input():
    assert command("init", "--from", "-", "mine", stdin=(trace(1, 1, "own") + trace(2, 1)).encode()).code == 0
    assert set(load_scopes([Path("mine")])) == {"own", "agent"}


def test_scope_picks_one_of_several():
    Path("other.jsonl").write_text(Story("other").start().end().text())
    init(Story().start().end(), "other.jsonl", "--scope", "s")
    assert [path.name for path in Path("rules").iterdir()] == ["s.yaml"]


def test_what_cannot_be_read_is_named_and_the_rest_is_used():
    Path("chats.jsonl").write_text(transcript() + '{"nothing": 1}\n')
    done = command("init", "--from", "chats.jsonl")
    assert (done.code, "chats.jsonl:2" in done.err, Path("rules/agent.yaml").exists()) == (1, True, True)


@pytest.mark.parametrize(
    ("text", "more", "told"),
    [
        ("", [], "the file is empty"),
        ("hello\n", [], "not events, OpenTelemetry traces or transcripts"),
        ('[{"span_id": "1", "name": "a"}]', [], "not in the OTLP format"),
        (trace(1, 0), [], "No span is a tool call"),
        (Story().start().text(), ["--scope", "t"], "They have 's'"),
        (Story().start().text(), ["missing.json"], "no such file"),
        (Story().start().text() + Story("t").start().text(), ["one.yaml"], "Choose one with --scope"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(text, more, told):
    Path("given").write_text(text)
    done = command("init", "--from", "given", *more)
    assert (done.code, told in done.err, [path.name for path in Path().iterdir()]) == (2, True, ["given"]), done.err


def test_it_overwrites_neither_a_scope_nor_saved_events():
    Path("chats.json").write_text(transcript())
    for name in ("a.yaml", "b.events.jsonl"):
        Path(name).write_text("mine")
        assert "exists already" in command("init", "--from", "chats.json", f"{name[0]}.yaml").err
    assert sorted(path.read_text() for path in Path().glob("[ab].*")) == ["mine", "mine"]


@pytest.mark.skipif(not AIRLINE.exists(), reason="needs ../shared/data/runs")
def test_a_scope_from_half_of_the_airline_tasks_disturbs_no_good_run_of_the_others():
    events = [json.loads(line) for line in gzip.decompress(AIRLINE.read_bytes()).splitlines()]
    halves = {event["run"]: int(event["labels"]["task"]) % 2 for event in events if event["type"] == "start"}
    for half in (0, 1):
        Path(f"{half}.json").write_text(json.dumps([event for event in events if halves[event["run"]] == half]))
    assert command("init", "--from", "0.json").code == 0
    result = command("backtest", "--rules", "rules", "1.json", "--format", "json").json["scopes"]["airline"]
    assert result["good"] > 30
    assert sum(action["appears"]["good"]["count"] for action in result["actions"]) == 0
