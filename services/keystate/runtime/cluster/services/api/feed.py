"""Feeds the API from the engines' output: its view, the objectives, the clocks, and those who wait."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

import msgspec

from keystate import engine
from keystate.api.waiters import Waiters
from keystate.executor import decode_result
from keystate.history.calls import StoredCall
from keystate.history.writer import Change, ViewWriter
from keystate.messages.log import RulesEntry
from keystate.messages.records import ActionRecord, Record
from keystate.messages.times import parse_time
from keystate.runtime.cluster.client.connection import Place
from keystate.runtime.cluster.client.reader import Message, reading
from keystate.runtime.cluster.health import Pulse, ServiceHealth
from keystate.runtime.cluster.process import Process, now
from keystate.runtime.cluster.services.api.answers import Answers
from keystate.runtime.cluster.services.api.cache import Cache, PartitionState
from keystate.runtime.cluster.services.api.rules_view import RulesView
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.objectives import OBJECTIVES, tracker_of
from keystate.runtime.cluster.topics.position import POSITION, Position, damaged, decode_key, read_own
from keystate.runtime.cluster.topics.receipts import NOT_TAKEN
from keystate.slo import ObjectiveReport, Tracker

_MOST_MESSAGES = 2000
_STORED = ("state", "records", "deliveries")


@dataclass(slots=True)
class _News:
    """What one fetch brought for the view."""

    changes: list[Change] = field(default_factory=list)
    own: list[PartitionState] = field(default_factory=list)
    judged: dict[int, int] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)
    ignored: list[StoredCall] = field(default_factory=list)
    deliveries: list[Message] = field(default_factory=list)


class Feed:
    def __init__(self, process: Process, cache: Cache, service_health: ServiceHealth) -> None:
        self.rules = RulesView(process.rules, cache, process.kafka.partitions)
        self.waiters = Waiters()
        self.answers = Answers()
        self.clocks: dict[int, tuple[int, int | None, bool]] = {}
        """Each partition's clock, the end of its grace, and whether it is blind."""
        self.has_old_engine: dict[int, bool] = defaultdict(bool)
        """Whether an engine of the first release was the last to judge each partition."""
        self.judged: dict[int, int] = {}
        """The offset in each partition of events up to which its engine has committed."""
        self.lag = 0
        self.has_state = asyncio.Event()
        """Set once the view has the state, and so the rules in force, as they were at the start."""
        self.whole = asyncio.Event()
        """Set once it has the records too."""
        self._kafka, self._cache, self._service_health = process.kafka, cache, service_health
        self._positions: dict[Place, int | None] = {}
        self._counts: dict[bytes, bytes] = {}
        self._tracker: tuple[dict[bytes, bytes], Tracker] | None = None
        self._recent: dict[int, deque[Record]] = defaultdict(partial(deque, maxlen=1000))

    async def follow(self, pulse: Pulse) -> None:
        if not self._positions:
            for row in await self._cache.partition_state():
                await self._take_own(row, self.judged)
            self._positions = await self._starts()
        if not self.has_state.is_set():
            await self._read([*self._kafka.places("state"), OBJECTIVES], self.has_state, pulse, stay=False)
        await self._read(list(self._positions), self.whole, pulse, stay=True)

    async def _read(self, places: list[Place], caught_up: asyncio.Event, pulse: Pulse, *, stay: bool) -> None:
        kafka = self._kafka
        ends = dict(zip(places, await asyncio.gather(*map(kafka.end_of, places)), strict=True))
        async with reading(kafka, {place: self._positions[place] for place in places}) as reader:
            while stay or not caught_up.is_set():
                fetched = await reader.read(kafka.settings.beat if caught_up.is_set() else 0.02, _MOST_MESSAGES)
                await self._take(fetched, dict(reader.positions))
                self._positions.update(reader.positions)
                self.answers.settle(reader.positions)
                pulse.lag = self.lag = reader.lag()
                if not caught_up.is_set() and reader.caught_up(ends):
                    caught_up.set()
                if self.has_state.is_set():
                    pulse.progress()
                else:
                    pulse.problem = f"has {pulse.lag:,} messages left to read"

    async def await_records(self, number: int) -> None:
        """Returns once the view has all the records that this partition holds now."""
        place = Place("records", number)
        end = await self._kafka.end_of(place)
        while (self._positions[place] or 0) < end:  # noqa: ASYNC110 - Rare, and off the hot path.
            await asyncio.sleep(0.01)

    def reached(self, place: Place) -> int:
        """The offset up to which the view has a partition's records, or what came of its events."""
        return (self.judged.get(place.number) if place.name == "events" else self._positions.get(place)) or 0

    def objectives(self) -> Sequence[ObjectiveReport]:
        """Any thread may ask."""
        counts, made = self._counts, self._tracker
        if made is None or made[0] is not counts:
            made = self._tracker = counts, tracker_of(self._kafka, counts)
        return made[1].reports(self.rules.latest, now())

    async def _starts(self) -> dict[Place, int | None]:
        kafka, marks = self._kafka, await self._cache.bookmarks()
        starts: dict[Place, int | None] = dict.fromkeys([*kafka.places("state"), OBJECTIVES])
        for place in kafka.places("records", "deliveries"):
            starts[place] = None if place in marks else await kafka.offset_at(place, now() - kafka.settings.retention)
        starts |= {place: await kafka.end_of(place) for place in kafka.places("receipts")}
        return starts | {place: mark.next for place, mark in marks.items() if place in starts}

    async def _take(self, fetched: Mapping[Place, list[Message]], positions: Mapping[Place, int]) -> None:
        news = _News()
        woken: list[Record] = []
        for place, messages in fetched.items():
            if place.name == "state":
                await self._take_state(place.number, messages, news)
                # A transaction's records can get here before its state, and a poll needs both. So wake it again.
                woken += self._recent.pop(place.number, ())
            elif place.name == "records":
                self._take_records(place.number, messages, news)
            elif place.name == "receipts":
                self.answers.take_receipts(place.number, messages)
            elif place.name == "deliveries":
                news.deliveries += messages
            else:
                self._take_counts(messages)
        if stored := {place: messages for place, messages in fetched.items() if place.name in _STORED}:
            await self._cache.write(partial(self._store, news, stored, positions))
            self.judged |= news.judged
            self.waiters.wake([*woken, *news.records])
            self._service_health.handled += len(news.records)

    def _store(
        self, news: _News, fetched: Mapping[Place, list[Message]], positions: Mapping[Place, int], writer: ViewWriter
    ) -> None:
        writer.write_state(news.changes)
        writer.write_records(news.records)
        writer.write_calls(ignored=news.ignored)
        _write_deliveries(news.deliveries, writer)
        self._cache.save_partition_state(news.own)
        for place, messages in fetched.items():
            self._cache.save_offset(place, positions[place], messages)

    async def _take_state(self, number: int, messages: Iterable[Message], news: _News) -> None:
        latest, where = {message.key: message for message in messages}, self._where(number)
        for message in sorted(latest.values(), key=attrgetter("offset")):
            key = None if message.key == POSITION else decode_key(message.key or b"", where)
            if key is None or not (key.run or key.part in (engine.SPANS, engine.CIRCUITS, engine.FALSE_ALARMS)):
                row = PartitionState(number, message.offset, message.timestamp, message.key or b"", message.value)
                news.own.append(row)
                await self._take_own(row, news.judged)
            elif engine.describes(key.part):
                news.changes.append((key, message.value))

    async def _take_own(self, row: PartitionState, judged: dict[int, int]) -> None:
        number, where = row.number, self._where(row.number)
        if row.value is None:
            return
        if row.key == POSITION:
            judged[number] = read_own(row.value, Position, where).offset
            return
        key = decode_key(row.key, where)
        try:
            if key.part == "clock":
                self.clocks[number] = engine.read_clock(row.value)
                self.has_old_engine[number] = engine.is_of_first_release(row.value)
            elif key.part == "rules":
                await self.rules.take(number, engine.read_rules(row.value))
            elif key.part == "deleted":
                await self.rules.take(number, RulesEntry(scope=key.scope, received=row.timestamp))
        except engine.SnapshotError as error:
            raise damaged(where, str(error)) from None

    def _where(self, number: int) -> str:
        return f"{self._kafka.settings.named('state')} partition {number}"

    def _take_records(self, number: int, messages: Iterable[Message], news: _News) -> None:
        for message, record in output.records_in(messages, self._kafka.settings.named("records")):
            news.records.append(record)
            if message.headers:
                self.answers.take_record(message, record)
                if (position := dict(message.headers).get(NOT_TAKEN)) and position.isdigit():
                    scope, run = record.scope or "", record.run or ""
                    news.ignored.append(StoredCall(scope, run, int(position), parse_time(record.time), size=0))
            if type(record) is ActionRecord:
                self._recent[number].append(record)

    def _take_counts(self, messages: Iterable[Message]) -> None:
        counts = {**self._counts, **{message.key or b"": message.value for message in messages}}
        self._counts = {key: value for key, value in counts.items() if value is not None}


def _write_deliveries(messages: list[Message], writer: ViewWriter) -> None:
    for message in messages:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            result = decode_result(message.value or b"")
            writer.write_deliveries([(result.scope, result.run, result.time, message.value or b"")])
