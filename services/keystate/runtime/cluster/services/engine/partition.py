"""One partition of the engine, fed from the log, and the messages that its next transaction will carry."""

import math
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from keystate.engine import OutagePolicy, Partition, SnapshotError
from keystate.executor import concerns
from keystate.messages.events import ModelEvent, StepEvent
from keystate.messages.log import BreakerChanged, Derived, Entry, Mark, PredictionResult, Rejection, RulesEntry, Tick
from keystate.messages.records import IgnoredRecord, Record, RejectedRecord, RunRecord, VerdictRecord
from keystate.messages.times import format_time
from keystate.runtime.cluster.client.connection import Place
from keystate.runtime.cluster.client.writer import Headers, Mail, empty_mail
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.topics import output, rejects
from keystate.runtime.cluster.topics.batches import EntryBatch, Origin, pack, partition_of
from keystate.runtime.cluster.topics.definitions import changed_count
from keystate.runtime.cluster.topics.log import Log, stall_before
from keystate.runtime.cluster.topics.outages import LostRules, is_about_blindness, notice
from keystate.runtime.cluster.topics.position import POSITION, Position, damaged, decode_key, encode_key, read_own
from keystate.runtime.cluster.topics.receipts import NOT_TAKEN, caused_by, entry_position
from keystate.runtime.logs import log_quarantine


class PartitionProcessor:
    def __init__(self, settings: KafkaSettings, number: int, partitions: int, stored: dict[bytes, bytes]) -> None:
        """Raises `Halt` if the stored state cannot be used."""
        where = f"{settings.named('state')} partition {number}"
        own = stored.pop(POSITION, None)
        if own is None and stored:
            raise damaged(where, "it holds runs, but not their position in the log")
        self.position = read_own(own, Position, where) if own else Position(partitions=partitions)
        if self.position.partitions != partitions:
            raise changed_count(settings.named("events"), partitions, self.position.partitions)
        try:
            self.partition = Partition(
                limits=settings.limits,
                watch=OutagePolicy(gap=settings.gap, grace=settings.grace),
                stored=((decode_key(key, where), value) for key, value in stored.items()),
                keep_changes=True,
                on_error=log_quarantine,
                on_derived=self._send,
                shared=True,
            )
        except SnapshotError as error:
            raise damaged(where, str(error)) from None
        self.log = Log(settings, number, partitions, self.position.seen)
        self.has_news = False
        """More has happened than the passing of time, which can wait for the next tick's transaction."""
        self._number = number
        self._settings = settings
        self._encode = output.encoder(settings.format)
        self._records = Place("records", number)
        self._mail = empty_mail()
        self._receipts: list[str] = []

    def apply(self, batch: EntryBatch, indexes: range, offset: int) -> None:
        """Judges these entries of the batch, which the log has at `offset`."""
        entries, apply, waited = batch.entries, self.partition.apply, batch.receipt is not None
        index = 0

        def origin() -> tuple[bytes, str | None]:
            sent = batch.origins[index] if batch.origins else Origin(0, 0, 0, msgspec.json.encode(entries[index]))
            return sent.raw, self.log.where(batch, sent)

        if 0 in indexes and (stall := stall_before(batch)) and (records := apply(stall)):
            self._post(records, (), ())
        for index in indexes:
            if records := apply(entries[index], origin):
                if type(last := records[-1]) is RejectedRecord and batch.origins:
                    rejection = Rejection.of(last, self.partition.clock)
                    message = rejects.as_message(f"{offset}.{index}", rejection, batch.origins[index])
                    self._mail[Place("rejected", self._number)].append(message)
                is_call = isinstance(entries[index], StepEvent | ModelEvent)
                call = [(NOT_TAKEN, b"%d" % entry_position(offset, index - len(entries)))] if is_call else ()
                self._post(records, caused_by(batch.receipt or "", index) if waited else (), call)

    def finish(self, batch: EntryBatch, offset: int) -> None:
        """Only now may a transaction follow: the position cannot point into a batch."""
        self.position.offset = offset + 1
        if batch.receipt is not None:
            self._receipts.append(batch.receipt)
            self.has_news = True  # Even for an empty batch, by which an API catches up.
        for entry in () if batch.origins else batch.entries:
            if type(entry) is RulesEntry:
                self._note_rules(entry)
        self.has_news = self.has_news or any(type(entry) not in (Tick, Mark) for entry in batch.entries)

    def take_mail(self) -> tuple[Mail, list[str]]:
        """All that has happened since the last call, and the ids of the receipts that are due."""
        for counts in self.partition.take_counts():
            self._send(counts)
        mail, receipts = self._mail, self._receipts
        self._mail, self._receipts, self.has_news = empty_mail(), [], False
        state = mail[Place("state", self._number)]
        state += [(encode_key(key), value, ()) for key, value in self.partition.take_changes()]
        state.append((POSITION, msgspec.json.encode(self.position), ()))
        return mail, receipts

    def tell_lost_rules(self, scopes: list[str], now: int) -> None:
        """The notice and the position that remembers it go in one transaction."""
        self.position.lost_rules, self.has_news = scopes, True
        self._mail[Place("blind", 0)].append(notice(self._number, (), LostRules(format_time(now), scopes)))

    def _send(self, entry: Derived) -> None:
        """It goes in the transaction that stores its cause, so its partition reads it exactly once."""
        partitions, run = self.position.partitions, "" if isinstance(entry, PredictionResult) else entry.run
        copies: dict[int, Entry] = {partition_of(entry.scope, run, partitions): entry}
        if isinstance(entry, BreakerChanged):
            probes = math.ceil(entry.probes / partitions)
            copies = {number: replace(entry, probes=probes, home=number in copies) for number in range(partitions)}
        for number, copy in copies.items():
            self._mail[Place("events", number)].append(
                (None, pack(EntryBatch(partitions=partitions, entries=[copy])), ())
            )
        self.has_news = True

    def _post(self, records: Sequence[Record], receipt: Headers, call: Headers) -> None:
        self.has_news = True
        mail, number = self._mail, self._number
        # The run's overdue timers fire before its event, and keep their own due time. The event did not cause those.
        caused_at = format_time(self.partition.clock) if receipt else None
        blindness = []
        for record in records:
            if record.run is None and is_about_blindness(record):
                blindness.append(record)
                continue
            key, value = output.key_of(record), self._encode(record)
            headers = receipt if record.time == caused_at else ()
            not_taken = call and type(record) in (IgnoredRecord, RejectedRecord)
            mail[self._records].append((key, value, [*headers, *call] if not_taken else headers))
            if concerns(record):
                mail[Place("actions", number)].append((key, value, ()))
            elif type(record) is VerdictRecord or (type(record) is RunRecord and record.status == "ended"):
                mail[Place("runs", number)].append((key, value, ()))
        if blindness:
            mail[Place("blind", 0)].append(notice(number, blindness))

    def _note_rules(self, entry: RulesEntry) -> None:
        self.position.opened = True
        if entry.text is None:
            self.position.rules_at.pop(entry.scope, None)
        else:
            self.position.rules_at[entry.scope] = entry.received
