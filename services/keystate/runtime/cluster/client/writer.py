"""Writing many messages at once, alone or as one transaction."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from aiokafka.errors import KafkaError

from keystate.runtime.cluster.client.aiokafka_patches import enlist
from keystate.runtime.cluster.client.connection import FORBIDDEN, PATIENCE, Kafka, Place
from keystate.runtime.cluster.errors import Fenced, Halt
from keystate.runtime.cluster.tasks import all_of, end
from keystate.runtime.cluster.topics.definitions import Name, deleted

Headers = Sequence[tuple[str, bytes]]
Outgoing = tuple[bytes | None, bytes | None, Headers]
"""A message's key, value and headers."""
Mail = dict[Place, list[Outgoing]]
Ends = dict[Place, int]

_LAST_CHANCE = 2.0


def empty_mail() -> Mail:
    return defaultdict(list)


class Writer:
    """After any failure, drop it: aiokafka's sequence numbers are then wrong for good."""

    def __init__(self, kafka: Kafka, producer: Any) -> None:
        self._kafka = kafka
        self._producer = producer
        self._turn = asyncio.Lock()

    async def send(self, mail: Mail) -> Ends:
        """Returns once all is stored, with the offset past the last message of each place."""
        ends: Ends = {}
        async with asyncio.timeout(PATIENCE):
            await all_of(self._send_in_turn(place, messages, ends) for place, messages in mail.items() if messages)
        return ends

    async def commit(
        self, mail: Mail, *, then: Callable[[Ends], Mail] | None = None, read: tuple[str, Ends] | None = None
    ) -> Ends:
        """All or nothing. `then` adds messages that name the others' offsets; `read` is a group and its positions."""
        async with self._turn:
            return await _finishing(self._commit(mail, then, read))

    async def mark(self, places: Sequence[Place], *, commit: bool) -> None:
        """A transaction with no message, which leaves just its marker in each of the places."""
        async with self._turn:
            with _fenced_on_failure():
                async with asyncio.timeout(PATIENCE):
                    await self._producer.begin_transaction()
                    enlist(self._producer, map(self._kafka.address, places))
                    await (self._producer.commit_transaction() if commit else self._producer.abort_transaction())

    async def _commit(self, mail: Mail, then: Callable[[Ends], Mail] | None, read: tuple[str, Ends] | None) -> Ends:
        with _fenced_on_failure():
            async with asyncio.timeout(PATIENCE):
                await self._producer.begin_transaction()
                # aiokafka commits even when a send has failed, so every send is awaited first.
                ends = await self.send(mail)
                if then:
                    await self.send(then(ends))
                if read:
                    offsets = {self._kafka.address(place): offset for place, offset in read[1].items()}
                    await self._producer.send_offsets_to_transaction(offsets, self._kafka.settings.named(read[0]))
                await self._producer.commit_transaction()
        return ends

    async def _send_in_turn(self, place: Place, messages: list[Outgoing], ends: Ends) -> None:
        """One batch at a time, so that a later one is never stored after an earlier one failed."""
        topic = self._kafka.settings.named(place.name)
        for batch in self._batches(topic, messages):
            count = batch.record_count()
            known = self._kafka.written.get(place)
            stored = await (await self._producer.send_batch(batch, topic, partition=place.number))
            ends[place] = stored.offset + count
            if known is not None:
                # Only changes are written, so going on would leave a part that looks like the whole.
                if 0 <= stored.offset < known:
                    raise deleted(topic)
                self._kafka.written[place] = max(known, ends[place])

    def _batches(self, topic: str, messages: list[Outgoing]) -> Iterator[Any]:
        now = time.time_ns() // 1_000_000
        batch = self._producer.create_batch()
        for key, value, headers in messages:
            if batch.append(timestamp=now, key=key, value=value, headers=[*headers]) is None:
                yield self._fitting(topic, batch)
                batch = self._producer.create_batch()
                batch.append(timestamp=now, key=key, value=value, headers=[*headers])
        yield self._fitting(topic, batch)

    def _fitting(self, topic: str, batch: Any) -> Any:
        if batch.size() > self._kafka.settings.message_bytes:
            raise Halt(
                f"A message of {batch.size():,} bytes is too large for {topic}. Give all services the same "
                "KEYSTATE_MAX_RUN_BYTES and KEYSTATE_MAX_EVENT_BYTES, and do not lower them below what is stored."
            )
        return batch


@asynccontextmanager
async def writing(kafka: Kafka, *names: Name, **options: Any) -> AsyncIterator[Writer]:
    async with kafka.producer(*names, **options) as producer:
        yield Writer(kafka, producer)


@contextmanager
def _fenced_on_failure() -> Iterator[None]:
    try:
        yield
    except FORBIDDEN:
        raise
    except (KafkaError, AssertionError) as error:
        # Being fenced shows as several errors, a bare AssertionError among them, so suspect it behind each.
        raise Fenced(str(error) or type(error).__name__) from error


async def _finishing(commit: Awaitable[Mapping[Place, int]]) -> Ends:
    """A cancelled commit gets a moment to end: with no successor, an open transaction would block every reader."""
    task = asyncio.ensure_future(commit)
    try:
        return dict(await asyncio.shield(task))
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=_LAST_CHANCE)
        raise
    finally:
        await end([task])
