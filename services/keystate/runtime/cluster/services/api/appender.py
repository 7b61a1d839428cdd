"""The API's way into one events partition. Requests that come while a write is under way share the next one."""

import asyncio
from dataclasses import dataclass, field

from keystate.runtime.cluster.client.connection import Kafka, Place
from keystate.runtime.cluster.client.writer import writing
from keystate.runtime.cluster.health import Pulse
from keystate.runtime.cluster.topics.batches import COMPRESSION


@dataclass(slots=True)
class Append:
    values: list[bytes]
    begun: bool = False
    """From here on it may be in the log, whatever comes of it."""
    stored: "asyncio.Future[bool]" = field(default_factory=asyncio.Future)


class Appender:
    def __init__(self, kafka: Kafka, place: Place) -> None:
        self._kafka, self._place = kafka, place
        self._waiting: list[Append] = []
        self._wanted = asyncio.Event()

    def append(self, values: list[bytes]) -> Append:
        """Cancelling its future withdraws it, unless it has begun."""
        append = Append(values)
        self._waiting = [*(other for other in self._waiting if not other.stored.done()), append]
        self._wanted.set()
        return append

    async def run(self, pulse: Pulse) -> None:
        async with writing(self._kafka, "events", compression_type=COMPRESSION) as writer:
            while True:
                pulse.progress()
                appends = await self._next()
                stored = False
                try:
                    await writer.send({self._place: [(None, value, ()) for each in appends for value in each.values]})
                    stored = True
                finally:
                    for append in appends:
                        if not append.stored.done():
                            append.stored.set_result(stored)

    async def _next(self) -> list[Append]:
        """Empty after a beat without requests."""
        timer = asyncio.get_running_loop().call_later(self._kafka.settings.beat, self._wanted.set)
        await self._wanted.wait()
        timer.cancel()
        self._wanted.clear()
        appends, self._waiting = [append for append in self._waiting if not append.stored.done()], []
        for append in appends:
            append.begun = True
        return appends
