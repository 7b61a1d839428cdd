"""Which runs are stuck, and how `loop_detection` climbs. The cases are written for these tests, and model-labelled."""

import pytest

from tests.support.story import Story

RULES = """
use: [loop_detection]
steps: {may_repeat: [wait_for_build]}
states: {quality: {criteria: {healthy: value > 0}, optional: true}}
edges: {to_editor: {from: writer, to: editor}, to_writer: {from: editor, to: writer}}
"""
WORDS = ["oak", "ash", "elm", "fir", "yew", "box", "teak", "pine", "lime", "larch", "birch", "maple"]


def call(name, given, output="ok", agent="a"):
    return {"type": "step", "name": name, "input": given, "output": output, "agent": agent}


def failure(name, given, message):
    return {"type": "step", "name": name, "input": given, "error": {"message": message}, "agent": "a"}


def transfer(n, given):
    sender, receiver = ("writer", "editor") if n % 2 else ("editor", "writer")
    return call(f"transfer_to_{receiver}", given, "transferred", sender)


def handoff(n, payload):
    return {"type": "handoff", "edge": "to_editor" if n % 2 else "to_writer", "payload": payload}


def lookup(n, hit):
    name = WORDS[n]
    return call("stock", {"wood": name}, {"left": n}) if hit else failure("stock", {"wood": name}, f"{name}: not found")


