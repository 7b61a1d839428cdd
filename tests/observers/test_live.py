import asyncio
import json
import threading

import pytest

from keystate.observers import Handoff, Seen, Step, observer
from keystate.observers.backlog import Backlog, Job
from keystate.observers.definition import CannotObserve, CannotScore
from keystate.observers.positions import Positions
from keystate.observers.scoring import Scorer
from keystate.rules.model import in_sample
from tests.observers.desk import RULES, event, handoff, running, value
from tests.support.embedded import KEYSTATE, Server, clean_environment, eventually, keystate
from tests.support.servers import Process
from tests.support.tokens import grant


def only(run, score, **options):
    """An observer that leaves the runs of other tests alone."""
    options = {"state": "quality"} | options
    return observer("desk", **options)(lambda seen: score(seen) if seen.event["run"].startswith(run) else None)


def test_it_sees_the_work_and_its_score_sets_off_a_policy(desk, run):
    seen = []
    with running(desk, only(run, lambda each: seen.append((each, each.calls)) or (0.25, 0.5), on=Handoff("onward"))):
        desk.send(event(run, "start", invariants={"task": "t"}, labels={"a": 1}), event(run, "step", name="search"))
        desk.send(handoff(run, "elsewhere", edge="other"), handoff(run, {"title": "T"}))
        (action,) = desk.actions("desk", run, wait="60s")
    ((work, calls),) = seen
    assert (work.payload, work.invariants, work.labels) == ({"title": "T"}, {"task": "t"}, {"a": 1})
    assert [call["name"] for call in calls] == ["search"]
    assert action["reason"].startswith("quality is 0.25")


def test_a_score_of_work_that_was_redone_meanwhile_is_dropped(desk, run):
    began, redone, scored = threading.Event(), threading.Event(), []

    def slow(seen):
        began.set()
        redone.wait(60)
        scored.append(seen.payload)
        return seen.payload

    with running(desk, only(run, slow)):
        desk.send(handoff(run, 0.1, id="first"))
        assert began.wait(60)
        desk.send(handoff(run, 0.2), handoff(run, 0.9), handoff(run, 0.1, id="first"))
        redone.set()
        assert eventually(lambda: value(desk, run)) == 0.9
    assert (scored, desk.actions("desk", run)) == ([0.1, 0.9], [])


def test_it_resumes_where_it_stopped_skips_ended_runs_and_counts_once(desk, run, tmp_path):
    scored, file = [], tmp_path / "positions.json"
    judge = only(run, lambda seen: scored.append(seen.payload) or seen.payload)

    def unread():
        after = json.loads(file.read_text())["positions"].get("desk/quality")
        return desk.get("/v1/stream", after=after, type="handoff")["items"]

    with running(desk, judge, positions=file):
        desk.send(handoff(run, 0.8))
        eventually(lambda: value(desk, run) and unread() == [])
    desk.send(handoff(f"{run}-over", 0.1), event(f"{run}-over", "end", outcome="success"), handoff(f"{run}-2", 0.9))
    with running(desk, judge, positions=file):
        eventually(lambda: value(desk, f"{run}-2"))
    assert scored == [0.8, 0.9]
    with running(desk, judge):
        (ignored,) = eventually(lambda: desk.records("desk", run, "ignored"))
    assert ignored["reason"] == "duplicate"


def test_a_failure_reports_nothing_and_does_not_stop_it(desk, run, caplog):
    with running(desk, only(run, lambda seen: 1 / seen.payload, concurrency=1)):
        desk.send(handoff(f"{run}-raises", 0), handoff(f"{run}-misfit", 0.1), handoff(run, 1))
        eventually(lambda: value(desk, run))
    reasons = [record.reason for record in caplog.records if record.message == "could not score"]
    assert [reason[:21] for reason in reasons] == ["ZeroDivisionError: di", "its value breaks the "]
    assert [value(desk, f"{run}-{ending}") for ending in ("raises", "misfit")] == [None, None]


