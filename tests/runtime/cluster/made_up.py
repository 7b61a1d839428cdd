"""The engine's commit step on made-up time: batches in, a transaction's messages out, and a restore after each."""

from types import SimpleNamespace

import msgspec

from keystate.messages.events import BaseEvent
from keystate.messages.log import Gap, Mark, Rejection, Tick, encode_entry
from keystate.runtime.cluster.client.connection import Place
from keystate.runtime.cluster.services.engine.partition import PartitionProcessor
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.batches import EntryBatch, Origin, pack
from keystate.runtime.cluster.topics.outages import Notice, Outage


class MadeUp:
    def __init__(self, stored=None, **settings):
        self.settings = KafkaSettings(**settings)
        self.stored = dict(stored or {})
        self.log, self.records, self.mail = [], [], []
        self._outage = Outage()
        self._beat_at = None
        self._judge = self._restored()

    def feed(self, entries):
        """Adds the ticks and marks of healthy services, and leaves them out during a gap."""
        for entry in entries:
            if isinstance(entry, Gap):
                self._beat_until(entry.since)
                self._beat_at = entry.received
            if self._beat_at is not None:
                self._beat_until(entry.received)
            self._beat_at = entry.received
            if isinstance(entry, BaseEvent | Rejection):
                origin = Origin(len(self.log), 0, entry.received, encode_entry(entry))
                self.take(entry.received, EntryBatch(partitions=1, entries=[entry], origins=[origin], source=0))
            elif not isinstance(entry, Gap):
                self.take(entry.received, EntryBatch(partitions=1, entries=[entry]))
            self.commit()
        return self

    def take(self, time, batch):
        value = batch if isinstance(batch, bytes) else pack(batch)
        message = SimpleNamespace(offset=len(self.log), timestamp=time, value=value)
        self.log.append(message)
        opened = self._judge.log.open(message)
        self._judge.apply(opened, range(len(opened.entries)), message.offset)
        self._judge.finish(opened, message.offset)

    def commit(self):
        mail, _ = self._judge.take_mail()
        derived = mail.pop(Place("events", 0), [])
        # The blind topic comes first, as its news does within one entry.
        for place, messages in sorted(mail.items()):
            for key, value, headers in messages:
                self.mail.append((place.name, key, value, dict(headers)))
                if place.name == "state":
                    self.stored[key] = value
                elif place.name == "records":
                    self.records.append(output.decode(value))
                elif place.name == "blind":
                    self.records += self._outage.merge(msgspec.json.decode(value, type=Notice))
        self.stored = {key: value for key, value in self.stored.items() if value is not None}
        self._judge = self._restored()
        for _, batch, _ in derived:
            self.take(self.log[-1].timestamp, batch)
        return self.commit() if derived else self

    def _restored(self):
        return PartitionProcessor(self.settings, 0, 1, dict(self.stored))

    def _beat_until(self, end):
        for time in [*range(self._beat_at + self.settings.gap, end, self.settings.gap), end]:
            self.take(time, EntryBatch(partitions=1, entries=[Tick(), Mark(source=0, sources=1)]))
