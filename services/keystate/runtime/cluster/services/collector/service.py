"""The collector: public reports → the private log. It is idempotent and not transactional, so it blocks no reader."""

import asyncio
import logging
from collections.abc import Mapping
from functools import partial

from keystate.messages.log import Mark
from keystate.rules.model import Scope
from keystate.runtime.cluster.client.connection import Kafka, Place
from keystate.runtime.cluster.client.group import Share, each_place, persist, take_part
from keystate.runtime.cluster.client.offsets import Offsets
from keystate.runtime.cluster.client.reader import reading
from keystate.runtime.cluster.client.writer import Mail, empty_mail, writing
from keystate.runtime.cluster.health import Pulse, ServiceHealth
from keystate.runtime.cluster.process import Process
from keystate.runtime.cluster.services.collector.reports import Sorting
from keystate.runtime.cluster.services.collector.schema_registry import SchemaRegistry
from keystate.runtime.cluster.tasks import together
from keystate.runtime.cluster.topics.batches import COMPRESSION, EntryBatch, pack
from keystate.runtime.cluster.topics.bootstrap import is_open
from keystate.runtime.cluster.topics.catch_up import CatchUp

log = logging.getLogger(__name__)

_MOST_MESSAGES = 4000
_DEFAULT_ETCD_WITHIN = 3.0


async def run(process: Process, service_health: ServiceHealth) -> None:
    kafka = process.kafka
    opened = asyncio.Event()
    scopes: dict[str, Scope] = {}
    forward = each_place(service_health, partial(_forward, kafka, service_health, opened, scopes))

    async def await_rules() -> None:
        await persist(service_health, "the first rules", partial(_await_rules, kafka))
        await _await_etcd(process, service_health)
        while True:
            changed = process.rules.changed
            # A deleted scope stays, since its runs go on and their secrets must still be redacted.
            scopes.update(process.rules.scopes or {})
            opened.set()
            await asyncio.wait([changed])

    await together(await_rules(), take_part(kafka, service_health, ["reports"], forward))


async def _await_etcd(process: Process, service_health: ServiceHealth) -> None:
    """Nothing is forwarded before the rules have said what to redact, unless this process was given no etcd."""
    rules = process.rules
    if rules.scopes is None:
        with service_health.pulse("the rules") as pulse:
            pulse.problem = "waits for etcd"
            await asyncio.wait([rules.changed], timeout=None if rules.configured else _DEFAULT_ETCD_WITHIN)
    if rules.scopes is None:
        log.warning("there is no etcd, so reports are logged without their scopes' `redact` and `prices`. Give --etcd")


async def _await_rules(kafka: Kafka, pulse: Pulse) -> None:
    told = False
    for number in range(kafka.partitions):
        while not await is_open(kafka, number):
            pulse.progress()
            if not told:
                told = True
                log.info("reports wait in Kafka until an engine has the first rules")
            await asyncio.sleep(0.1)


async def _forward(
    kafka: Kafka,
    service_health: ServiceHealth,
    opened: asyncio.Event,
    scopes: Mapping[str, Scope],
    share: Share,
    place: Place,
    pulse: Pulse,
) -> None:
    """After any failure this begins again, with a new producer, from the committed offset. The engine drops repeats."""
    while not opened.is_set():
        pulse.progress()
        await together(opened.wait(), asyncio.sleep(kafka.settings.beat))
    offsets = Offsets(share, "collector")
    await offsets.load(place)
    catch_up, registry = CatchUp(kafka, place), SchemaRegistry(kafka.settings)
    async with (
        reading(kafka, offsets.starts, offsets.times) as reader,
        writing(kafka, "events", compression_type=COMPRESSION) as writer,
    ):
        keeper = _OffsetKeeper(offsets, place)

        async def forward() -> None:
            is_first = not keeper.time
            while True:
                messages = (await reader.read(catch_up.wait, _MOST_MESSAGES)).get(place)
                if messages:
                    sorting = Sorting(
                        kafka.settings, place.number, kafka.partitions, scopes, offsets.recreated_at[place]
                    )
                    sorting.add(messages, await registry.unframe(messages))
                    await writer.send(_entry_batches(kafka, sorting))
                    service_health.handled += sorting.count
                    pulse.progress()
                keeper.forwarded, keeper.time, pulse.lag = reader.positions[place], reader.times[place], reader.lag()
                if messages and is_first:
                    # Until a time is stored, a recreated topic could not be told from this one.
                    is_first = False
                    await keeper.save()
                if await catch_up.passed(keeper.forwarded):
                    await writer.send(_marks(kafka, place.number))
                    pulse.progress()

        await together(forward(), keeper.keep(kafka.settings.beat))


class _OffsetKeeper:
    """Commits beside the forwarding, so that a slow coordinator delays no report."""

    def __init__(self, offsets: Offsets, place: Place) -> None:
        self.forwarded, self.time = offsets.starts[place] or 0, offsets.times[place]
        self._offsets, self._place = offsets, place

    async def keep(self, every: float) -> None:
        while True:
            await asyncio.sleep(every)
            await self.save()

    async def save(self) -> None:
        await self._offsets.save({self._place: self.forwarded}, {self._place: self.time})


def _entry_batches(kafka: Kafka, sorting: Sorting) -> Mail:
    return {
        place: [(None, pack(batch), ()) for batch in sorting.batches(place.number)] for place in kafka.places("events")
    }


def _marks(kafka: Kafka, source: int) -> Mail:
    mark = Mark(source=source, sources=max(kafka.sources, source + 1))
    value = pack(EntryBatch(partitions=kafka.partitions, entries=[mark]))
    mail = empty_mail()
    for place in kafka.places("events"):
        mail[place].append((None, value, ()))
    return mail
