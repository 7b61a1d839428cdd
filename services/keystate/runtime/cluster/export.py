"""A cluster's history, in the form that `keystate replay` and `keystate analyze` read."""

import asyncio
import heapq
import math
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from operator import attrgetter

from msgspec.structs import replace

from keystate.engine.clock import Clock, OutagePolicy
from keystate.messages.log import BreakerCalls, Entry, Gap, Mark, RulesEntry, SpanCounts, Stall, Tick
from keystate.messages.records import BlindRecord, ClearedRecord, Record
from keystate.messages.times import parse_time
from keystate.runtime.cluster.client.connection import PASSING, PATIENCE, Kafka, Place, connect
from keystate.runtime.cluster.client.reader import Message, read_to_end
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.process import now
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.log import Log, stall_before
from keystate.runtime.cluster.topics.outages import BLIND, Outage, notices_in


def stored_entries(settings: KafkaSettings) -> Iterator[Entry]:
    """All partitions as one log, with each change of rules and each blind gap once, and the final clock."""
    with _History.open(settings) as history:
        policy = OutagePolicy(settings.gap, settings.grace)
        logs = [with_stalls(history.entries(number), policy) for number in range(history.kafka.partitions)]
        merged = heapq.merge(*logs, key=attrgetter("received"))
        yield from _as_one_log(merged, history.lost_rules(), history.outages(), settings.grace)


def partition_entries(settings: KafkaSettings, number: int, end: int | None = None) -> Iterator[Entry]:
    """One partition's log just as its engine read it, ticks and marks included, up to the offset `end`."""
    with _History.open(settings) as history:
        if not 0 <= number < history.kafka.partitions:
            raise Halt(f"The cluster has no partition {number}. They go from 0 to {history.kafka.partitions - 1}.")
        yield from history.entries(number, end)


def stored_records(settings: KafkaSettings) -> Iterator[Record]:
    """Roughly in order of time, and each run's in the order of `seq`."""
    with _History.open(settings) as history:
        topic = settings.named("records")
        streams = [output.records_in(history.messages(place), topic) for place in history.kafka.places("records")]
        yield from (record for _, record in heapq.merge(*streams, key=lambda pair: pair[0].timestamp))


class _History:
    """The topics as plain iterators, which hold one fetch of each partition at a time. All of it raises `Halt`."""

    def __init__(self, runner: asyncio.Runner, stack: AsyncExitStack, kafka: Kafka) -> None:
        self.kafka, self._runner, self._stack = kafka, runner, stack

    @staticmethod
    @contextmanager
    def open(settings: KafkaSettings) -> Iterator["_History"]:
        stack = AsyncExitStack()
        with asyncio.Runner() as runner:
            try:
                yield _History(runner, stack, runner.run(stack.enter_async_context(connect(settings))))
            except PASSING as error:
                raise Halt(f"Kafka stopped answering, so this history is not whole ({error!r}).") from None
            finally:
                runner.run(stack.aclose())

    def messages(self, place: Place) -> Iterator[Message]:
        batches = read_to_end(self.kafka, place)
        self._stack.push_async_callback(batches.aclose)
        while batch := self._runner.run(_next(batches)):
            yield from batch

    def entries(self, number: int, end: int | None = None) -> Iterator[Entry]:
        log, clock = Log(self.kafka.settings, number, self.kafka.partitions), 0
        for message in self.messages(Place("events", number)):
            if end is not None and message.offset >= end:
                return
            entry_batch = log.open(message)
            for entry in (stall, *entry_batch.entries) if (stall := stall_before(entry_batch)) else entry_batch.entries:
                clock = max(clock, entry.received)
                yield replace(entry, received=clock)

    def lost_rules(self) -> list[RulesEntry]:
        """Once retention has taken the log's beginning, each scope's oldest copy stands in for the rules of then."""
        if not any(self._runner.run(self.kafka.start_of(place)) for place in self.kafka.places("events")):
            return []
        oldest: dict[str, RulesEntry] = {}
        until = None
        for entry in self.entries(0):
            until = until or entry.received + 2 * self.kafka.settings.rules_every
            if entry.received > until:
                break
            if isinstance(entry, RulesEntry) and entry.text is not None:
                oldest.setdefault(entry.scope, entry)
        return list(oldest.values())

    def outages(self) -> list[tuple[int, int | None]]:
        """From when to when timers and policies waited. The last may still go on."""
        outage = Outage()
        spans: list[tuple[int, int | None]] = []
        for notice in notices_in(self.kafka, list(self.messages(BLIND))):
            for record in outage.merge(notice):
                if isinstance(record, BlindRecord):
                    spans.append((parse_time(record.since), None))
                elif isinstance(record, ClearedRecord) and record.command == "blind" and spans:
                    spans[-1] = spans[-1][0], parse_time(record.time)
        return spans


