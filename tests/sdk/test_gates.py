import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from keystate import Aborted, AlreadyConfirmed, AsyncClient, Client, Refused, Unreachable, Unsettled
from tests.support.embedded import eventually


def pay(run, bank, amount=50, **options):
    with run.effect("payment", "p1", {"amount": amount}, **options) as effect:
        bank.append(effect.intent["amount"])
        effect.confirm({"charge": len(bank)})
    return effect.receipt


def status(sandbox):
    return [record.status for record in sandbox.records("effect")][-1:]


def restarted(sandbox):
    sandbox.records()
    return sandbox.client("payer").start("shop", "r1")


def test_a_handoff_is_judged_after_the_buffered_reports(client, run_id):
    run = client.start("shop", run_id)
    run.report("quality", 1)
    run.handoff("ship", {"weight": 3})
    run.report("quality", 0.5)
    with pytest.raises(Refused, match="Owner: logistics") as refused:
        run.handoff("ship", {"weight": 300})
    assert len(refused.value.reasons) == 2
    assert refused.value.runbook == "https://wiki.example/ship"


@pytest.mark.parametrize("ended", [False, True])
def test_running_again_gives_the_receipt_and_pays_nothing(sandbox, run, ended):
    bank = []
    receipt = pay(run, bank, Decimal("19.99"))
    if ended:
        run.end()
    with pytest.raises(AlreadyConfirmed) as again:
        pay(restarted(sandbox), bank, Decimal("19.99"))
    assert (again.value.receipt, bank) == (receipt, [19.99])
    assert sandbox.standing(run).counters["denials"] == 0
    with pytest.raises(Refused, match="another intent") as other:
        pay(restarted(sandbox), bank, 60)
    assert type(other.value) is Refused


@pytest.mark.parametrize("error", [None, TimeoutError, KeyboardInterrupt])
def test_a_block_without_a_receipt_is_unknown_and_not_entered_again(sandbox, run, error):
    def attempt():
        with run.effect("payment", "p1", {"amount": 50}):
            if error:
                raise error

    if error:
        with pytest.raises(error):
            attempt()
    else:
        attempt()
    assert status(sandbox) == ["reconciling"]
    with pytest.raises(Unsettled):
        pay(restarted(sandbox), [])


def test_an_empty_receipt_proves_nothing(sandbox, run):
    with pytest.raises(ValueError, match="empty receipt"), run.effect("payment", "p1", {"amount": 50}) as effect:
        effect.confirm({})
    assert status(sandbox) == ["reconciling"]


def test_what_was_not_committed_may_be_tried_again(sandbox, run):
    with run.effect("payment", "p1", {"amount": 50}) as effect:
        effect.not_committed("card declined")
    assert pay(run, []) == {"charge": 1}


def test_a_reconciler_settles_after_a_restart_and_the_runs_end(sandbox, run):
    with run, run.effect("payment", "p1", {"amount": 50}):
        pass
    sandbox.records()
    sandbox.client("payer").join("shop", "r1").reconciler("payment")(
        lambda effect: effect.confirm([effect.id, effect.intent])
    )
    eventually(lambda: status(sandbox) == ["confirmed"])
    assert sandbox.records("effect")[-1].receipt == ["p1", {"amount": 50}]


def test_a_reconciler_is_not_asked_while_the_call_is_still_on_its_way(sandbox, run):
    run.reconciler("payment")(lambda effect: effect.not_committed())
    with run.effect("payment", "p1", {"amount": 50}) as effect:
        sandbox.advance("31s")
        run.checkpoint()
        assert status(sandbox) == ["reconciling"]
        effect.confirm("late")
    run.checkpoint()
    assert status(sandbox) == ["confirmed"]


def test_a_slow_reconciler_cannot_free_a_later_attempt(sandbox, run):
    with run.effect("payment", "p1", {"amount": 50}):
        pass
    second_attempt = restarted(sandbox).effect("payment", "p1", {"amount": 50})

    @run.reconciler("payment")
    def slow(effect):
        quick = restarted(sandbox)
        quick.reconciler("payment")(lambda effect: effect.not_committed())
        eventually(lambda: status(sandbox) == ["not_committed"])
        second_attempt.__enter__()
        effect.not_committed()

    run.checkpoint()
    assert status(sandbox) == ["sent"]


