"""Checks before the engine, with the real routes and commit step in this process."""

import asyncio

import httpx
import pytest
from prometheus_client import CollectorRegistry

from keystate.api.app import create_app
from keystate.api.ports import Backend
from keystate.api.waiters import Waiters
from keystate.messages.events import Validation
from keystate.runtime.embedded.metrics import CommitMetrics
from keystate.runtime.embedded.sink import GroupCommit
from keystate.runtime.embedded.stream import StoredStream
from tests.runtime.embedded.shop import assert_replays, of_kind, refund, report


@pytest.fixture
async def backend(shop):
    commits = []
    sink = GroupCommit(shop.committer, shop.store, commits.append, CommitMetrics(CollectorRegistry()), 10_000)
    sink.drain()
    return Backend(sink=sink, view=shop.view, stream=StoredStream(shop.view), waiters=Waiters()), commits


def client(backend):
    return httpx.AsyncClient(transport=httpx.ASGITransport(create_app(backend)), base_url="http://127.0.0.1")


async def test_the_verdict_of_a_check_is_logged_with_its_event(backend, shop):
    async def closed(gate, scope, _batch):
        return (Validation(validator="hours", passed=False, reason=f"{scope.name} is closed"),)

    backend, _ = backend
    backend.checks = [closed]
    async with client(backend) as http:
        plans = [refund("a", "planned", 5, effect=name) for name in "xy"]
        sent = await http.post("/v1/events?wait=true", json=[report("a", 1), *plans])
    gates = of_kind(sent.json()["records"], "gate")
    assert [(gate["allowed"], "shop is closed" in gate["reasons"][0]) for gate in gates] == [(False, True)] * 2
    assert of_kind(assert_replays(shop.data), "gate") == gates


async def test_an_action_wakes_only_the_polls_of_its_run(shop):
    waiters = Waiters()
    mine, other = (asyncio.create_task(waiters.wait("shop", run, 600)) for run in "ab")
    await asyncio.sleep(0)
    shop.send(report("a", 0.5))
    waiters.wake(shop.store.outbox()[0])
    await mine
    assert (other.done(), len(waiters)) == (False, 1)
    waiters.close()
    await other


async def test_requests_that_wait_together_share_a_commit_and_get_their_own_records(backend):
    backend, commits = backend
    async with client(backend) as http:
        answers = await asyncio.gather(*(http.post("/v1/events?wait=true", json=report(run, 1)) for run in "abcdef"))
    assert [{record["run"] for record in answer.json()["records"]} for answer in answers] == [{run} for run in "abcdef"]
    assert len(commits) == 1
