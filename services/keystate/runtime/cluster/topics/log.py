"""The messages of one events partition → its log: each entry once, in order, with its `received`."""

from collections.abc import Iterator
from itertools import repeat

from msgspec.structs import replace

from keystate.collector.events.parse import rejection
from keystate.engine.clock import CATCH_UP, SHORTEST_STALL
from keystate.messages.log import Entry, Stall
from keystate.runtime.cluster.client.reader import Message
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.topics.batches import EntryBatch, NotABatch, Origin, kept_origin, unpack
from keystate.runtime.cluster.topics.definitions import changed_count

Seen = dict[int, tuple[int, int, int]]
"""For each partition of reports: the offset and index of the latest entry taken from it, and the latest append time."""


class Log:
    def __init__(self, settings: KafkaSettings, number: int, partitions: int, seen: Seen | None = None) -> None:
        self.seen: Seen = {} if seen is None else seen
        self._settings = settings
        self._number = number
        self._partitions = partitions

    def open(self, message: Message) -> EntryBatch:
        """The message's batch, without what a collector sent before."""
        try:
            batch = unpack(message.value or b"")
        except NotABatch:
            batch = self._stray(message)
        if batch.partitions != self._partitions:
            raise changed_count(self._settings.named("events"), self._partitions, batch.partitions)
        if batch.source is not None and batch.origins:
            self._drop_repeats(batch, batch.source)
        received = message.timestamp
        batch.entries = [replace(entry, received=received) for entry in batch.entries]
        return batch

    def where(self, batch: EntryBatch, origin: Origin) -> str:
        if batch.source is None:
            return f"{batch.where}, index {origin.index}"
        return place_in(self._settings.named("reports"), batch.source, origin.offset, origin.index)

    def _drop_repeats(self, batch: EntryBatch, source: int) -> None:
        """A collector that failed sends again from further back, so the repeats are the first entries.

        In a recreated topic the offsets begin again, but the times go on: so either one makes an entry new.
        """
        offset, index, time = self.seen.get(source, (-1, 0, 0))
        origins = batch.origins
        new = (
            at
            for at, origin in enumerate(origins)
            if (origin.offset, origin.index) > (offset, index) or origin.time > time
        )
        repeats = next(new, len(origins))
        del batch.entries[:repeats], origins[:repeats]
        if origins:
            # A new leader's clock can be behind the old one's, so the last time need not be the latest.
            self.seen[source] = origins[-1].offset, origins[-1].index, max(time, *[origin.time for origin in origins])

    def _stray(self, message: Message) -> EntryBatch:
        raw, limits = message.value or b"", self._settings.limits
        where = place_in(self._settings.named("events"), self._number, message.offset, 0)
        reason = f"this topic is keystate's own. Send events to {self._settings.named('reports')}"
        return EntryBatch(
            partitions=self._partitions,
            entries=[rejection(raw, reason, where=where, limits=limits)],
            origins=[kept_origin(message.offset, 0, message.timestamp, raw, limits)],
        )


def stall_before(batch: EntryBatch) -> Stall | None:
    """For events that were held up between the reports topic, or an API, and the log. It is never written to Kafka."""
    if not batch.origins:
        return None
    since, received = batch.origins[0].time, batch.entries[0].received
    if received - since < SHORTEST_STALL:
        return None
    return Stall(since=since, received=received, grace=min(received - since, CATCH_UP))


def with_origins(batch: EntryBatch) -> Iterator[tuple[Entry, Origin | None]]:
    return zip(batch.entries, batch.origins or repeat(None), strict=False)


def place_in(topic: str, partition: int, offset: int, index: int) -> str:
    return f"{topic} partition {partition} offset {offset}" + (f", index {index}" if index else "")
