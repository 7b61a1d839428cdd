"""The cluster's side of `POST /v1/events`: check against the rules in force, append, and wait for the receipts."""

import asyncio
import time
from collections import ChainMap, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import pairwise

from msgspec.structs import replace

from keystate.api.ports import Batch, Health, Unanswered, Unavailable
from keystate.engine import objection
from keystate.history.view import View
from keystate.messages.events import AckEvent, EffectEvent, Event, GateEvent
from keystate.messages.log import Rejection
from keystate.messages.records import Record
from keystate.messages.times import format_time
from keystate.rules.model import Scope
from keystate.runtime.cluster.process import Process, now
from keystate.runtime.cluster.services.api import old_engines
from keystate.runtime.cluster.services.api.answers import Answer
from keystate.runtime.cluster.services.api.appender import Append, Appender
from keystate.runtime.cluster.services.api.feed import Feed
from keystate.runtime.cluster.services.api.once_keys import OnceKeys
from keystate.runtime.cluster.topics.batches import (
    EntryBatch,
    Origin,
    kept_origin,
    pack,
    pack_mark,
    partition_of,
    portions,
)

_RULES_WITHIN = 3.0
_MOST_SCOPES_ASKED = 3
_STORED_WITHIN = 8.0


class KafkaSink:
    def __init__(self, process: Process, feed: Feed, view: View) -> None:
        self._process, self._feed, self._view = process, feed, view
        self._partitions = process.kafka.partitions
        self.appenders = {place: Appender(process.kafka, place) for place in process.kafka.places("events")}
        self._by_number = list(self.appenders.values())
        self.keys = OnceKeys(process.rules.etcd, view, self._clock_of, self.catch_up)

    @property
    def scopes(self) -> Mapping[str, Scope]:
        return self._feed.rules.latest

    def health(self) -> Health:
        clocks = list(self._feed.clocks.values())
        graces = [until for _, until, blind in clocks if blind]
        ending = [until for until in graces if until is not None]
        problem = self._process.problem()
        return Health(
            ready=problem is None,
            problem=problem,
            clock=format_time(min((clock for clock, _, _ in clocks), default=0)),
            # Engines that are down cannot say so. Their clocks stand still.
            blind=bool(graces) or any(now() - clock > self._process.settings.gap for clock, _, _ in clocks),
            blind_until=format_time(max(ending)) if ending and len(ending) == len(graces) else None,
        )

    async def keep_marking(self) -> None:
        """Tells each partition that agents are heard. The marks queue with the events, so they overtake none."""
        process, mark = self._process, pack_mark("api", self._partitions)
        await asyncio.shield(process.backend)
        waiting: dict[int, Append] = {}
        while True:
            await asyncio.sleep(process.settings.beat)
            for number, appender in enumerate(self._by_number):
                is_due = number not in waiting or waiting[number].stored.done()
                if is_due and self._feed.rules.opened[number] and not process.stop.is_set() and self._hears_kafka():
                    waiting[number] = appender.append([mark])

    def _hears_kafka(self) -> bool:
        return time.monotonic() - self._process.kafka.heard_at <= self._process.settings.gap / 1000

    async def submit(self, batch: Batch, *, wait: bool) -> Sequence[Record]:
        if not self._hears_kafka():
            raise Unavailable("Kafka does not answer")
        arrived = now()
        indexes = await self._admit(batch)
        # The newest rules come first, so that a secret is redacted from the moment that its pattern is pushed.
        batch.prepare(
            ChainMap(dict(self._process.rules.scopes or {}), dict(self.scopes), *self._feed.rules.deleted), now()
        )
        cuts = [index for index, entry in enumerate(batch.entries) if self._rules_with_keys(entry)]
        if not cuts:
            return await self._write(batch, indexes, arrived, wait=wait)
        # Each key is claimed once all that comes before it is judged, which may plan its effect or free the key.
        records: list[Record] = []
        for start, end in pairwise(sorted({0, *cuts, len(batch.entries)})):
            part = {number: own for number, some in indexes.items() if (own := [i for i in some if start <= i < end])}
            try:
                await self._claim_key(batch, start)
                records += await self._write(batch, part, now(), wait=wait or end < len(batch.entries))
            except Unavailable as error:
                if start:
                    raise Unanswered(f"the first {start} events are stored, but {error}") from None
                raise
        return records

    async def catch_up(self, scope: str, run: str) -> None:
        """The receipt of an empty batch comes after all that the partition held before it."""
        number = partition_of(scope, run, self._partitions)
        if not self._feed.rules.opened[number]:
            return
        with self._feed.answers.expect() as answer:
            empty = EntryBatch(partitions=self._partitions, entries=[], receipt=answer.id)
            try:
                await self._append({number: [empty]})
                await self._records([(empty, answer)])
            except Unanswered:
                raise Unavailable("Kafka or an engine does not answer") from None

    def _clock_of(self, scope: str, run: str) -> int:
        return self._feed.clocks.get(partition_of(scope, run, self._partitions), (0,))[0]

    def _rules_with_keys(self, entry: Event | Rejection) -> Scope | None:
        """The rules of a `sent` event that may need a `once_per` key."""
        if type(entry) is not EffectEvent or entry.status != "sent":
            return None
        rules = self._rules_of(entry, partition_of(entry.scope, entry.run, self._partitions))
        effects = rules.effects.values() if rules else ()
        return rules if any(effect.once_per and entry.name in (None, effect.id) for effect in effects) else None

    async def _claim_key(self, batch: Batch, index: int) -> None:
        event = batch.entries[index]
        rules = self._rules_with_keys(event)
        if rules and isinstance(event, EffectEvent) and (verdict := await self.keys.claim(rules, event)):
            batch.entries[index] = replace(event, validations=(*event.validations, verdict))

    async def _write(
        self, batch: Batch, indexes: Mapping[int, list[int]], arrived: int, *, wait: bool
    ) -> Sequence[Record]:
        entry_batches = self._entry_batches(batch, indexes, arrived)
        with ExitStack() as expected:
            answers = []
            for entry_batch in (entry_batch for some in entry_batches.values() for entry_batch in some) if wait else ():
                answer = expected.enter_context(self._feed.answers.expect())
                entry_batch.receipt = answer.id
                answers.append((entry_batch, answer))
            for counts in batch.span_counts:
                number = partition_of(counts.scope, "", self._partitions)
                if self._feed.rules.opened[number] and not self._feed.has_old_engine[number]:
                    entry_batches.setdefault(number, []).append(
                        EntryBatch(partitions=self._partitions, entries=[counts])
                    )
            if command := batch.breaker_command:
                home = partition_of(command.scope, "", self._partitions)
                entry_batches.setdefault(home, []).append(EntryBatch(partitions=self._partitions, entries=[command]))
            await self._append(entry_batches)
            return await self._records(answers) if wait else ()

    async def _admit(self, batch: Batch) -> dict[int, list[int]]:
        """Puts rejections in the place of what the rules refuse, and gives the indexes for each partition."""
        rules, indexes = self._feed.rules, defaultdict(list)
        deadline = time.monotonic() + _RULES_WITHIN
        asked: set[str] = set()
        for index, entry in enumerate(batch.entries):
            number = partition_of(entry.scope or "", entry.run or "", self._partitions)
            if isinstance(entry, GateEvent):
                # Under outdated rules a gate could allow what has been forbidden since.
                while rules.coming(entry.scope, number):
                    await _await_engine(entry.scope, deadline)
            if not isinstance(entry, Rejection):
                while (reason := objection(self._rules_of(entry, number), entry)) and not self._answers(entry):
                    if entry.scope not in asked and len(asked) < _MOST_SCOPES_ASKED:
                        asked.add(entry.scope)
                        await self._process.rules.catch_up(entry.scope)
                        continue  # The rules may have come into force meanwhile.
                    if not await self._rules_are_coming(entry, number, deadline):
                        batch.entries[index] = batch.rejection(index, reason, entry)
                        break
                if not reason and self._feed.has_old_engine[number] and (reason := old_engines.objection(entry)):
                    batch.entries[index] = batch.rejection(index, reason, entry)
            if rules.opened[number]:
                indexes[number].append(index)
        return indexes

    def _answers(self, event: Event) -> bool:
        """It is the ack of an action whose policy an edit has renamed or removed. The engine takes that."""
        if not isinstance(event, AckEvent):
            return False
        standing = self._view.standing(event.scope, event.run, now())
        return standing is not None and any(attempt.policy == event.policy for attempt in standing.tried)

    def _rules_of(self, event: Event, number: int) -> Scope | None:
        rules = self._feed.rules
        if last := rules.deleted[number].get(event.scope):
            standing = self._view.standing(event.scope, event.run, now())
            return last if standing and standing.status != "unstarted" else None
        return rules.by_partition[number].get(event.scope)

    async def _rules_are_coming(self, event: Event, number: int, deadline: float) -> bool:
        """A sender who has just pushed its rules is not turned away in the moment that they take to apply."""
        if self._process.rules.scopes is None and not self._feed.rules.opened[number]:
            raise Unavailable("there are no rules yet, and etcd does not answer")
        if objection(self._feed.rules.coming(event.scope, number), event):
            return False
        await _await_engine(event.scope, deadline)
        return True

    def _entry_batches(self, batch: Batch, indexes: Mapping[int, list[int]], sent: int) -> dict[int, list[EntryBatch]]:
        limits = self._process.settings.limits
        entry_batches = {}
        for number, some in indexes.items():
            entries = [batch.entries[index] for index in some]
            origins: list[Origin] = [kept_origin(0, i, sent, batch.originals[i], limits) for i in some]
            entry_batches[number] = [
                EntryBatch(
                    partitions=self._partitions, entries=[*entries[part]], origins=origins[part], where=batch.where
                )
                for part in portions(origins)
            ]
        return entry_batches

    async def _append(self, entry_batches: Mapping[int, list[EntryBatch]]) -> None:
        appends = [self._by_number[number].append([*map(pack, some)]) for number, some in entry_batches.items()]
        if not appends:
            return
        try:
            done, late = await asyncio.wait([append.stored for append in appends], timeout=_STORED_WITHIN)
        finally:
            for append in appends:
                append.stored.cancel()
        if not late and all(stored.result() for stored in done):
            return
        if any(append.begun for append in appends):
            raise Unanswered("Kafka has not confirmed the events, though it may have them")
        raise Unavailable("Kafka does not take events")

    async def _records(self, answers: list[tuple[EntryBatch, Answer]]) -> list[Record]:
        try:
            async with asyncio.timeout(self._process.settings.gap / 1000):
                for _, answer in answers:
                    await answer.complete.wait()
        except TimeoutError:
            raise Unanswered("the events are stored, but no engine has judged them yet") from None
        caused = [
            (entry_batch.origins[at].index, record) for entry_batch, answer in answers for at, record in answer.records
        ]
        return [record for _, record in sorted(caused, key=lambda pair: pair[0])]


async def _await_engine(scope: str, deadline: float) -> None:
    if time.monotonic() > deadline:
        raise Unavailable(f"the latest rules of {scope!r} are not in force yet: an engine is down or cannot reach etcd")
    await asyncio.sleep(0.02)