STUCK = {
    "the same call": lambda n: [call("find", {"q": "x"}, [])],
    "a new request id": lambda n: [call("find", {"q": "x", "requestId": f"{n * 7919:x}-a"}, "none")],
    "a new id in a header": lambda n: [call("shell", f"curl -H 'X-Request-Id: r{n}' shop/1", "{}")],
    "a new timestamp in the input": lambda n: [call("find", {"q": "x", "timestamp": 1700000000 + n})],
    "a new time in the result": lambda n: [call("status", {}, {"state": "new", "at": f"2026-01-01T10:00:{n:02}Z"})],
    "a new id in JSON text": lambda n: [call("find", "x", f'{{"rows": [], "trace_id": "ab{n}", "took_ms": {n}}}')],
    "the same tests, timed": lambda n: [call("shell", "pytest", f"1 failed, 3 passed in 0.{n + 10}s")],
    "new inputs, one error": lambda n: [failure("sql", f"select {WORDS[n]}", "permission denied")],
    "an error with numbers": lambda n: [failure("get", {"id": n}, f"503 from 10.0.0.{n} after {n}2 ms")],
    "a query reworded": lambda n: [failure("search", f"old {WORDS[n]} desk", f"no match for 'old {WORDS[n]} desk'")],
    "nothing but misses": lambda n: [lookup(n, False)],
    "a cycle": lambda n: [call("read", "a", "A"), call("plan", "b", "B"), failure("run", "c", "no")],
    "transfers in new words": lambda n: [transfer(n, {"reason": f"not ours: {WORDS[n]}"})],
    "handoffs in new words": lambda n: [handoff(n, {"ticket": 8, "note": WORDS[n]})],
}
PROGRESSING = {
    "a poll that moves": lambda n: [call("status", {"job": 1}, {"percent": n})],
    "a poll that fails as it moves": lambda n: [failure("fetch", {"job": 1}, f"not ready: {n}% done")],
    "a tool that may wait": lambda n: [call("wait_for_build", {}, "running")],
    "a sleep between polls": lambda n: [call("sleep", 5, ""), call("status", 1, n)],
    "edit and test": lambda n: [call("edit", {"fix": WORDS[n]}, ""), failure("shell", "pytest", "1 failed")],
    "paging": lambda n: [call("list", {"page": n, "request_id": f"r{n}"}, [])],
    "paging by time": lambda n: [call("logs", {"since": f"2026-01-01T10:{n:02}:00Z", "app": "x"}, [])],
    "a batch": lambda n: [call("email", {"to": WORDS[n]}, "Your message has been queued for delivery.")],
    "a batch by UUID": lambda n: [call("close", {"id": f"123e4567-e89b-12d3-a456-4266141740{n:02}", "why": "old"})],
    "a batch of requests": lambda n: [call("approve_request", {"request_id": n, "note": "fine by me"})],
    "a batch by its one argument": lambda n: [call("archive", {"trace_id": f"t{n}"})],
    "a batch with misses": lambda n: [lookup(n, n in (0, 5, 10))],
    "inputs that are not recorded": lambda n: [{"type": "step", "name": "email"}],
    "errors that are not recorded": lambda n: [{"type": "step", "name": "email", "error": {"kind": "tool_error"}}],
    "many agents reading one brief": lambda n: [call("read", "brief", "Write.", agent=WORDS[n])],
    "files read twice": lambda n: [call("read", n % 6, WORDS[n % 6])],
    "rounds that change the draft": lambda n: [handoff(n, {"draft": WORDS[n // 2]})],
    "rounds that a model writes": lambda n: [{"type": "model", "output": WORDS[n] * 100}, transfer(n, {})],
    "rounds that are scored": lambda n: [{"state": "quality", "value": n + 1}, transfer(n, {})],
}


def played(events_of, rounds=12):
    story = Story(RULES)
    for n in range(rounds):
        for fields in events_of(n):
            story.send(n * 10, **fields)
        story.restart()
    story.wait(1000)
    return story


@pytest.mark.parametrize("case", STUCK)
def test_a_loop_is_retried_and_then_taken_over(case):
    assert played(STUCK[case]).fired()[:2] == ["loop_retry", "loop_escalate"]


@pytest.mark.parametrize("case", PROGRESSING)
def test_progress_is_left_alone(case):
    assert played(PROGRESSING[case]).fired() == []


@pytest.mark.parametrize(
    ("case", "rounds", "reason"),
    [
        ("the same call", 4, 'find gave the same result 4 times for {"q":"x"}.'),
        ("new inputs, one error", 3, "sql failed 3 times in a row with the same error: permission denied."),
        ("a cycle", 3, "The last 5 calls brought nothing new: they repeat earlier calls of read, plan and run."),
        ("handoffs in new words", 6, "editor and writer passed the same work on 4 more times, with nothing new."),
    ],
)
def test_the_reason_names_the_call_and_the_count_and_time_alone_moves_nothing(case, rounds, reason):
    assert played(STUCK[case], rounds - 1).fired() == []
    story = played(STUCK[case], rounds)
    assert [action.reason for action in story.of("action")] == [reason]
    assert story.standing().stuck_reason


def test_the_ladder_climbs_on_calls_after_the_wait_and_starts_again_after_progress():
    story = Story("use: [{pattern: loop_detection, with: {limit: 100}}]")

    def repeat(*times):
        for seconds in times:
            story.send(seconds, **call("find", "x"))
        return [(action.policy, action.attempt, action.time[14:19]) for action in story.of("action")]

    assert repeat(0, 1, 2, 3, 4, 100) == [("loop_retry", 1, "00:03"), ("loop_retry", 2, "01:40")]
    story.send(200, **call("find", "y"))
    assert (story.of("resolved")[-1].reason, story.standing().stuck_reason) == ("recovered", None)
    assert repeat(201, 202, 203, 300, 310, 400)[2:] == [
        ("loop_retry", 1, "03:23"),
        ("loop_retry", 2, "05:00"),
        ("loop_escalate", 1, "06:40"),
    ]


def test_a_resumed_run_that_goes_on_looping_calls_the_person_again():
    story = played(STUCK["the same call"], 6)
    story.send(1001, type="control", command="resume")
    for repeats in (1, 2, 3):
        story.send(1001 + repeats, **call("find", {"q": "x"}, []))
        assert story.fired().count("loop_escalate") == (2 if repeats == 3 else 1)


def test_what_is_remembered_does_not_grow():
    story, sizes = Story(RULES), []
    for n in range(1000, 1200):
        story.send(**call("read", n, n))
        story.restart()
        sizes.append(len(story.store.parts("story", "r")["run"]))
    assert sizes[-1] <= sizes[50] + 8
