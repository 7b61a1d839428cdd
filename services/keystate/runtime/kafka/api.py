"""The API service: the embedded server's routes, on Kafka."""

import asyncio

from keystate.api.ports import Backend
from keystate.runtime.http import checks_for
from keystate.runtime.kafka.cache import Cache, open_cache
from keystate.runtime.kafka.feed import Feed
from keystate.runtime.kafka.group import persist, stream_of
from keystate.runtime.kafka.opening import is_open
from keystate.runtime.kafka.process import Process
from keystate.runtime.kafka.sink import KafkaSink
from keystate.runtime.kafka.tasks import together
from keystate.runtime.kafka.vitals import Pulse, Vitals


async def run(process: Process, vitals: Vitals) -> None:
    async def check_count(_: Pulse) -> None:
        await is_open(process.kafka, 0)

    vitals.joined = True  # Every API reads everything, so there is no group.
    await persist(vitals, "the log", check_count)
    with open_cache(process.settings.data) as cache:
        feed = Feed(process, cache, vitals)
        sink = KafkaSink(process, feed, cache.view)
        await together(
            persist(vitals, "view", feed.follow),
            *(persist(vitals, stream_of(place), appender.run) for place, appender in sink.appenders.items()),
            feed.rules.follow_refusals(),
            cache.prune(process.settings.retention),
            _open_routes(process, feed, _backend(process, feed, sink, cache)),
        )


def _backend(process: Process, feed: Feed, sink: KafkaSink, cache: Cache) -> Backend:
    settings = process.settings
    return Backend(
        sink=sink,
        view=cache.view,
        waiters=feed.waiters,
        objectives=feed.objectives,
        checks=checks_for(settings, cache.view),
        limits=settings.limits,
        metrics=process.metrics,
    )


async def _open_routes(process: Process, feed: Feed, backend: Backend) -> None:
    """Only once the view is whole: half of one would say that runs do not exist."""
    await feed.whole.wait()
    process.backend.set_result(backend)
    await asyncio.Future()
