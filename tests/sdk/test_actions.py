import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from keystate import Aborted, AsyncClient


def acks(sandbox):
    return [(record.status, record.note) for record in sandbox.records("ack")]


def test_a_handler_runs_once_and_acknowledges(sandbox):
    client, heard = sandbox.client("writer"), []
    run = client.start("shop", "r1")
    run.on("retry")(heard.append)
    run.on("retry", command="OTHER")(heard.append)
    run.as_agent("someone_else").on("retry")(heard.append)
    run.report("quality", 0.5)
    run.checkpoint()
    client.join("shop", "r1").checkpoint()
    assert [(action.command, action.parameters) for action in heard] == [("REWRITE", {"model": "same"})]
    assert acks(sandbox) == [("done", None)]


def test_a_handler_that_fails_says_so_and_gets_the_next_attempt(sandbox, run):
    @run.on("retry")
    def rewrite(action):
        if action.attempt == 1:
            raise RuntimeError("no luck")
        run.report("quality", 0.9)
        run.checkpoint()

    run.report("quality", 0.5)
    run.checkpoint()
    assert acks(sandbox) == [("failed", "RuntimeError: no luck"), ("done", None)]


def test_one_checkpoint_sees_failed_retries_through_to_the_takeover(sandbox, run):
    run.on("retry")(lambda action: False)
    run.report("quality", 0.5)
    with pytest.raises(TimeoutError, match="still paused"):
        run.checkpoint(timeout=0)
    assert [action.policy for action in sandbox.actions()] == ["again", "again", "person"]


@pytest.mark.parametrize(
    ("before", "attempts"),
    [
        (lambda run, sandbox: None, [1]),
        (lambda run, sandbox: run.ack(run.actions()[0]), []),
        (lambda run, sandbox: run.report("quality", 0.9), []),
        (lambda run, sandbox: sandbox.advance("61s"), [2]),
    ],
    ids=["open", "acknowledged", "resolved", "superseded"],
)
def test_a_restart_obeys_only_what_is_still_open(sandbox, run, before, attempts):
    run.report("quality", 0.5)
    before(run, sandbox)
    sandbox.records()
    restarted, heard = sandbox.client("writer").start("shop", "r1"), []
    restarted.on("retry")(heard.append)
    restarted.checkpoint()
    assert [action.attempt for action in heard] == attempts


def test_a_downgrade_sets_the_mode_even_after_a_restart(sandbox, run):
    run.report("hurried", True)
    (downgrade,) = run.actions()
    run.ack(downgrade)
    assert (run.mode, run.actions()) == ("brief", [])
    restarted = sandbox.client().join("shop", "r1")
    restarted.checkpoint()
    assert restarted.mode == "brief"


def test_a_downgrade_that_removes_its_own_reason_is_still_heard(sandbox):
    sandbox.load_text("""
        version: 1
        scope: lenient
        states: {words: {criteria: {healthy: value > 500 or run.mode == "brief"}}}
        policies: [{id: shorten, when: words.failed, action: {type: downgrade, target: writer, mode: brief}}]
    """)
    run = sandbox.client().start("lenient")
    run.report("words", 200)
    assert [record.reason for record in sandbox.records("resolved")] == ["recovered"]
    assert [action.mode for action in run.actions()] == ["brief"]


def test_a_checkpoint_waits_out_a_takeover_that_every_agent_hears(sandbox, run):
    heard = []
    for agent in ("writer", "planner"):
        run.as_agent(agent).on("takeover")(lambda action, agent=agent: heard.append(agent))
    run.report("quality", 0.1)
    with pytest.raises(TimeoutError, match="still paused"):
        run.checkpoint(timeout=0.05)
    assert sorted(heard) == ["planner", "writer"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run.checkpoint)
        sandbox.control(run, "resume")
        assert waiting.result(30) is None


def test_an_abort_runs_the_clean_up_and_raises(sandbox, run):
    cleaned = []
    run.on("abort")(cleaned.append)
    run.report("doomed", True)
    with pytest.raises(Aborted, match="doomed"), run:
        run.checkpoint()
    assert len(cleaned) == 1
    assert sandbox.records("ignored") == []


def test_mistaken_handlers_are_refused(run):
    async def handler(action):
        pass

    with pytest.raises(ValueError, match="Use one of: retry"):
        run.on("alert")
    with pytest.raises(TypeError, match="AsyncClient"):
        run.on("retry")(handler)


def test_a_handler_is_woken_over_http_and_its_thread_goes_with_the_run(client, run_id):
    heard = []
    woken = threading.Event()
    with client.start("shop", run_id, agent="writer") as run:
        run.on("retry")(lambda action: (heard.append(threading.current_thread()), woken.set()))
        run.report("quality", 0.5)
        assert woken.wait(60)
    heard[0].join(15)
    assert not heard[0].is_alive()


async def test_an_async_agent_is_retried_and_taken_over(server, run_id):
    async with AsyncClient(server.url, agent="writer", patience=60) as client:
        async with client.start("shop", run_id) as run:

            @run.on("retry")
            async def rewrite(action):
                await asyncio.sleep(0)
                run.report("quality", 0.1)

            # No checkpoint here: if the handler's report came first, it would wait for the resume.
            run.report("quality", 0.5)
            assert [action.type for action in await run.actions(wait=60)] == ["takeover"]
            waiting = asyncio.create_task(run.checkpoint())
            await asyncio.sleep(0.1)
            assert not waiting.done()
            server.send({"scope": "shop", "run": run_id, "type": "control", "command": "resume"})
            await waiting
            run.report("quality", 1)
        assert (await run.standing()).verified