def test_a_late_not_committed_cannot_free_a_later_attempt(client, network, server, run_id):
    run = client.start("shop", run_id)
    with run.effect("payment", "p1", {"amount": 50}) as effect:
        network.fault = lambda body: 401
        effect.not_committed()
    claim = {"scope": "shop", "run": run_id, "type": "effect", "effect": "p1", "name": "payment"}
    server.send(*(claim | {"status": s, "intent": {"amount": 50}} for s in ("not_committed", "planned", "sent")))
    network.fault = lambda body: None
    eventually(lambda: "speaks of send 1" in str(server.records("shop", run_id, "gate")[-1]))
    assert run.standing().effects["p1"].status == "sent"


def test_a_plan_survives_a_restart_and_goes_on_once_approved(sandbox, run):
    bank = []
    with pytest.raises(Refused, match="still waits for approval"):
        pay(restarted(sandbox), bank, 500, wait=0, evidence={"invoice": 7}, recommendation="approve")
    planned = sandbox.standing(run).effects["p1"]
    assert "invoice" in str(planned.evidence)
    assert planned.recommendation == "approve"
    with ThreadPoolExecutor() as pool:
        paying = pool.submit(pay, restarted(sandbox), bank, 500)
        sandbox.review(run, "p1", "approve")
        paying.result(30)
    assert (bank, sandbox.standing(run).counters["denials"]) == ([500], 0)


@pytest.mark.parametrize(
    ("happens", "error", "text"),
    [
        (lambda sandbox, run: sandbox.review(run, "p1", "reject", note="too much"), Refused, "denied.*too much"),
        (lambda sandbox, run: sandbox.advance("16m"), Refused, "expired"),
        (lambda sandbox, run: sandbox.control(run, "abort"), Aborted, "aborted"),
    ],
)
def test_a_wait_for_approval_can_end_badly(sandbox, run, happens, error, text):
    bank = []
    with ThreadPoolExecutor() as pool:
        paying = pool.submit(pay, run, bank, 500)
        eventually(lambda: status(sandbox))
        happens(sandbox, run)
        with pytest.raises(error, match=text):
            paying.result(30)
    assert bank == []


def test_an_effect_waits_while_its_run_is_paused(sandbox, run):
    sandbox.control(run, "pause")
    with pytest.raises(Refused, match="resumed"):
        pay(run, [], wait=0)
    sandbox.control(run, "resume")
    assert pay(run, []) == {"charge": 1}


def test_an_intent_that_is_not_data_is_never_sent(sandbox, run):
    with pytest.raises(TypeError, match="intent must be JSON"):
        pay(run, [], object())
    assert sandbox.records("gate") == []


def test_of_many_rivals_one_pays(server, run_id):
    bank = []

    def rival(_):
        with Client(server.url, timeout=60) as client:
            try:
                return pay(client.start("shop", run_id), bank)
            except Refused:
                return None

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(rival, range(6))).count({"charge": 1}) == 1
    assert bank == [50]


async def test_a_cancelled_wait_never_asks_leave(sandbox):
    run = sandbox.async_client("payer").start("shop", "r1")

    async def paying():
        async with run.effect("payment", "p1", {"amount": 500}) as effect:
            effect.confirm("paid")

    task = asyncio.create_task(paying())
    await asyncio.to_thread(eventually, lambda: status(sandbox))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    sandbox.review(run, "p1", "approve")
    await paying()
    assert [record.claim for record in sandbox.records("gate")] == ["planned", "approve", "sent", "confirmed"]


async def test_leave_that_comes_after_a_cancellation_is_given_back(server, network, run_id):
    asked, cancelled = threading.Event(), threading.Event()

    def delay(body):
        if b'"sent"' in body:
            asked.set()
            cancelled.wait(60)

    network.fault = delay
    async with AsyncClient(network.url, timeout=60) as client:
        entering = asyncio.create_task(client.start("shop", run_id).effect("payment", "p1", {"amount": 5}).__aenter__())
        await asyncio.to_thread(asked.wait, 60)
        entering.cancel()
        with pytest.raises(asyncio.CancelledError):
            await entering
        cancelled.set()
        eventually(lambda: server.standing("shop", run_id)["effects"]["p1"]["status"] == "not_committed")


