"""Messages of the public reports topic → batches for the events partitions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import get_args

from msgspec.structs import replace

from keystate.collector.avro.events import decode_avro_event, is_avro
from keystate.collector.events.body import split_body
from keystate.collector.events.parse import Unreadable, decode_event, rejection
from keystate.collector.events.quick import quick_events
from keystate.collector.prepare import prepare
from keystate.messages.events import ControlEvent, Event, GateEvent, ModelEvent, VerdictEvent
from keystate.messages.log import Entry, Rejection
from keystate.messages.secrets import masked
from keystate.messages.times import parse_time
from keystate.rules.model import Scope
from keystate.runtime.cluster.client.reader import APPEND_TIME, Message
from keystate.runtime.cluster.process import now
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.topics.batches import EntryBatch, Origin, kept_origin, partition_of, portions
from keystate.runtime.cluster.topics.log import place_in

FIRST_SENT = "keystate-first-sent"
"""The header of a message that is sent again. Without it, an old report with no `time` would look fresh."""
_SOMETIMES_SIGNED = frozenset(get_args(GateEvent | ControlEvent | VerdictEvent))
"""The types of event that `check_anonymous` may refuse."""


class Sorting:
    """The entries of some messages of one reports partition, each put with the partition of its run."""

    def __init__(
        self,
        settings: KafkaSettings,
        source: int,
        partitions: int,
        scopes: Mapping[str, Scope] = MappingProxyType({}),
        recreated_at: int = 0,
    ) -> None:
        self.count = 0
        self._scopes = scopes
        self._redacting = any(scope.redaction for scope in scopes.values())
        self._recreated_at = recreated_at
        self._topic = settings.named("reports")
        self._limits = settings.limits
        self._source = source
        self._partitions = partitions
        self._entries: list[list[Entry]] = [[] for _ in range(partitions)]
        self._origins: list[list[Origin]] = [[] for _ in range(partitions)]

    def add(self, messages: Sequence[Message], unframed: Mapping[int, bytes | Unreadable] | None = None) -> None:
        """`unframed` is what the schema registry made of some of them, by offset."""
        values = [message.value or b"" for message in messages]
        if unframed:
            found = [unframed.get(message.offset) for message in messages]
            values = [new if isinstance(new, bytes) else old for new, old in zip(found, values, strict=True)]
        # A token that was reported by mistake must reach no record.
        raws = [masked(value) for value in values]
        for message, raw, report in zip(messages, raws, quick_events(raws, self._limits), strict=True):
            # A time that the sender chose, from before the topic was set up rightly, proves nothing about repeats.
            appended = message.timestamp if message.timestamp_type == APPEND_TIME else self._recreated_at
            sent = _first_sent(message) if message.headers else message.timestamp
            if report is not None and type(report) not in _SOMETIMES_SIGNED:
                self._add_event(report, sent, Origin(message.offset, 0, appended, raw))
            elif unframed and isinstance(error := unframed.get(message.offset), Unreadable):
                self._add_rejection(kept_origin(message.offset, 0, appended, raw, self._limits), str(error))
            else:
                self._add_message(raw, message.offset, appended, sent)

    def batches(self, number: int) -> list[EntryBatch]:
        entries, origins = self._entries[number], self._origins[number]
        return [
            EntryBatch(partitions=self._partitions, entries=entries[part], origins=origins[part], source=self._source)
            for part in (portions(origins) if entries else ())
        ]

    def _add_message(self, raw: bytes, offset: int, appended: int, sent: int) -> None:
        avro = is_avro(raw)
        try:
            parts = [raw] if avro else split_body(raw, self._limits)
        except Unreadable as error:
            self._add_rejection(kept_origin(offset, 0, appended, raw, self._limits), str(error))
            return
        for index, part in enumerate(parts):
            try:
                event = decode_avro_event(part, self._limits) if avro else decode_event(part, self._limits)
                check_anonymous(event)
            except Unreadable as error:
                self._add_rejection(kept_origin(offset, index, appended, part, self._limits), str(error))
            else:
                self._add_event(event, sent, Origin(offset, index, appended, part))

    def _add_event(self, event: Event, sent: int, origin: Origin) -> None:
        if event.time is None and sent > 0:
            event = replace(event, time=sent)
        self._add(partition_of(event.scope, event.run, self._partitions), event, origin)

    def _add_rejection(self, origin: Origin, reason: str) -> None:
        where = place_in(self._topic, self._source, origin.offset, origin.index)
        entry = rejection(origin.raw, reason, where=where, limits=self._limits)
        self._add(self._source % self._partitions, entry, origin)

    def _add(self, number: int, entry: Event | Rejection, origin: Origin) -> None:
        if self._redacting or type(entry) is ModelEvent:
            entry, origin.raw = prepare(entry, origin.raw, self._scopes, now())
        self._entries[number].append(entry)
        self._origins[number].append(origin)
        self.count += 1


def check_anonymous(event: Event) -> None:
    """Kafka does not say who produced a message, so it cannot carry an event whose worth lies in who sent it."""
    if isinstance(event, GateEvent | ControlEvent):
        what = f"an event of type '{event.__struct_config__.tag}'"
    elif isinstance(event, VerdictEvent) and event.judge == "human":
        what = "a human verdict"
    else:
        return
    raise Unreadable(f"{what} cannot come through Kafka, which does not say who sent it. Send it to POST /v1/events")


def _first_sent(message: Message) -> int:
    for name, value in message.headers:
        if name == FIRST_SENT and value:
            with suppress(ValueError):
                return min(message.timestamp, parse_time(value.decode()))
    return message.timestamp
