"""The stream of a cluster, straight from its topics. A cursor is their offsets, so any API can go on from it."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack
from typing import Any

from aiokafka.errors import OffsetOutOfRangeError

from keystate.api.ports import CatchingUp
from keystate.collector.files.export import wire_form
from keystate.history.stream import (
    MOST_BYTES,
    Batch,
    Cursor,
    Read,
    UnknownCursor,
    Wanted,
    event_item,
    merged,
    record_item,
)
from keystate.messages.records import encode_record, kind_of
from keystate.runtime.cluster.client.connection import PASSING, Kafka, Place, consumer
from keystate.runtime.cluster.client.reader import Message
from keystate.runtime.cluster.services.api.feed import Feed
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.log import Log

_PATIENCE = 10.0
_MOST_MESSAGES = 2000


class TopicStream:
    """It goes only as far as this API's view, so whoever reads an event can ask at once about its run."""

    def __init__(self, kafka: Kafka, feed: Feed) -> None:
        self._kafka, self._feed = kafka, feed
        self._places = kafka.places("events", "records")
        self._client: Any = None
        """Made at the first request. Requests take turns at it."""
        self._turn = asyncio.Lock()
        self._stack = AsyncExitStack()

    async def close_at_end(self) -> None:
        """Runs for as long as the service does."""
        try:
            await asyncio.Future()
        finally:
            await self._disconnect()

    async def _disconnect(self) -> None:
        self._client = None
        await self._stack.aclose()

    async def since(self, instant: int) -> Cursor:
        try:
            async with asyncio.timeout(_PATIENCE):
                return tuple(await asyncio.gather(*(self._kafka.offset_at(place, instant) for place in self._places)))
        except PASSING as error:
            raise _unanswered(error) from None

    async def read(self, after: Cursor, wanted: Wanted) -> Read:
        if len(after) != len(self._places):
            raise UnknownCursor
        starts = dict(zip(self._places, after, strict=True))
        ends = {place: self._feed.reached(place) for place in self._places}
        for place in self._places:
            if not (wanted.types if place.name == "events" else wanted.kinds):
                starts[place] = ends[place]
        async with self._turn:
            try:
                async with asyncio.timeout(_PATIENCE):
                    for place, start in starts.items():
                        if start > ends[place] and start > await self._kafka.end_of(place):
                            raise UnknownCursor
                    fetched, reached = await self._fetch(starts, ends)
            except PASSING as error:
                await self._disconnect()
                raise _unanswered(error) from None
        sources = [self._batches(place, messages, reached[place], wanted) for place, messages in fetched.items()]
        read = await asyncio.to_thread(merged, tuple(starts.values()), sources, wanted.limit) if sources else None
        items, cursor, _ = read or ([], tuple(starts.values()), False)
        return Read(items, cursor, more=any(at < end for at, end in zip(cursor, ends.values(), strict=True)))

    async def _fetch(
        self, starts: Mapping[Place, int], ends: Mapping[Place, int]
    ) -> tuple[dict[Place, list[Message]], dict[Place, int]]:
        """The messages between the two, or the first of them, and the offsets that they reach to."""
        reached = {place: start for place, start in starts.items() if start < ends[place]}
        fetched: dict[Place, list[Message]] = {place: [] for place in reached}
        if not reached:
            return fetched, reached
        client, size, count = await self._connected(), 0, 0
        left = {self._kafka.address(place): place for place in reached}
        for address, place in left.items():
            client.seek(address, reached[place])
        client.resume(*left)
        try:
            while left and size < MOST_BYTES and count < _MOST_MESSAGES:
                try:
                    found = await client.getmany(*left, timeout_ms=20, max_records=_MOST_MESSAGES)
                except OffsetOutOfRangeError:
                    for address, place in left.items():  # Retention has dropped where it stopped.
                        client.seek(address, max(reached[place], await self._kafka.start_of(place)))
                    continue
                for address, place in list(left.items()):
                    messages = [message for message in found.get(address, ()) if message.offset < ends[place]]
                    fetched[place] += messages
                    size, count = size + sum(len(message.value or b"") for message in messages), count + len(messages)
                    reached[place] = min(await client.position(address), ends[place])
                    if reached[place] == ends[place]:
                        del left[address]
        finally:
            client.pause(*client.assignment())
        return fetched, reached

    async def _connected(self) -> Any:
        if self._client is None:
            client = await self._stack.enter_async_context(consumer(self._kafka.settings, fetch_max_wait_ms=10))
            await client.start()
            client.assign([self._kafka.address(place) for place in self._places])
            for address in client.assignment():
                client.seek(address, 0)
            client.pause(*client.assignment())
            self._client = client
        return self._client

    def _batches(self, place: Place, messages: list[Message], reached: int, wanted: Wanted) -> Iterator[Batch]:
        kafka, source = self._kafka, self._places.index(place)
        log = Log(kafka.settings, place.number, kafka.partitions)
        for message in messages:
            value, items = message.value or b"", []
            if place.name == "records":
                for _, record in output.records_in([message], kafka.settings.named("records")):
                    if wanted.record(kind_of(record), record.scope):
                        items.append(record_item(encode_record(record)))
            elif wanted.may_be_in(value):
                for entry in log.open(message).entries:
                    if wanted.event(entry.__struct_config__.tag, getattr(entry, "scope", None)):
                        items.append(event_item(wire_form(entry)))
            yield Batch(message.timestamp, source, message.offset + 1, len(value), items)
        # Transaction markers take offsets too.
        yield Batch(messages[-1].timestamp if messages else 0, source, reached, 0, ())


def _unanswered(error: BaseException) -> CatchingUp:
    return CatchingUp(f"Kafka does not answer ({type(error).__name__})")
