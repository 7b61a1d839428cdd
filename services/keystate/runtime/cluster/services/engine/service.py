"""The engine service: it owns some partitions of the log, and one process also speaks for all when they go blind."""

from keystate.runtime.cluster.client.connection import Place
from keystate.runtime.cluster.client.group import Share, each_place, take_part
from keystate.runtime.cluster.health import Pulse, ServiceHealth
from keystate.runtime.cluster.process import Process
from keystate.runtime.cluster.services.engine.commit_loop import own
from keystate.runtime.cluster.topics.bootstrap import is_open
from keystate.runtime.cluster.topics.outages import BLIND, speak_for_all


async def run(process: Process, service_health: ServiceHealth) -> None:
    async def work(_share: Share, place: Place, pulse: Pulse) -> None:
        if place == BLIND:
            await speak_for_all(process.kafka, pulse)
            return
        if place.number and not await process.kafka.end_of(place):
            # It may be a partition that was added. The first one has been there all along, and knows the count.
            await is_open(process.kafka, 0)
        await own(process, service_health, place, pulse)

    await take_part(process.kafka, service_health, ["events", "blind"], each_place(service_health, work))