def test_it_keeps_to_its_concurrency_and_sample(desk, run):
    inside, most, pair = set(), [], threading.Barrier(2)

    def score(seen):
        inside.add(seen.event["run"])
        pair.wait(60)
        most.append(len(inside))
        pair.wait(60)
        inside.remove(seen.event["run"])
        return 0.1

    names = [f"{run}-{number}" for number in range(100)]
    chosen, others = ([name for name in names if in_sample("on_task", name, 0.5) is kind][:6] for kind in (True, False))
    with running(desk, only(run, score, state="on_task", on=Step(), sample=0.5, concurrency=2)):
        desk.send(*(event(name, "step", name="search") for name in others + chosen))
        eventually(lambda: all(value(desk, name, "on_task") for name in chosen))
    assert most == [2] * 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": "qualty"}, "Did you mean 'quality'"),
        ({"on": Step()}, "but the state observes"),
        ({"state": "on_task"}, "nothing says what to score"),
        ({"state": "on_task", "on": Handoff("onwards")}, "Did you mean 'onward'"),
    ],
)
def test_one_that_does_not_fit_the_scope_does_not_start(desk, options, message):
    with pytest.raises(CannotObserve, match=message), running(desk, only("", len, **options)):
        pass


def scored(function, **options):
    return Scorer(observer("desk", state="quality", **options)(function)).score(Seen(0.5))


@pytest.mark.parametrize("given", [float("nan"), {"a": float("inf")}, object(), (1, 2), (1, "sure"), (1, 1, 1)])
def test_what_would_be_a_failed_reading_is_the_observers_failure(given):
    with pytest.raises(CannotScore):
        scored(lambda _: given)


def test_an_async_function_works_and_a_hanging_one_times_out():
    async def score(seen):
        return await asyncio.sleep(0, seen.payload)

    assert scored(score) == (0.5, None)
    over = threading.Event()
    with pytest.raises(CannotScore, match="time-out of 10ms"):
        scored(lambda _: over.wait(60), timeout="10ms")
    over.set()


def test_the_position_never_passes_work_that_is_not_done():
    saved = []
    backlog = Backlog(saved.append)
    for page in "ab":
        backlog.add([Job(page, page, {})], page, more=False)
    first, second = backlog.take(), backlog.take()
    backlog.finish(second)
    assert saved == []
    backlog.finish(first)
    assert saved == ["b"]


def test_another_file_is_not_overwritten_with_positions(tmp_path):
    (file := tmp_path / "events.jsonl").write_text('{"scope": "desk"}')
    with pytest.raises(CannotObserve, match="left as it is"):
        Positions(file)
    assert file.read_text() == '{"scope": "desk"}'


@pytest.mark.chaos
def test_the_command_with_tokens_outlives_a_restart_of_the_server_and_its_owner_hears_when_it_is_gone(tmp_path):
    source = tmp_path / "mine.py"
    source.write_text(
        "from keystate.observers import observer\n"
        "@observer('desk', state='quality')\n"
        "def score(seen): return seen.payload\n"
    )
    server = Server(tmp_path, RULES.replace("within: 1h", "within: 5s, owner: ml"), "--gap", "10m")
    agent, viewer = grant(server.data, "judge", "agent"), grant(server.data, "eyes", "viewer")
    server.http.headers["Authorization"] = f"Bearer {grant(server.data, 'root', 'admin')}"
    command = ["observe", source, "--url", server.url, "--token", agent, "--positions", tmp_path / "p.json"]
    with server:
        refused = keystate(*command)
        assert (refused.returncode, "--read-token" in refused.stderr) == (2, True)
        environment = clean_environment(KEYSTATE_READ_TOKEN=viewer)
        with Process([*KEYSTATE, *map(str, command)], tmp_path / "observe.log", "observing", environment) as process:
            server.restart()
            server.send(handoff("r", 0.1))
            assert server.actions("desk", "r", wait="60s")
            eventually(lambda: value(server, "r"))
            process.stop()
            assert "Traceback" not in process.output()
        before = len(server.actions("desk", "r"))
        server.send(handoff("r", 0.9))
        (alert,) = eventually(lambda: server.actions("desk", "r")[before:])
        assert (alert["command"], alert["owner"]) == ("observer_late", "ml")
