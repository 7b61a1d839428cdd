"""The messages of one events partition → its log: each entry once, in order, with its `received`."""

from collections.abc import Iterator
from itertools import repeat

from msgspec.structs import replace

from keystate.collector.events.parse import rejection
from keystate.engine.clock import CATCH_UP, SHORTEST_STALL
from keystate.messages.log import Entry, Stall
from keystate.runtime.cluster.client.reader import Message
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.topics.batches import NotAParcel, Origin, Parcel, kept_origin, unpack
from keystate.runtime.cluster.topics.definitions import changed_count

Seen = dict[int, tuple[int, int, int]]
"""For each partition of reports: the offset and index of the latest entry taken from it, and the latest append time."""


class Log:
    def __init__(self, settings: KafkaSettings, number: int, partitions: int, seen: Seen | None = None) -> None:
        self.seen: Seen = {} if seen is None else seen
        self._settings = settings
        self._number = number
        self._partitions = partitions

    def open(self, message: Message) -> Parcel:
        """The message's parcel, without what a collector sent before."""
        try:
            parcel = unpack(message.value or b"")
        except NotAParcel:
            parcel = self._stray(message)
        if parcel.partitions != self._partitions:
            raise changed_count(self._settings.named("events"), self._partitions, parcel.partitions)
        if parcel.source is not None and parcel.origins:
            self._drop_repeats(parcel, parcel.source)
        received = message.timestamp
        parcel.entries = [replace(entry, received=received) for entry in parcel.entries]
        return parcel

    def where(self, parcel: Parcel, origin: Origin) -> str:
        if parcel.source is None:
            return f"{parcel.where}, index {origin.index}"
        return place_in(self._settings.named("reports"), parcel.source, origin.offset, origin.index)

    def _drop_repeats(self, parcel: Parcel, source: int) -> None:
        """A collector that failed sends again from further back, so the repeats are the first entries.

        In a recreated topic the offsets begin again, but the times go on: so either one makes an entry new.
        """
        offset, index, time = self.seen.get(source, (-1, 0, 0))
        origins = parcel.origins
        new = (
            at
            for at, origin in enumerate(origins)
            if (origin.offset, origin.index) > (offset, index) or origin.time > time
        )
        repeats = next(new, len(origins))
        del parcel.entries[:repeats], origins[:repeats]
        if origins:
            # A new leader's clock can be behind the old one's, so the last time need not be the latest.
            self.seen[source] = origins[-1].offset, origins[-1].index, max(time, *[origin.time for origin in origins])

    def _stray(self, message: Message) -> Parcel:
        raw, limits = message.value or b"", self._settings.limits
        where = place_in(self._settings.named("events"), self._number, message.offset, 0)
        reason = f"this topic is keystate's own. Send events to {self._settings.named('reports')}"
        return Parcel(
            partitions=self._partitions,
            entries=[rejection(raw, reason, where=where, limits=limits)],
            origins=[kept_origin(message.offset, 0, message.timestamp, raw, limits)],
        )


def stall_before(parcel: Parcel) -> Stall | None:
    """For events that were held up between the reports topic, or an API, and the log. It is never written to Kafka."""
    if not parcel.origins:
        return None
    since, received = parcel.origins[0].time, parcel.entries[0].received
    if received - since < SHORTEST_STALL:
        return None
    return Stall(since=since, received=received, grace=min(received - since, CATCH_UP))


def with_origins(parcel: Parcel) -> Iterator[tuple[Entry, Origin | None]]:
    return zip(parcel.entries, parcel.origins or repeat(None), strict=False)


def place_in(topic: str, partition: int, offset: int, index: int) -> str:
    return f"{topic} partition {partition} offset {offset}" + (f", index {index}" if index else "")
