import asyncio
import time
from contextlib import ExitStack, asynccontextmanager

import pytest
from prometheus_client import CollectorRegistry

from keystate.executor import DeliveryMetrics, Executor, load_settings
from tests.support.receiver import Receiver


class Runtime:
    """The least that a runtime does for an executor."""

    def __init__(self, folder):
        self.path = folder / "notify.yaml"
        self.stored, self.results, self.positions = {}, [], {}
        self.registry = CollectorRegistry()
        self.metrics = DeliveryMetrics(self.registry)
        self.failures = 0

    async def save(self, progress):
        if self.failures:
            self.failures -= 1
            raise OSError("the disk is full")
        self.stored |= {key: value for _, key, value in progress.changes}
        self.results += progress.results
        self.positions |= progress.positions

    @asynccontextmanager
    async def running(self, text=None, webhook=None):
        if text is not None:
            self.path.write_text(f"version: 1\n{text}")
        settings = load_settings(text and self.path, webhook, "http://console.test:8470")
        stored = [value for value in self.stored.values() if value is not None]
        executor = Executor(settings, save=self.save, stored=stored, metrics=self.metrics)
        task = asyncio.create_task(executor.run())
        try:
            yield executor
        finally:
            await executor.stop(drain=0.2)
            await task

    async def until(self, condition):
        deadline = time.monotonic() + 60
        while not (outcome := condition()):
            assert time.monotonic() < deadline, self.results
            await asyncio.sleep(0.01)
        return outcome


@pytest.fixture
def runtime(tmp_path):
    return Runtime(tmp_path)


@pytest.fixture
def receiver():
    """Makes receivers, and stops them after the test."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Receiver(**options))
