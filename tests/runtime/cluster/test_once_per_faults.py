"""Workers race for the same orders while keystate's services are killed. Run it with `-s` to see the figures."""

import json
import random
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from hashlib import sha256
from uuid import uuid4

import httpx
import pytest

from keystate import Client, Refused, Unreachable
from tests.support.bank import Bank
from tests.support.cluster import Cluster, eventually
from tests.support.embedded import Server
from tests.support.servers import etcd_server

pytestmark = [pytest.mark.chaos, pytest.mark.timeout(1800)]

WORKERS, ORDERS, TRIES, KILLS = 50, 200, 10, 15
RULES = """
version: 1
scope: orders
effects:
  pay:
    once_per: intent.order
    receipt: {checks: [receipt.order == intent.order]}
    receipt_within: 20s
"""
HOLDING = ("sent", "unknown", "reconciling", "human_review", "confirmed")


class Race:
    """Each order is tried many times, by whichever workers are free, and each time in a run with a random id."""

    def __init__(self, urls, bank):
        self.urls, self.bank = urls, bank
        self.attempts = []
        self._never_left = []
        self._allowed = threading.Semaphore(0)  # Keeps the workers from finishing while a service starts.
        # The tries of five orders are mixed, so that they meet at the gate. One more try of each comes long after.
        tries = sorted([*range(ORDERS)] * TRIES, key=lambda order: (order // 5, random.random()))
        self._queue = deque([*tries, *range(ORDERS)])

    def run(self, services):
        """Kills the services in turn, at even steps of the work."""
        step = len(self._queue) // (KILLS + 1)
        with ThreadPoolExecutor(WORKERS) as pool:
            workers = [pool.submit(self._work) for _ in range(WORKERS)]
            try:
                for number in range(KILLS):
                    self._allowed.release(step)
                    eventually(lambda: len(self.attempts) >= (number + 0.3) * step, within=300)  # noqa: B023
                    services[number % len(services)].kill()
                    services[number % len(services)].start()
            except BaseException:
                self._queue.clear()
                raise
            finally:
                self._allowed.release(ORDERS * (TRIES + 1) + WORKERS)
            for worker in workers:
                worker.result()

    def _work(self):
        with ExitStack() as stack, suppress(IndexError):
            clients = [stack.enter_context(Client(url, agent="payer", timeout=30, exit_timeout=1)) for url in self.urls]
            while self._allowed.acquire():
                order = self._queue.popleft()
                self.attempts.append((order, self._attempt(random.choice(clients), order, random.random())))

    def _attempt(self, client, order, luck):
        run = client.start("orders", uuid4().hex)
        block = run.effect("pay", "p", {"order": order})
        try:
            effect = block.__enter__()
        except Refused as refused:
            run.end("failure")
            return "held" if refused.held_by else "unreachable" if isinstance(refused, Unreachable) else "not claimed"
        if luck < 0.2:
            effect.not_committed("the bank declined")
        elif luck > 0.25:
            effect.confirm(httpx.post(f"{self.bank.url}/transfers", json={"order": order}, trust_env=False).json())
        if 0.2 <= luck < 0.3:
            self._never_left.append(block)  # The worker dies, before or after paying, and says nothing more.
            return "died"
        block.__exit__(None, None, None)
        run.end("success" if effect.receipt else "failure")
        return "paid" if effect.receipt else "declined"

    def check(self, get):
        try:
            self._check(get)
        finally:
            # Otherwise each would be left when it is collected, and wait for a server that is gone.
            for block in self._never_left:
                block.__exit__(None, None, None)

    def _check(self, get):
        eventually(lambda: not get("/v1/effects", status="sent")["total"], within=180)
        paid = Counter(transfer["order"] for transfer in self.bank.transfers)
        assert set(paid.values()) == {1}
        holders = get("/v1/effects", status=HOLDING, limit=1000)["effects"]
        holder_of = {row["intent"]["order"]: row for row in holders}
        assert len(holder_of) == len(holders)
        needed = {need["run"] for need in get("/v1/needs", kind="effect", limit=1000)["needs"]}
        ends = Counter()
        for order in range(ORDERS):
            if (holder := holder_of.get(order)) is None:
                assert not paid[order]
                assert not {"paid", "died"} & {outcome for each, outcome in self.attempts if each == order}
                ends["refused"] += 1
            elif holder["status"] == "confirmed":
                assert paid[order]
                ends["confirmed"] += 1
            else:
                assert holder["run"] in needed
                ends["with a person"] += 1
        outcomes = Counter(outcome for _, outcome in self.attempts)
        print(f"\n{KILLS} kills; the bank paid {len(paid)} orders; orders: {dict(ends)}; attempts: {dict(outcomes)}")
        assert len(self.attempts) == ORDERS * (TRIES + 1)
        assert ends["confirmed"] > ORDERS / 2


@pytest.mark.cluster
def test_no_order_is_paid_twice_across_two_apis(tmp_path):
    with (
        Bank() as bank,
        etcd_server(tmp_path / "etcd") as etcd,
        Cluster(tmp_path, RULES, etcd=etcd, grace="1s") as cluster,
    ):
        one, first, other, second, _ = cluster.start("api", "engine", "api", "engine", "collector")
        race = Race([one.url, other.url], bank)
        race.run([one, first, other, etcd, second])
        race.check(cluster.get)
        cluster.assert_replays()


def test_no_order_is_paid_twice_on_the_embedded_server(tmp_path):
    with Bank() as bank, Server(tmp_path, RULES, "--grace", "1s") as server:
        race = Race([server.url], bank)
        race.run([server])
        race.check(server.get)


@pytest.mark.cluster
def test_a_dead_apis_claim_runs_out_and_without_etcd_the_gate_refuses(tmp_path):
    def send(run, order):
        pay = {
            "scope": "orders",
            "run": run,
            "type": "effect",
            "effect": "p",
            "name": "pay",
            "intent": {"order": order},
        }
        records = cluster.send(pay | {"status": "planned"}, pay | {"status": "sent"})
        return [record for record in records if record["kind"] == "gate"][-1]

    with etcd_server(tmp_path / "etcd") as etcd, Cluster(tmp_path, RULES, etcd=etcd) as cluster:
        cluster.start("all")
        assert eventually(lambda: send(uuid4().hex, uuid4().hex)["allowed"])
        claimed_at, digest = int(time.time() * 1000), sha256(b"orders\0pay/1").hexdigest()
        claim = {"scope": "orders", "key": "pay/1", "run": "dead", "effect": "p", "claimed_at": claimed_at}
        etcd.ctl("put", f"/{cluster.prefix}/claims/{digest}", json.dumps(claim))
        assert eventually(lambda: send(uuid4().hex, 1)["allowed"])
        assert time.time() * 1000 > claimed_at + 5000

        etcd.kill()
        refused = send("blocked", 2)
        assert (refused["allowed"], refused["status"]) == (False, "authorized")
        assert "could not be claimed" in refused["reasons"][0]
        assert cluster.standing("orders", "blocked")["counters"]["denials"] == 0
        assert send("late", 1)["held_by"]
        etcd.start()
        assert eventually(lambda: send("blocked", 2)["allowed"])