def test_lost_replies_are_asked_for_again_under_the_same_id(client, network, run_id):
    run, bank = client.start("shop", run_id), []
    client.flush()
    network.faults += ["lose the reply", None, "lose the reply", 504, None, "lose the reply"]
    pay(run, bank)
    ids = {json.loads(body)["id"] for _, _, body in network.requests if b'"sent"' in body}
    assert (bank, len(ids), run.standing().effects["p1"].status) == ([50], 1, "confirmed")


def test_a_gate_that_cannot_be_reached_refuses(network, run_id):
    network.fault = lambda body: "down"
    with Client(network.url, timeout=0.2, exit_timeout=0) as client:
        run, bank = client.start("shop", run_id), []
        with pytest.raises(Unreachable):
            run.handoff("ship", {"weight": 1})
        with pytest.raises(Unreachable):
            pay(run, bank)
    assert bank == []


def test_a_receipt_that_cannot_be_delivered_is_kept_until_it_can(client, network, run_id):
    run = client.start("shop", run_id)
    with run.effect("payment", "p1", {"amount": 50}) as effect:
        network.fault = lambda body: 401
        effect.confirm("paid")
    assert client.stats.waiting == 1
    network.fault = lambda body: None
    assert run.standing().effects["p1"].receipt == "paid"


def test_an_agent_killed_after_paying_does_not_pay_again(server, client, run_id):
    script = """if True:
        import os, sys
        from keystate import Client
        with Client(sys.argv[1], timeout=60).start("shop", sys.argv[2]).effect("payment", "p1", {"amount": 50}):
            os._exit(9)
    """
    assert subprocess.run([sys.executable, "-c", script, server.url, run_id], check=False).returncode == 9
    with pytest.raises(Unsettled):
        pay(client.start("shop", run_id), [])


def test_a_second_run_is_told_which_run_has_paid_and_a_promise_goes_to_a_person(sandbox, run):
    with run.effect("refund", "p1", {"order": 7}) as effect:
        effect.confirm("I promise")
    assert effect.status == "human_review"
    with pytest.raises(Refused) as refused, sandbox.client().start("shop", "r2").effect("refund", "p1", {"order": 7}):
        pytest.fail("it was paid twice")
    assert refused.value.held_by == "r1"


def test_a_receiver_reads_the_latest_allowed_handoff_and_keeps_to_its_authority(client, run_id):
    run = client.start("shop", run_id, invariants={"region": "eu"})
    clerk, payer = run.as_agent("clerk"), run.as_agent("payer")
    assert payer.received("to_payer") is None
    clerk.handoff("to_payer", {"order": 1}, context={"objective": "pay"}, authority={"payment": {"amount": 20}})
    with pytest.raises(Refused):
        payer.handoff("to_payer", {"order": 2}, authority={"payment": {}})
    handoff = payer.received("to_payer")
    assert (handoff.payload, handoff.context) == ({"order": 1}, {"objective": "pay"})
    assert (handoff.invariants, len(handoff.hash)) == ({"region": "eu"}, 64)
    with pytest.raises(Refused, match="up to amount 20"):
        pay(payer, [], 21)
    assert pay(payer, [], 20)


def test_async_agents_challenge_answer_and_withdraw_claims(server, run_id):
    async def argue():
        async with AsyncClient(server.url, timeout=60) as client:
            run = client.start("shop", run_id)
            clerk, payer = run.as_agent("clerk"), run.as_agent("payer")
            await clerk.handoff("to_payer", context={"claims": [{"id": "a"}, {"id": "b"}]})
            for claim in (await payer.received("to_payer")).context["claims"]:
                await payer.challenge(claim["id"], missing_evidence="an invoice")
            with pytest.raises(Refused, match="has not answered"):
                await payer.accept_evidence("a")
            await clerk.answer_challenge("a", {"invoice": 7})
            await payer.accept_evidence("a")
            await clerk.withdraw_claim("b")
            return (await run.standing()).challenges

    assert [challenge.status for challenge in asyncio.run(argue())] == ["accepted", "withdrawn"]
