"""The commit loop of one events partition. Position, state and records commit together, or not at all."""

import asyncio
import logging
import time
from functools import partial
from typing import TYPE_CHECKING

from keystate.engine import rules_entry
from keystate.messages.log import Entry, RulesEntry, Tick
from keystate.runtime.cluster.client.connection import Place
from keystate.runtime.cluster.client.hanging import end_hanging
from keystate.runtime.cluster.client.reader import Message, Reader, reading, restore
from keystate.runtime.cluster.client.writer import Ends, Mail, Outgoing, Writer, writing
from keystate.runtime.cluster.health import Pulse, ServiceHealth
from keystate.runtime.cluster.process import Process, now
from keystate.runtime.cluster.services.engine.partition import PartitionProcessor
from keystate.runtime.cluster.services.engine.rule_changes import RuleChanges, rule_changes
from keystate.runtime.cluster.tasks import together
from keystate.runtime.cluster.topics.batches import EntryBatch, pack
from keystate.runtime.cluster.topics.bootstrap import start_without_state
from keystate.runtime.cluster.topics.catch_up import CatchUp
from keystate.runtime.cluster.topics.definitions import SINGLE, Name
from keystate.runtime.cluster.topics.receipts import Receipt, encode_receipt

if TYPE_CHECKING:
    from keystate.runtime.cluster.live_rules import EtcdRules

log = logging.getLogger(__name__)

_WRITES: tuple[Name, ...] = ("state", "events", "records", "actions", "runs", "rejected", "receipts", "blind")
_SHORTEST, _LONGEST = 0.05, 1.0
"""The seconds that a transaction gathers input. Far behind it is longer, so each run is written less often."""
_ENTRIES_A_TURN = 200
"""Then heartbeats and the other partitions' commits get the event loop."""
_SHOW_LAG_EVERY = 2.0


async def own(process: Process, service_health: ServiceHealth, place: Place, pulse: Pulse) -> None:
    kafka = process.kafka
    # The producer comes first: starting it fences the last owner, so that the state cannot change while it is read.
    async with writing(kafka, *_WRITES, transactional_id=f"engine.{place.number}") as writer:
        pulse.problem = "is restoring its state"
        state, *others = (Place(name, 0 if name in SINGLE else place.number) for name in _WRITES)
        await end_hanging(kafka, writer, state, others)
        stored = await restore(kafka, state)
        is_new = not stored
        judge = await asyncio.to_thread(PartitionProcessor, kafka.settings, place.number, kafka.partitions, stored)
        if is_new:
            judge.position.offset = await start_without_state(kafka, place)
        stored.clear()
        log.info("restored", extra={"partition": place.number, "live_runs": judge.partition.live_runs})
        end = await kafka.end_of(place)
        async with reading(kafka, {place: judge.position.offset}, {place: judge.partition.clock}) as reader:
            owner = _Owner(process, place, judge, writer, pulse)
            await together(owner.follow_log(reader, service_health), owner.announce_rules(end))