async def _next(batches: AsyncGenerator[list[Message], None]) -> list[Message] | None:
    # Longer than a transaction can stay open.
    async with asyncio.timeout(2 * PATIENCE):
        return await anext(batches, None)


def with_stalls(entries: Iterable[Entry], policy: OutagePolicy) -> Iterator[Entry]:
    """A partition's log for a replay that has no marks to wait for: each stall is told where it begins.

    That is known only later, so entries are kept back as long as their partition's timers were.
    """
    clock, waiting = Clock(), deque[Entry]()
    told, released_at = (0, 0), 0

    def release(before: float) -> Iterator[Entry]:
        nonlocal told, released_at
        while waiting and waiting[0].received < before:
            entry = waiting.popleft()
            hold = next((hold for hold in reversed(clock.holds) if hold.since <= entry.received), None)
            if hold and (hold.since, hold.until) != told and hold.until > (at := max(hold.since, released_at)):
                told = hold.since, hold.until
                yield Stall(since=hold.since, received=at, grace=hold.until - at)
            released_at = entry.received
            yield entry

    for entry in entries:
        is_news = entry.received > clock.now or isinstance(entry, Tick | Mark | Stall)
        if not isinstance(entry, Stall):
            waiting.append(entry)
        if is_news:
            clock.now = entry.received
            clock.follow(entry, policy)
            if clock.in_gap:
                clock.holds.clear()  # The gap has its own entry.
            yield from release(math.inf if clock.in_gap else clock.horizon())
            clock.drop_holds(released_at)
    yield from release(math.inf)


def _as_one_log(
    entries: Iterable[Entry], first_rules: list[RulesEntry], outages: list[tuple[int, int | None]], grace: int
) -> Iterator[Entry]:
    rules: dict[str, tuple[str | None, dict[str, str] | None]] = {}
    clock = 0
    for entry in entries:
        if not clock:
            outages = [(since, until) for since, until in outages if until is None or until > entry.received]
            for first in first_rules:
                rules[first.scope] = first.text, first.patterns
                yield replace(first, received=entry.received, paced=False)
        clock = entry.received
        if isinstance(entry, Tick | Mark | Gap | SpanCounts | BreakerCalls):
            continue
        yield from _gaps_before(clock, outages, grace)
        if isinstance(entry, RulesEntry):
            if rules.get(entry.scope) == (entry.text, entry.patterns):
                continue
            rules[entry.scope] = entry.text, entry.patterns
            entry = replace(entry, paced=False)  # The ticks that paced it are left out.
        yield entry
    if clock:
        yield from _gaps_before(clock, outages, grace)
        yield Tick(received=clock)


def _gaps_before(clock: int, outages: list[tuple[int, int | None]], grace: int) -> Iterator[Gap]:
    """Events can come during a cluster's gap. So the entry goes before the first of them, with a longer grace."""
    while outages and outages[0][0] < clock:
        since, until = outages.pop(0)
        if until is None:
            until = max(clock, now()) + grace
        received = max(since, min(clock, until - grace))
        yield Gap(since=since, received=received, grace=until - received)
