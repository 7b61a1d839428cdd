"""The executor service: actions → channels. Its offset passes an action only once that is delivered or parked."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from functools import partial

from keystate.executor import DeliveryMetrics, Executor, Progress, StoredError, encode_result
from keystate.runtime.cluster.client.connection import PATIENCE, Kafka, Place
from keystate.runtime.cluster.client.group import Share, persist, take_part
from keystate.runtime.cluster.client.offsets import Offsets
from keystate.runtime.cluster.client.reader import Reader, reading
from keystate.runtime.cluster.client.writer import Mail, Writer, empty_mail, writing
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.health import Pulse, ServiceHealth
from keystate.runtime.cluster.process import Process
from keystate.runtime.cluster.tasks import all_of, end, together
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.batches import pack_mark
from keystate.runtime.cluster.topics.bootstrap import is_open
from keystate.runtime.cluster.topics.position import damaged

_DRAIN = 1.0
_HANDOVER = 3.0


async def run(process: Process, service_health: ServiceHealth) -> None:
    metrics = DeliveryMetrics(process.metrics)

    async def work(share: Share) -> None:
        # One executor has all the partitions of a process, so that pages are grouped across them.
        if share.places:
            await persist(service_health, "actions", partial(_deliver, process, service_health, metrics, share))

    await take_part(process.kafka, service_health, ["actions"], work)


async def _deliver(
    process: Process, service_health: ServiceHealth, metrics: DeliveryMetrics, share: Share, pulse: Pulse
) -> None:
    kafka = process.kafka
    offsets = Offsets(share, "executor")
    parked = [await offsets.load(place) for place in share.places]
    ends = {place: await kafka.end_of(place) for place in share.places}
    async with reading(kafka, offsets.starts, offsets.times) as reader, AsyncExitStack() as writers:
        stored = [value for values in parked for value in values.values()]
        store = _Store(kafka, offsets, reader, writers)
        try:
            executor = Executor(process.routes, save=store.save, stored=stored, metrics=metrics)
        except StoredError as error:
            raise damaged(kafka.settings.named("parked"), str(error)) from None
        intake = _Intake(reader, executor, kafka.settings.named("actions"), service_health, pulse)
        # An instruction that was resolved while we were away must meet its `resolved` before anything is sent.
        while not reader.caught_up(ends):
            await intake.take(0.02)
        delivering = asyncio.create_task(executor.run())
        # A hitch in marking must not stop the deliveries, nor count against the service's health.
        marks = all_of(
            persist(ServiceHealth("executor"), "marks", partial(_keep_marking, kafka, reader, place))
            for place in share.places
        )
        try:
            await together(asyncio.shield(delivering), intake.follow(kafka.settings.beat), marks, store.halted)
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(executor.stop(_DRAIN), _HANDOVER)
            await end([delivering])


async def _keep_marking(kafka: Kafka, reader: Reader, actions: Place, _: Pulse) -> None:
    """Tells the engine that the partition's actions are going out, so that their waits may run."""
    mail: Mail = {Place("events", actions.number): [(None, pack_mark("executor", kafka.partitions), ())]}
    while not await is_open(kafka, actions.number):  # noqa: ASYNC110 - Only until the cluster's first rules.
        await asyncio.sleep(kafka.settings.beat)
    async with writing(kafka, "events") as writer:
        while True:
            beat_at = time.monotonic() + kafka.settings.beat
            async with asyncio.timeout(PATIENCE):
                ends = {actions: await kafka.end_of(actions)}
            while not reader.caught_up(ends):  # noqa: ASYNC110 - Another task reads.
                await asyncio.sleep(0.05)
            await writer.send(mail)
            await asyncio.sleep(beat_at - time.monotonic())


class _Intake:
    def __init__(
        self, reader: Reader, executor: Executor, topic: str, service_health: ServiceHealth, pulse: Pulse
    ) -> None:
        self._reader, self._executor, self._topic, self._service_health, self._pulse = (
            reader,
            executor,
            topic,
            service_health,
            pulse,
        )
        self._submitted = dict(reader.positions)

    async def follow(self, beat: float) -> None:
        while True:
            await self.take(beat)

    async def take(self, wait: float) -> None:
        fetched = await self._reader.read(wait)
        # Also past a bare marker: if retention took that, an offset before it would look like lost actions.
        for place, position in self._reader.positions.items():
            if position != self._submitted[place]:
                records = [record for _, record in output.records_in(fetched.get(place, ()), self._topic)]
                self._executor.submit(records, position - 1, place.number)
                self._submitted[place] = position
                self._service_health.handled += len(records)
        self._pulse.lag = self._reader.lag()
        self._pulse.progress()


class _Store:
    """The executor calls again after a failure, and goes on delivering meanwhile. So only the producer is replaced."""

    def __init__(self, kafka: Kafka, offsets: Offsets, reader: Reader, writers: AsyncExitStack) -> None:
        self.halted: asyncio.Future[None] = asyncio.Future()
        self._kafka, self._offsets, self._reader, self._writers = kafka, offsets, reader, writers
        self._writer: Writer | None = None

    async def save(self, progress: Progress) -> None:
        mail = empty_mail()
        for change in progress.changes:
            mail[Place("parked", change.source)].append((change.key.encode(), change.value, ()))
        for result in progress.results:
            mail[Place("deliveries", result.source)].append((result.action.encode(), encode_result(result), ()))
        positions = {Place("actions", source): last + 1 for source, last in progress.positions.items()}
        # After the changes of the same partition, so that no offset is stored without what it has parked.
        for place, copies in self._offsets.copies(positions, self._reader.times).items():
            mail[place] += copies
        if mail:
            writer, self._writer = self._writer or await self._new_writer(), None
            try:
                await writer.send(mail)
            except Halt as error:
                if not self.halted.done():
                    self.halted.set_exception(error)
                raise
            self._writer = writer
        await self._offsets.commit(positions)

    async def _new_writer(self) -> Writer:
        await self._writers.aclose()
        return await self._writers.enter_async_context(writing(self._kafka, "parked", "deliveries"))