class _Owner:
    def __init__(self, process: Process, place: Place, judge: PartitionProcessor, writer: Writer, pulse: Pulse) -> None:
        self._process, self._place, self._judge, self._writer, self._pulse = process, place, judge, writer, pulse
        self._commit_by: float | None = None
        self._lag_shown_at = 0.0
        self._differs = False

    async def follow_log(self, reader: Reader, service_health: ServiceHealth) -> None:
        judge, place = self._judge, self._place
        catch_up = CatchUp(self._process.kafka, place)
        while True:
            catch_up.hurry = judge.partition.editing
            wait = min(catch_up.wait, _SHORTEST) if judge.has_news else catch_up.wait
            for message in (await reader.read(wait)).get(place, ()):
                judged = await self._take(message)
                service_health.handled += judged
                if self._overdue():
                    await self._commit()
            judge.position.offset, self._pulse.lag = reader.positions[place], reader.lag()
            if judge.has_news and (not self._pulse.lag or self._overdue()):
                await self._commit()
            if await catch_up.passed(judge.position.offset):
                await self._tick()

    async def announce_rules(self, end_at_start: int) -> None:
        """Rules go through the log, so that they apply at one offset for every reader, and again after a crash."""
        beat = self._process.settings.beat
        while True:
            changed = self._process.rules.changed
            entries = await self._edits()
            # Until then the log may hold newer rules than the state, which a copy of the state's would undo.
            if not entries and self._judge.position.offset >= end_at_start:
                entries = self._copies()
            if entries:
                ends = await self._writer.commit({self._place: [self._batch(entry) for entry in entries]})
                log.info(
                    "rules appended", extra={"partition": self._place.number, "scopes": [e.scope for e in entries]}
                )
                while self._judge.position.offset < ends[self._place]:  # noqa: ASYNC110 - Rare, and off the hot path.
                    await asyncio.sleep(0.02)
                self._compare(self._process.rules.copy)
            await asyncio.wait([changed], timeout=beat)

    async def _edits(self) -> list[RulesEntry]:
        """Only what etcd confirms just now counts: the partition's last owner may have seen more than this process."""
        rules, position = self._process.rules, self._judge.position
        self._differs = False
        if rules.scopes is None:
            return []
        changes = self._compare(rules.copy)
        if not changes.entries and changes.lost == position.lost_rules:
            return []
        self._differs = True
        if (confirmed := await rules.confirm()) is None:
            return []
        self._differs = False
        changes = self._compare(confirmed)
        if changes.lost != position.lost_rules:
            self._judge.tell_lost_rules(changes.lost, now())
        return changes.entries

    def _compare(self, etcd: "EtcdRules") -> RuleChanges:
        changes = rule_changes(etcd, self._judge.partition.scopes, self._judge.position.edited_at)
        self._judge.position.edited_at |= changes.edited_at
        return changes

    def _copies(self) -> list[RulesEntry]:
        copied_at, old = self._judge.position.rules_at, now() - self._process.settings.rules_every
        scopes = self._judge.partition.scopes
        return [rules_entry(scope, 0, paced=True) for name, scope in scopes.items() if copied_at.get(name, 0) < old]

    def _doubt(self) -> str | None:
        process, etcd = self._process, self._process.rules.etcd
        # An outage of etcd must not take every API out of service. An API checks the rules for itself.
        if etcd.connected or any(service_health.service == "api" for service_health in process.services):
            return None
        if self._differs or time.time() - etcd.lost_at > process.settings.gap / 1000:
            return "cannot reach etcd, so it would miss a change of rules"
        return None

    async def _take(self, message: Message) -> int:
        judge = self._judge
        batch = judge.log.open(message)
        count = len(batch.entries)
        for start in range(0, count, _ENTRIES_A_TURN):
            if start or count > _ENTRIES_A_TURN // 10:
                await asyncio.sleep(0)
            judge.apply(batch, range(start, min(count, start + _ENTRIES_A_TURN)), message.offset)
        judge.finish(batch, message.offset)
        if judge.has_news and self._commit_by is None:
            behind = (now() - message.timestamp) / 1000
            self._commit_by = time.monotonic() + min(_LONGEST, max(_SHORTEST, behind))
        return len(batch.origins)

    def _overdue(self) -> bool:
        return self._commit_by is not None and time.monotonic() >= self._commit_by

    async def _tick(self) -> None:
        if self._judge.position.opened:
            await self._commit(tick=True)
        elif self._process.rules.scopes is None:
            self._pulse.problem = "has no rules yet, and etcd does not answer"
        else:
            self._pulse.progress()

    async def _commit(self, *, tick: bool = False) -> None:
        judge, pulse = self._judge, self._pulse
        mail, receipts = judge.take_mail()
        if tick:
            settings = self._process.settings
            beat = Tick(beat=max(1, int(settings.beat * 1000)), retired_after=settings.retired_after)
            mail[self._place].append(self._batch(beat))
        # The group's offset takes two more round trips, so it goes with a transaction that nobody waits for.
        show_lag = (tick or pulse.lag > 0) and time.monotonic() - self._lag_shown_at >= _SHOW_LAG_EVERY
        await self._writer.commit(
            mail,
            then=partial(self._receipts, receipts) if receipts else None,
            read=("engine", {self._place: judge.position.offset}) if show_lag else None,
        )
        self._commit_by = None
        if show_lag:
            self._lag_shown_at = time.monotonic()
        pulse.clock, pulse.live_runs, pulse.blind = (
            judge.partition.clock,
            judge.partition.live_runs,
            judge.partition.blind,
        )
        pulse.doubt = self._doubt()
        pulse.progress()

    def _receipts(self, ids: list[str], ends: Ends) -> Mail:
        number = self._place.number
        state, records = ends[Place("state", number)], ends.get(Place("records", number), 0)
        return {Place("receipts", number): [(None, encode_receipt(Receipt(each, state, records)), ()) for each in ids]}

    def _batch(self, entry: Entry) -> Outgoing:
        return None, pack(EntryBatch(partitions=self._process.kafka.partitions, entries=[entry])), ()
