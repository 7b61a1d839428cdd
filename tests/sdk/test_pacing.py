"""When the outbox sends. It runs on a made-up clock, and the test plays its thread."""

from types import SimpleNamespace

import pytest

from keystate.sdk.transport import outbox


class Agent:
    """Reports at the given seconds. Where the outbox would sleep, the clock moves on and due reports come in."""

    def __init__(self, monkeypatch, times):
        self.now, self.coming, self.posts = 0.0, list(times), []
        monkeypatch.setattr(outbox, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(outbox.Outbox, "_start", lambda _: None)
        self.outbox = outbox.Outbox(self, capacity=10_000, timeout=1, on_start=lambda: None)
        monkeypatch.setattr(self.outbox._changed, "wait_for", self.wait_for)
        while self.coming:
            self.outbox._deliver()

    def wait_for(self, done, timeout):
        end = self.now + timeout
        while not done() and self.coming and self.coming[0] <= end:
            self.now = self.coming.pop(0)
            self.outbox.put(repr(self.now).encode(), vital=False)
        self.now = self.now if done() else end

    def post(self, events, *, wait, timeout, follow):
        self.posts.append([self.now - float(event) for event in events])
        return {}


@pytest.fixture
def delays(monkeypatch):
    """For each request, how long each of its reports had waited."""
    return lambda times: Agent(monkeypatch, times).posts


def test_a_lone_report_leaves_at_once(delays):
    assert delays([1.0, 1.1, 1.2, 5.0, 500.0]) == [[pytest.approx(0)]] * 5


def test_a_steady_flow_is_batched_and_the_next_lone_report_is_not(delays):
    *flow, lone = delays([*(1 + count / 1000 for count in range(1000)), 3.0])
    assert sum(map(len, flow)) == 1000
    assert len(flow) <= 60
    assert max(map(max, flow)) <= 0.021
    assert lone == [pytest.approx(0)]
