"""The counts of runs, which every open console asks for, and which take a look at every run."""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from fastapi.concurrency import run_in_threadpool

T = TypeVar("T")

CHEAP = 0.02
"""Seconds of CPU. A count that takes less is made afresh for each request."""
REST_PER_WORK = 50
LONGEST_REST = 30.0


class SharedCounts(Generic[T]):
    """Counts once for all who ask, and the more seldom the more it costs."""

    def __init__(
        self,
        count: Callable[[], T],
        clock: Callable[[], float] = time.monotonic,
        cpu: Callable[[], float] = time.thread_time,
    ) -> None:
        self._count, self._clock, self._cpu = count, clock, cpu
        self._turn = asyncio.Lock()
        self._latest: T
        self._good_until = clock()

    async def get(self) -> T:
        async with self._turn:
            if self._clock() >= self._good_until:
                self._latest, cost = await run_in_threadpool(self._measure)
                self._good_until = self._clock() + (0 if cost < CHEAP else min(cost * REST_PER_WORK, LONGEST_REST))
            return self._latest

    def _measure(self) -> tuple[T, float]:
        before = self._cpu()
        return self._count(), self._cpu() - before
