"""Reading committed messages from given offsets. Which process reads what is the group's business, not this file's."""

import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Protocol

from aiokafka.errors import KafkaError

from keystate.runtime.cluster.client.connection import Kafka, Place, consumer
from keystate.runtime.cluster.errors import Halt

log = logging.getLogger(__name__)

APPEND_TIME = 1
_CLOCKS_DIFFER = 2000
"""How far a time that a writer chose may lie before that of an earlier message."""
_QUICKEST_RECREATION = {"reports": 0.25}
"""In seconds. Only keystate fills the other topics, and not as fast."""


class Recreated(KafkaError):  # type: ignore[misc]
    """The offsets of a topic have begun again. Whoever reads it begins again too, and decides what to do."""


class Message(Protocol):
    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    headers: tuple[tuple[str, bytes | None], ...]


class Reader:
    def __init__(self, kafka: Kafka, client: Any, offsets: Mapping[Place, int], times: Mapping[Place, int]) -> None:
        self.positions = dict(offsets)
        """The next offset of each place. Transaction markers take offsets too, so it can rise without a message."""
        self._client = client
        self._kafka = kafka
        self._addresses = {place: kafka.address(place) for place in offsets}
        self.times = dict(times)
        """No message that was read is newer. Kept only for the places that are checked for a recreated topic."""
        self._read_at: dict[Place, float] = {}

    async def read(self, wait: float, most: int | None = None) -> dict[Place, list[Message]]:
        """Returns as soon as there are messages, or after `wait` seconds with none."""
        fetched = await self._client.getmany(timeout_ms=wait * 1000, max_records=most)
        for place, address in self._addresses.items():
            if place in self.times and (messages := fetched.get(address)):
                await self._check_same_topic(place, messages)
            self.positions[place] = await self._client.position(address)
        return {place: fetched[address] for place, address in self._addresses.items() if address in fetched}

    async def _check_same_topic(self, place: Place, messages: list[Message]) -> None:
        """aiokafka knows no topic ids: after a pause it would go on at the old offset of a new topic."""
        known, now = self.times[place], time.monotonic()
        pause = max(now - self._read_at.get(place, 0), (messages[0].timestamp - known) / 1000)
        if known and pause > _QUICKEST_RECREATION.get(place.name, 2) and await self._kafka.begins_after(place, known):
            raise Recreated(f"{self._kafka.settings.named(place.name)} has been recreated")
        last = messages[-1]
        latest = last.timestamp + (0 if last.timestamp_type == APPEND_TIME else _CLOCKS_DIFFER)
        self.times[place], self._read_at[place] = max(known, latest), now

    def lag(self) -> int:
        """How many offsets could be read already, as of the latest fetch."""
        ends = ((self._client.last_stable_offset(address), place) for place, address in self._addresses.items())
        return sum(max(0, end - self.positions[place]) for end, place in ends if end is not None)

    def reached(self, ends: Mapping[Place, int]) -> bool:
        return all(self.positions[place] >= end for place, end in ends.items())

    def caught_up(self, ends: Mapping[Place, int]) -> bool:
        """Like `reached`, but it does not wait for a transaction that someone left open."""
        stable = {place: self._client.last_stable_offset(self._addresses[place]) for place in ends}
        return self.reached(
            {place: end if stable[place] is None else min(end, stable[place]) for place, end in ends.items()}
        )


@asynccontextmanager
async def reading(
    kafka: Kafka, offsets: Mapping[Place, int | None], times: Mapping[Place, int] | None = None, **options: Any
) -> AsyncIterator[Reader]:
    """None is the oldest message that is kept. Raises `Halt` for an offset that is not in the log.

    `times` are those of an earlier reader, or 0. With them, a topic that has been recreated is noticed.
    """
    times = dict(times or {})
    starts = {place: await _checked(kafka, place, offset, times) for place, offset in offsets.items()}
    async with consumer(kafka.settings, **options) as client:
        await client.start()
        client.assign([kafka.address(place) for place in starts])
        for place, start in starts.items():
            client.seek(kafka.address(place), start)
        yield Reader(kafka, client, starts, times)


async def read_to_end(kafka: Kafka, place: Place, offset: int | None = None) -> AsyncGenerator[list[Message], None]:
    """All that is there now. The last offsets may be markers, so the position says when that is, not a message."""
    ends = {place: await kafka.end_of(place)}
    if not ends[place]:
        return
    async with reading(kafka, {place: offset}) as reader:
        while not reader.reached(ends):
            messages = (await reader.read(0.02)).get(place, ())
            if within := [message for message in messages if message.offset < ends[place]]:
                yield within


async def restore(kafka: Kafka, place: Place) -> dict[bytes, bytes]:
    """The latest value of each key of a compacted partition."""
    stored: dict[bytes, bytes] = {}
    kafka.written[place] = await kafka.end_of(place)
    async for messages in read_to_end(kafka, place):
        for message in messages:
            if message.value is None:
                stored.pop(message.key or b"", None)
            else:
                stored[message.key or b""] = message.value
    return stored


async def _checked(kafka: Kafka, place: Place, offset: int | None, times: dict[Place, int]) -> int:
    start = await kafka.start_of(place)
    recreated = offset and times.get(place) and await kafka.begins_after(place, times[place])
    if offset is None or (not recreated and start <= offset <= await kafka.end_of(place)):
        return start if offset is None else offset
    where = f"{kafka.settings.named(place.name)} partition {place.number}"
    if offset < start:
        problem = f"{where} begins at offset {start}, but was read only up to {offset}: the rest was deleted unread"
    else:
        problem = f"{where} was read up to offset {offset}, but lacks that: it was recreated or lost messages"
    if not kafka.settings.skip_lost:
        raise Halt(
            f"{problem}. Restore the topic if you can. To accept the loss and go on from its oldest message, "
            "start this service once with --skip-lost."
        )
    log.error("going on past lost messages", extra={"reason": problem})
    if place in times:
        times[place] = 0
    return start
