"""Feeds the API from the engines' output: its view, the objectives, the clocks, and those who wait."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter

import msgspec

from keystate import engine
from keystate.api.waiters import Waiters
from keystate.executor import decode_result
from keystate.history.writer import Change, ViewWriter
from keystate.messages.log import RulesEntry
from keystate.messages.records import ActionRecord, Record
from keystate.runtime.cluster.client.connection import Place
from keystate.runtime.cluster.client.reader import Message, reading
from keystate.runtime.cluster.health import Pulse, Vitals
from keystate.runtime.cluster.process import Process, now
from keystate.runtime.cluster.services.api.answers import Answers
from keystate.runtime.cluster.services.api.cache import Cache
from keystate.runtime.cluster.services.api.rules_view import RulesView
from keystate.runtime.cluster.services.recorder.objectives import OBJECTIVES, tracker_of
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.position import POSITION, damaged, decode_key
from keystate.slo import ObjectiveReport, Tracker

_MOST_MESSAGES = 2000


class Feed:
    def __init__(self, process: Process, cache: Cache, vitals: Vitals) -> None:
        self.rules = RulesView(process.rules, cache, process.kafka.partitions)
        self.waiters = Waiters()
        self.answers = Answers()
        self.clocks: dict[int, tuple[int, int | None, bool]] = {}
        """Each partition's clock, the end of its grace, and whether it is blind."""
        self.whole = asyncio.Event()
        """Set once the view has all that the topics held at the start."""
        self._kafka, self._cache, self._vitals = process.kafka, cache, vitals
        self._positions: Mapping[Place, int | None] = {}
        self._counts: dict[bytes, bytes] = {}
        self._tracker: tuple[dict[bytes, bytes], Tracker] | None = None
        self._recent: dict[int, deque[Record]] = defaultdict(partial(deque, maxlen=1000))

    async def follow(self, pulse: Pulse) -> None:
        kafka = self._kafka
        self._positions = self._positions or await self._starts()
        ends = {place: await kafka.end_of(place) for place in self._positions}
        async with reading(kafka, self._positions) as reader:
            while True:
                fetched = await reader.read(kafka.settings.beat if self.whole.is_set() else 0.02, _MOST_MESSAGES)
                await self._take(fetched)
                self._positions = positions = dict(reader.positions)
                self.answers.settle(positions)
                pulse.lag = reader.lag()
                if self.whole.is_set() or reader.caught_up(ends):
                    self.whole.set()
                    pulse.progress()
                else:
                    pulse.problem = f"has {pulse.lag:,} messages left to read"

    def objectives(self) -> Sequence[ObjectiveReport]:
        """Any thread may ask."""
        counts, made = self._counts, self._tracker
        if made is None or made[0] is not counts:
            made = self._tracker = counts, tracker_of(self._kafka, counts)
        return made[1].reports(self.rules.latest, now())

    async def _starts(self) -> dict[Place, int | None]:
        kafka = self._kafka
        since = now() - kafka.settings.retention
        return {
            **dict.fromkeys([*kafka.places("state"), OBJECTIVES]),
            **{place: await kafka.offset_at(place, since) for place in kafka.places("records", "deliveries")},
            **{place: await kafka.end_of(place) for place in kafka.places("receipts")},
        }

    async def _take(self, fetched: Mapping[Place, list[Message]]) -> None:
        changes: list[Change] = []
        records: list[Record] = []
        woken: list[Record] = []
        for place, messages in fetched.items():
            if place.name == "state":
                changes += await self._changes(place.number, messages)
                # A transaction's records can get here before its state, and a poll needs both. So wake it again.
                woken += self._recent.pop(place.number, ())
            elif place.name == "records":
                records += self._records(place.number, messages)
            elif place.name == "receipts":
                self.answers.take_receipts(place.number, messages)
            elif place.name == "deliveries":
                await self._cache.write(partial(_write_deliveries, messages))
            else:
                self._take_counts(messages)
        if changes or records:
            await self._cache.write(partial(_write, changes, records))
            self.waiters.wake([*woken, *records])
            self._vitals.handled += len(records)

    async def _changes(self, number: int, messages: Iterable[Message]) -> list[Change]:
        where = f"{self._kafka.settings.named('state')} partition {number}"
        latest = {message.key: message for message in messages if message.key != POSITION}
        changes: list[Change] = []
        for message in sorted(latest.values(), key=attrgetter("offset")):
            key = decode_key(message.key or b"", where)
            try:
                if not key.run:
                    await self._take_own(number, key, message)
                elif engine.describes(key.part):
                    changes.append((key, message.value))
            except engine.SnapshotError as error:
                raise damaged(where, str(error)) from None
        return changes

    async def _take_own(self, number: int, key: engine.Key, message: Message) -> None:
        if message.value is None:
            return
        if key.part == "clock":
            self.clocks[number] = engine.read_clock(message.value)
        elif key.part == "rules":
            await self.rules.take(number, engine.read_rules(message.value))
        elif key.part == "deleted":
            await self.rules.take(number, RulesEntry(scope=key.scope, received=message.timestamp))

    def _records(self, number: int, messages: Iterable[Message]) -> list[Record]:
        records = []
        for message, record in output.records_in(messages, self._kafka.settings.named("records")):
            records.append(record)
            if message.headers:
                self.answers.take_record(message, record)
            if type(record) is ActionRecord:
                self._recent[number].append(record)
        return records

    def _take_counts(self, messages: Iterable[Message]) -> None:
        counts = {**self._counts, **{message.key or b"": message.value for message in messages}}
        self._counts = {key: value for key, value in counts.items() if value is not None}


def _write(changes: list[Change], records: list[Record], writer: ViewWriter) -> None:
    writer.write_state(changes)
    writer.write_records(records)


def _write_deliveries(messages: list[Message], writer: ViewWriter) -> None:
    for message in messages:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            result = decode_result(message.value or b"")
            writer.write_deliveries([(result.scope, result.run, result.time, message.value or b"")])
