import json

import pytest

from keystate.collector.transcripts.chat import ChatOptions
from keystate.collector.transcripts.files import import_chats

HELLO = {"role": "user", "content": "Hello"}


def calls(*each):
    made = [{"id": key, "type": "function", "function": {"name": name, "arguments": text}} for key, name, text in each]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(key, content):
    return {"role": "tool", "tool_call_id": key, "content": content}


@pytest.fixture
def imported(tmp_path):
    def imported(text, **options):
        (tmp_path / "chats.json").write_text(text if isinstance(text, str) else json.dumps(text))
        return list(import_chats([tmp_path / "chats.json"], ChatOptions("s", **options)))

    return imported


def events(imported):
    return [json.loads(line) for each in imported for line in each.lines]


def steps(imported):
    fields = ("name", "input", "output", "error")
    return [{key: event[key] for key in fields if key in event} for event in events(imported) if "name" in event]


def test_a_transcript_is_a_run_and_its_outcome_is_no_label(imported):
    messages = [HELLO, calls(("1", "find", '{"id": 7}')), result("1", "[]")]
    start, step, end = events(imported({"id": "c1", "model": "m", "reward": 1.0, "messages": messages}))
    assert (start["run"], start["labels"], end["outcome"]) == ("c1", {"model": "m"}, "success")
    assert (step["agent"], step["input"], step["output"]) == ("assistant", {"id": 7}, [])
    assert start["time"] < step["time"] == end["time"]


def test_results_find_their_calls_though_ids_repeat_and_some_never_come(imported):
    messages = [
        calls(("1", "lost", "{}")),
        calls(("1", "a", "not json"), ("2", "b", "{}")),
        result("2", "B"),
        result("1", [{"type": "text", "text": "A"}]),
    ]
    assert steps(imported(messages)) == [
        {"name": "lost", "input": {}},
        {"name": "b", "input": {}, "output": "B"},
        {"name": "a", "input": "not json", "output": "A"},
    ]


def test_the_older_and_the_newer_form_of_a_call(imported):
    older = [
        {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "function", "name": "f", "content": "1"},
    ]
    newer = [
        {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "1"},
    ]
    assert steps(imported(older)) == steps(imported(newer)) == [{"name": "f", "input": {}, "output": 1}]


@pytest.mark.parametrize(
    ("content", "failed"),
    [
        ("Error: no", True),
        ("KeyError: 'a'", True),
        ('{"error": "no"}', True),
        ('{"error": null}', False),
        ("Errors: 0", False),
    ],
)
def test_what_counts_as_an_error(imported, content, failed):
    assert ("error" in steps(imported([calls(("1", "f", "{}")), result("1", content)]))[0]) is failed


def test_a_refusal_is_a_step_and_a_huge_result_is_hashed(imported):
    huge, refusal = steps(imported([result("1", "x" * 600_000), {"role": "assistant", "refusal": "No."}]))
    assert set(huge["output"]) == {"sha256", "bytes"}
    assert refusal["error"] == {"kind": "refusal", "message": "No."}


def test_every_transcript_gets_a_run_of_its_own(imported):
    lists = f"{json.dumps([HELLO])}\n{json.dumps([HELLO])}\n"
    assert [event["run"] for event in events(imported(lists))] == ["chats-1", "chats-2"]
    twins = [{"id": name, "messages": [HELLO]} for name in ("a", "a-2", "a")]
    assert [event["run"] for event in events(imported(twins))] == ["a", "a-2", "a-3"]


def test_outcomes_are_never_made_up(imported):
    chat = {"messages": [HELLO], "review": {"ok": False}}
    assert not imported(chat)[0].ended
    assert events(imported(chat, outcome_field="review.ok"))[-1]["outcome"] == "failure"
    assert events(imported(chat, default_outcome="success"))[-1]["outcome"] == "success"


def test_a_transcript_keeps_its_own_times(imported):
    chat = [{**HELLO, "created": 1772359200}, {**result("1", "x"), "timestamp": "2026-03-01T10:05:00Z"}]
    assert [event["time"][11:16] for event in events(imported(chat))] == ["10:00", "10:05"]


def test_a_bad_transcript_names_its_line_and_the_rest_go_on(imported):
    good = json.dumps({"messages": [HELLO]})
    found = imported("\n".join([good, "{oops", '{"messages": [1]}', '{"turns": []}', good]))
    assert [(each.where[-2:], bool(each.lines)) for each in found if each.problem] == [
        (f":{line}", False) for line in (2, 3, 4)
    ]
    assert "message 1 has no 'role'" in found[2].problem
    assert len(events(found)) == 2


def test_remarks_and_fences_are_not_transcripts(imported):
    found = imported(f"```json\n// made today\n{json.dumps({'messages': [HELLO]})}\n```\n")
    assert [event["run"] for event in events(found)] == ["chats-1"]
    assert len(found) == 1


@pytest.mark.parametrize(("given", "outcome"), [("1.0", "success"), ("0", "failure"), (" Passed ", "success")])
def test_an_outcome_may_be_written_as_text(imported, given, outcome):
    assert events(imported({"reward": given, "messages": [HELLO]}))[-1]["outcome"] == outcome


@pytest.mark.parametrize(
    ("message", "unread"),
    [
        ({"role": "assistant", "content": [{"type": "toolCall", "name": "find"}]}, {"the type 'toolCall'": 1}),
        ({"role": "assistant", "tool_uses": [{"name": "a"}, {"name": "b"}]}, {"the field 'tool_uses'": 2}),
        ({"type": "teleport_call", "id": "1"}, {"the type 'teleport_call'": 1}),
        ({"role": "assistant", "tool_calls": [{"id": "1"}]}, {"a call without a name": 1}),
        ({"role": "assistant", "content": "Hi", "tool_calls": None, "function_call": None}, {}),
    ],
)
def test_calls_in_another_form_do_not_pass_for_a_run_without_steps(imported, message, unread):
    (found,) = imported({"messages": [HELLO, message, calls(("2", "f", "{}"))]})
    assert (found.unread, len(steps([found]))) == (unread, 1)


@pytest.mark.parametrize("given", [[{"type": "step", "name": "f"}], {"turns": []}, {"messages": [{"from": "gpt"}]}])
def test_an_unknown_format_is_refused_with_the_known_ones(imported, given):
    assert "Claude Code" in imported(given)[0].problem
