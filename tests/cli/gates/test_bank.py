"""`kill -9` of the agent, of keystate and of both, at every point between a payment's plan and its receipt."""

import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from keystate.analysis.audit import faults
from keystate.cli.remote import Remote, run_path
from tests.support.bank import Bank, Wire
from tests.support.cluster import Cluster
from tests.support.embedded import Server, clean_environment, eventually
from tests.support.servers import Process

RULES = """
version: 1
scope: payments
invariants: [ceiling]
effects:
  payment:
    checks: [intent.amount <= invariants.ceiling]
    validators: [{function: within_ceiling, timeout: 60s}]
    approval: {approvers: [finance], max_per_hour: 1000}
    receipt_within: 2s
    reconcile: {target: payer, attempts: 500, wait: 1s}
"""
POINTS = (*Wire.POINTS, "approval")
PATIENCE = 150
INSTALLED = {"PYTHONPATH": str(Path(__file__).with_name("shop"))}


@contextmanager
def embedded(folder):
    with Server(folder, RULES, "--grace", "1s", env=INSTALLED) as server:
        yield server


@contextmanager
def cluster(folder):
    with Cluster(folder, RULES, grace="1s", session="3s", env=INSTALLED) as services:
        yield services.start("all")
        services.assert_replays()


class Payments:
    """One agent process, with one run for each point."""

    def __init__(self, name, keystate, bank, folder, stack, points=POINTS):
        self.bank, self.remote = bank, Remote(keystate.url)
        self.runs = [f"{name}-{point}" for point in points]
        self.wire = stack.enter_context(Wire(int(keystate.url.rpartition(":")[2]), bank.port))
        command = [sys.executable, str(Path(__file__).with_name("paying_agent.py")), self.wire.url, *self.runs]
        self.agent = stack.enter_context(Process(command, folder / f"{name}.log", "ready", clean_environment()))
        self.before = {}

    def approve(self, runs):
        """Gives the runs that are left waiting."""
        time.sleep(0.1)  # This is polled, and must leave the processor to what it waits for.
        waiting = {row["run"]: row for row in self.remote.get("/v1/approvals")["effects"] if row["run"] in self.runs}
        for run in waiting.keys() & runs:
            decision = {"type": "approval", "effect": "p1", "decision": "approve", "agent": "finance"}
            self.remote.send({"scope": "payments", "run": run, "intent_hash": waiting[run]["intent_hash"]} | decision)
        return waiting.keys() - runs

    def bring_each_run_to_its_point(self):
        going = self.runs[:-1]
        eventually(lambda: self.approve(set(going) - self.wire.held) | self.wire.held >= set(self.runs), PATIENCE)
        self.before = {run: self.records(run) for run in self.runs}

    def records(self, run):
        return list(self.remote.records("payments", run))

    def finished(self):
        self.approve(self.runs)
        ended = self.remote.get("/v1/runs", status="ended")["runs"]
        return {row["run"] for row in ended} >= set(self.runs)

    def check(self):
        for run in self.runs:
            standing, records = self.remote.get(run_path("payments", run)), self.records(run)
            assert len(self.bank.paid(run)) == 1, run
            assert standing["verified"], run
            assert records[: len(self.before[run])] == self.before[run], "what was recorded before the kill stands"
            assert faults(records, standing["seq"]) == []

            ledger = [record for record in records if record["kind"] == "effect"]
            approvals = [record for record in records if record.get("review")]
            assert [record["status"] for record in ledger].count("confirmed") == 1
            assert ledger[-1]["receipt"] == self.bank.paid(run)[0]
            assert ledger[0]["intent"] == {"amount": self.bank.paid(run)[0]["amount"]}
            assert {record["intent_hash"] for record in ledger + approvals} == {ledger[0]["intent_hash"]}
            leaves = [record["status"] for record in ledger if record["status"] in ("sent", "not_committed")]
            assert leaves == ["sent", "not_committed"] * (len(approvals) - 1) + ["sent"], run


@pytest.mark.timeout(600)
@pytest.mark.parametrize("runtime", [embedded, pytest.param(cluster, marks=[pytest.mark.cluster, pytest.mark.chaos])])
def test_the_bank_is_paid_exactly_once_whoever_dies_wherever(runtime, tmp_path):
    with ExitStack() as stack:
        keystate, bank = stack.enter_context(runtime(tmp_path)), stack.enter_context(Bank())

        alone = Payments("agent", keystate, bank, tmp_path, stack)
        alone.bring_each_run_to_its_point()
        alone.agent.kill()
        alone.wire.release()
        alone.agent.start()
        eventually(alone.finished, PATIENCE)

        surviving, dying = (Payments(name, keystate, bank, tmp_path, stack) for name in ("keystate", "both"))
        surviving.bring_each_run_to_its_point()
        dying.bring_each_run_to_its_point()
        keystate.kill()
        dying.agent.kill()
        dying.wire.release()
        surviving.wire.release(spare=["transfer"])
        dying.agent.start()
        keystate.start()
        eventually(lambda: all([surviving.finished(), dying.finished()]), PATIENCE)

        for payments in (alone, surviving, dying):
            payments.check()
        assert len(bank.transfers) == 3 * len(POINTS)
        assert alone.remote.get("/v1/effects", status="open")["total"] == 0


def test_a_leave_that_arrives_after_its_receipt_was_due_is_not_written_off_by_its_own_agent(tmp_path):
    rules = RULES.replace("within: 2s", "within: 100ms").replace("wait: 1s", "wait: 100ms")
    with Server(tmp_path, rules, env=INSTALLED) as keystate, Bank() as bank, ExitStack() as stack:
        late = Payments("late", keystate, bank, tmp_path, stack, ["sent-reply"])
        (run,) = late.runs

        def asked_often_or_written_off():
            late.approve([run] if not late.wire.held else [])
            records = late.records(run) if late.wire.held else []
            told = Counter(record.get("type") or record.get("status") for record in records)
            return told["reconcile"] > 10 or told["not_committed"]

        eventually(asked_often_or_written_off, PATIENCE)
        assert keystate.standing("payments", run)["effects"]["p1"]["status"] == "reconciling"
        late.before = {run: late.records(run)}
        late.wire.release(spare=["sent"])
        eventually(late.finished, PATIENCE)
        late.check()
