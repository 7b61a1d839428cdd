"""Runs that wait, restart and nest."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

import keystate
from keystate import Aborted, AlreadyConfirmed, ApprovalPending, AsyncClient, Client, Refused, current_run
from keystate.sdk.transport.waiting import BLOCKING, block
from tests.sdk.test_gates import pay
from tests.support.embedded import eventually

JOBS = """
version: 1
scope: jobs
use: [{pattern: spend_limit, with: {cost: 1, escalate: abort}}]
states: {done: {criteria: {healthy: value}, optional: true}}
stages: {work: {states: [done], budget: 1m}}
effects: {payment: {approval: {when: intent.amount > 100, expires: 1h}}}
"""


@pytest.fixture
def jobs(sandbox):
    sandbox.load_text(JOBS)

    def in_a_new_process():
        sandbox.records()
        return sandbox.client("worker").start("jobs", "j1")

    return in_a_new_process


def test_a_suspended_run_outlives_its_block_and_its_next_start_takes_it_up(sandbox, jobs):
    with jobs() as run:
        run.as_agent("helper").suspend("The customer has to reply.")
    sandbox.advance("3d")
    assert [wait.reason for wait in sandbox.standing(run).waits] == ["The customer has to reply."]
    with jobs() as run:
        assert not sandbox.standing(run).waits
    assert (sandbox.standing(run).outcome, sandbox.actions()) == ("success", [])


def test_a_run_that_proceeds_or_fails_after_a_wait_ends(sandbox, jobs):
    def fail_while_waiting():
        with jobs() as run:
            run.suspend(until="1h")
            raise ConnectionError

    with pytest.raises(ConnectionError):
        fail_while_waiting()
    with jobs() as run:
        run.suspend()
        run.proceed()
    assert [record.outcome for record in sandbox.records("run") if record.outcome] == ["failure", "success"]


def test_a_job_that_is_run_again_keeps_its_spending_limit_and_its_receipts(sandbox, jobs):
    bank, spent = [], []

    def job():
        with jobs() as run:
            with pytest.raises(AlreadyConfirmed) if bank else nullcontext():
                pay(run, bank)
            for _ in range(50):
                run.step("work", cost=0.3)
                spent.append(0.3)
                run.checkpoint()
                if len(spent) == 2:
                    raise ConnectionError

    with pytest.raises(ConnectionError):
        job()
    with pytest.raises(Aborted):
        job()
    assert (len(spent), bank) == (4, [50])


def test_a_second_attempt_in_the_same_process_is_heard_and_ended(sandbox):
    client, heard = sandbox.client("writer"), []
    first = client.start("shop", "r1")
    first.report("hurried", True)
    first.end("failure")
    first.checkpoint()
    with client.start("shop", "r1") as run:
        run.on("retry")(heard.append)
        run.report("quality", 0.5)
        eventually(lambda: heard)
        assert run.mode == "normal"
    assert (sandbox.standing(run).attempt, sandbox.standing(run).outcome) == (2, "success")


def test_an_agent_is_told_that_a_run_that_succeeded_cannot_start_again(jobs, caplog):
    jobs().end()
    run = jobs()
    run.checkpoint()
    run.checkpoint()
    assert caplog.text.count("has already succeeded") == 1


@pytest.mark.parametrize(
    ("wait", "error"),
    [(lambda run: run.checkpoint(timeout=0.01), TimeoutError), (lambda run: pay(run, [], wait=0), Refused)],
)
def test_giving_up_on_a_pause_leaves_the_run_to_the_operator(sandbox, run, wait, error):
    sandbox.control(run, "pause")
    with pytest.raises(error), run:
        wait(run)
    assert sandbox.standing(run).status == "paused"


def test_a_stages_budget_stands_still_while_it_waits_for_approval(sandbox, jobs):
    run = jobs()
    with ThreadPoolExecutor() as pool, run.stage("work"):
        paying = pool.submit(pay, run, [], 500)
        eventually(lambda: any(not wait.effect for wait in sandbox.standing(run).waits))
        slack = sandbox.standing(run).stages["work"].slack
        run.step("a sibling")
        sandbox.advance("30m")
        sandbox.review(run, "p1", "approve")
        paying.result(30)
        assert (sandbox.standing(run).stages["work"].slack, list(sandbox.standing(run).waits)) == (slack, [])


@pytest.mark.parametrize("by_plan", [True, False])
def test_another_process_hears_the_decision_and_carries_the_effect_out(sandbox, jobs, by_plan):
    bank = []
    if by_plan:
        with jobs() as run:
            assert run.plan("payment", "p1", {"amount": 500}) == "planned"
    else:
        with pytest.raises(ApprovalPending), jobs() as run:
            pay(run, bank, 500, wait=0)
    sandbox.review(run, "p1", "approve")
    with jobs() as run:
        run.on("decision", command="approved")(lambda action: pay(run, bank, **action.parameters["intent"]))
        run.checkpoint()
        assert run.plan("payment", "p1", {"amount": 500}) == "confirmed"
    assert (bank, sandbox.standing(run).outcome, sandbox.standing(run).counters["denials"]) == ([500], "success", 0)


def test_a_child_is_a_step_of_its_parent_and_is_aborted_with_it(sandbox, jobs):
    with jobs() as run:
        with run.child("shop", "c1") as child:
            assert current_run() is child
            child.step("work", cost=0.25)
        assert current_run() is run
        assert [sandbox.standing(run).counters[name] for name in ("steps", "cost")] == [1, 0.25]
        second = run.child("shop")
        sandbox.control(run, "abort")
        with pytest.raises(Aborted):
            second.checkpoint()
    assert current_run() is None


def test_a_parent_waits_with_its_child(sandbox, jobs):
    with jobs() as run, run.child("shop", "c1") as child:
        child.suspend()
    assert (len(sandbox.standing(run).waits), sandbox.standing(run).outcome) == (1, None)
    with jobs() as run, run.child("shop", "c1") as child:
        pass
    assert sandbox.standing(run).outcome == sandbox.standing(child).outcome == "success"


def test_an_operator_sets_the_mode(sandbox, run):
    run.report("hurried", True)
    sandbox.control(run, "mode", mode="careful")
    assert ([action.type for action in run.actions()], run.mode) == (["mode"], "careful")


@keystate.tool
async def fetch(seconds, fails=False):
    await asyncio.sleep(seconds)
    if fails:
        raise ConnectionError
    return "page"


async def side_by_side():
    await asyncio.gather(fetch(0, fails=True), fetch(0.01), return_exceptions=True)


async def one_after_the_other():
    await asyncio.gather(fetch(0, fails=True), return_exceptions=True)
    await fetch(0)
    return "page"


@pytest.mark.parametrize(
    ("work", "retries"),
    [(side_by_side, ["tool_again"]), (one_after_the_other, []), (keystate.tool(one_after_the_other), [])],
    ids=["sibling", "fallback", "nested fallback"],
)
async def test_only_a_later_success_is_a_recovery(sandbox, work, retries):
    async with sandbox.async_client().start("shop", "r1") as run:
        await work()
        assert [action.policy for action in await run.actions()] == retries


async def test_many_runs_wait_on_a_few_threads_and_connections(server, run_id):
    heard, paid, threads = [], [], threading.active_count()

    async def work(number):
        async with client.start("shop", f"{run_id}-{number}") as run:
            run.on("resume")(lambda action: heard.append(current_run().id == action.run))
            run.report("quality", 0.1)
            await run.checkpoint()
            async with current_run().effect("payment", "p1", {"amount": 5}) as effect:
                paid.append(number)
                effect.confirm("paid")

    async with AsyncClient(server.url, patience=60, timeout=60) as client:
        everything = asyncio.gather(*map(work, range(100)))
        while len(client._session.follower._watched) < 200:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        assert (paid, threading.active_count() - threads <= 4) == ([], True)
        resume = {"scope": "shop", "type": "control", "command": "resume"}
        server.send(*(resume | {"run": f"{run_id}-{number}"} for number in range(100)))
        await everything
    assert (sorted(paid), heard) == (list(range(100)), [True] * 100)


def test_a_checkpoint_can_send_and_hear_in_one_request(client, network, server, run_id, monkeypatch):
    monkeypatch.setattr("keystate.sdk.transport.outbox._PACE", 60)
    run = client.start("shop", run_id)
    run.checkpoint()
    server.send({"scope": "shop", "run": run_id, "type": "control", "command": "abort"})
    network.requests.clear()
    client._session.reports.expect_flush()
    run.step("work")
    with pytest.raises(Aborted):
        run.checkpoint()
    assert len(network.requests) == 1


@pytest.mark.parametrize(
    ("fresh", "purpose", "later_event", "requests"),
    [(60, "model", False, 0), (0, "model", False, 1), (60, None, False, 1), (60, "model", True, 1)],
)
def test_a_look_ahead_serves_only_its_own_checkpoint_while_it_is_fresh_and_no_event_has_followed(
    client, network, run_id, monkeypatch, fresh, purpose, later_event, requests
):
    monkeypatch.setattr("keystate.sdk.transport.outbox._PACE", 60)
    monkeypatch.setattr("keystate.sdk.transport.follower._FRESH", fresh)
    run = client.start("shop", run_id)
    run.checkpoint()
    with client._session.follower.looking_ahead(run._channel, "model"):
        run._tell("control", command="abort")
    run._channel.ahead.query.answer.result(60)
    network.requests.clear()
    if later_event:
        client._session.reports.expect_flush()
        client.start("shop", run_id + "b")
    with pytest.raises(Aborted):
        block(run._inbox.checkpoint(None, BLOCKING, purpose))
    assert len(network.requests) == requests


def test_many_runs_are_read_in_one_request(server, run_id):
    with Client(server.url) as client:
        for name in "ab":
            client.start("shop", run_id + name).end()
    runs = [{"scope": "shop", "run": run_id + name, "after": after} for name, after in (("a", 0), ("b", 1), ("c", 0))]
    records = server.http.post("/v1/records", json={"runs": runs, "kinds": ["run"]}).json()["records"]
    assert [(each["run"][-1], each["status"]) for each in records] == [("a", "started"), ("a", "ended"), ("b", "ended")]
    for body in ({}, {"runs": [{"scope": "shop"}]}, {"runs": [], "wait": "soon"}):
        refused = server.http.post("/v1/records", json=body)
        assert (refused.status_code, "Send a body such as" in refused.text) == (400, True)
