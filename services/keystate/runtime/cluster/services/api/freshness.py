"""Holds a request until the view has caught up with the topics, or tells its caller that it has not."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from keystate.api.ports import CatchingUp
from keystate.runtime.cluster.client.connection import PASSING, Place
from keystate.runtime.cluster.services.api.call_feed import CallFeed
from keystate.runtime.cluster.services.api.feed import Feed
from keystate.runtime.cluster.topics.batches import partition_of
from keystate.runtime.cluster.topics.receipts import entry_position

_PATIENCE = 3.0


class FeedFreshness:
    def __init__(self, feed: Feed, calls: CallFeed, partitions: int) -> None:
        self._feed, self._calls, self._partitions = feed, calls, partitions

    async def records(self) -> None:
        await _until(self._feed.whole.is_set, "records", lambda: self._feed.lag)

    async def calls(self, scope: str, run: str) -> int:
        place = Place("events", partition_of(scope, run, self._partitions))
        judged = self._feed.judged.get(place.number, 0)

        def left() -> int:
            return judged - self._calls.positions.get(place, 0)

        await _until(lambda: left() <= 0, "calls", left)
        # The record that says a call was ignored can come a moment after the position that counts it as judged.
        with suppress(*PASSING):
            async with asyncio.timeout(_PATIENCE / 3):
                await self._feed.await_records(place.number)
        return entry_position(judged - 1, 0)


async def _until(done: Callable[[], bool], what: str, left: Callable[[], int]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not done():
        if time.monotonic() > deadline:
            raise CatchingUp(f"this API is still reading {what} from Kafka, with {left():,} messages to go")
        await asyncio.sleep(0.01)
