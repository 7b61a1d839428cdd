"""Feeds the API's view with the calls in the events topic. It has its own reader, so that it never delays a record."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import partial

import msgspec

from keystate.history.calls import CallEvent, StoredCall
from keystate.history.writer import ViewWriter
from keystate.messages.log import encode_entry
from keystate.runtime.cluster.client.connection import Kafka, Place
from keystate.runtime.cluster.client.reader import Message, reading
from keystate.runtime.cluster.health import Pulse
from keystate.runtime.cluster.process import now
from keystate.runtime.cluster.services.api.cache import Cache
from keystate.runtime.cluster.topics.log import Log, Seen
from keystate.runtime.cluster.topics.receipts import entry_position

_MOST_MESSAGES = 500
_GATHER_SECONDS = 0.02
"""Between reads. Without it, each event that is sent would cost the API a fetch and a transaction."""


class CallFeed:
    def __init__(self, kafka: Kafka, cache: Cache) -> None:
        self.positions: Mapping[Place, int] = {}
        """The view has the calls below these offsets."""
        self._kafka, self._cache = kafka, cache

    async def follow(self, pulse: Pulse) -> None:
        kafka, marks = self._kafka, await self._cache.bookmarks()
        starts, logs = {}, {}
        for place in kafka.places("events"):
            mark = marks.get(place)
            starts[place] = mark.next if mark else await kafka.offset_at(place, now() - kafka.settings.retention)
            seen = msgspec.json.decode(mark.notes, type=Seen) if mark and mark.notes else None
            logs[place] = Log(kafka.settings, place.number, kafka.partitions, seen)
        async with reading(kafka, starts) as reader:
            while True:
                self.positions, pulse.lag = dict(reader.positions), reader.lag()
                pulse.progress()
                if not pulse.lag:
                    await asyncio.sleep(_GATHER_SECONDS)
                if fetched := await reader.read(min(kafka.settings.beat, 0.1), _MOST_MESSAGES):
                    await self._cache.write(partial(self._store, logs, fetched, dict(reader.positions)))

    def _store(
        self,
        logs: Mapping[Place, Log],
        fetched: Mapping[Place, list[Message]],
        positions: Mapping[Place, int],
        writer: ViewWriter,
    ) -> None:
        for place, messages in fetched.items():
            writer.write_calls([call for message in messages for call in _calls(logs[place], message)])
            self._cache.save_offset(place, positions[place], messages, msgspec.json.encode(logs[place].seen))


def _calls(log: Log, message: Message) -> Iterator[StoredCall]:
    """Most messages hold only reports, and are not unpacked. A repeated call was first in a message that was."""
    value = message.value or b""
    if b'"type":"step"' in value or b'"type":"model"' in value or b'"type":"child_ended"' in value:
        entries = log.open(message).entries
        for index, entry in enumerate(entries):
            if isinstance(entry, CallEvent):
                body, position = encode_entry(entry), entry_position(message.offset, index - len(entries))
                yield StoredCall(entry.scope, entry.run, position, entry.received, len(body), body)
