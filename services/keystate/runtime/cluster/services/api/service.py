"""The API service: the embedded server's routes, on Kafka."""

import asyncio
import logging

from keystate.api.ports import Backend
from keystate.registry.tokens.etcd import EtcdTokens
from keystate.registry.tokens.model import Token
from keystate.runtime.cluster.client.group import persist, stream_of
from keystate.runtime.cluster.health import Pulse, ServiceHealth
from keystate.runtime.cluster.process import Process
from keystate.runtime.cluster.services.api.cache import Cache, open_cache
from keystate.runtime.cluster.services.api.call_feed import CallFeed
from keystate.runtime.cluster.services.api.feed import Feed
from keystate.runtime.cluster.services.api.freshness import FeedFreshness
from keystate.runtime.cluster.services.api.sign_in import had_tokens, note_tokens
from keystate.runtime.cluster.services.api.sink import KafkaSink
from keystate.runtime.cluster.services.api.stream import TopicStream
from keystate.runtime.cluster.tasks import together
from keystate.runtime.cluster.topics.bootstrap import is_open
from keystate.runtime.serving.access import Door
from keystate.runtime.serving.http import checks_for

log = logging.getLogger(__name__)


async def run(process: Process, service_health: ServiceHealth) -> None:
    door = Door(process.settings, "keystate token create NAME --role admin --etcd ADDRESS")
    process.metrics.register(door.sign_in)
    changes = EtcdTokens(process.rules.etcd).follow()

    first_token = asyncio.Event()

    def load(tokens: list[Token], any_exists: bool) -> None:
        door.load(tokens, required=any_exists)
        if any_exists:
            first_token.set()

    async def follow_tokens() -> None:
        async for change in changes:
            load(*change)

    async def remember_tokens() -> None:
        await first_token.wait()
        await persist(service_health, "the tokens", lambda pulse: _note_tokens(process, pulse))
        await asyncio.Future()

    async def stay_closed(_: Pulse) -> None:
        if await had_tokens(process.kafka):
            log.error("etcd has no tokens, but this cluster has had some. To do without, start with --no-sign-in")
            door.load((), required=True)

    # No route is served until etcd has said whether there are tokens. While it is away later, they stay as they were.
    with service_health.pulse("the tokens") as pulse:
        service_health.joined = True  # Every API reads everything, so there is no group.
        pulse.problem = "waits for etcd"
        load(*await anext(changes))
    if not (first_token.is_set() or process.settings.no_sign_in):
        await persist(service_health, "the tokens", stay_closed)
    door.check_address()
    await together(follow_tokens(), remember_tokens(), _serve(process, service_health, door))


async def _note_tokens(process: Process, pulse: Pulse) -> None:
    pulse.progress()
    await note_tokens(process.kafka)


async def _serve(process: Process, service_health: ServiceHealth, door: Door) -> None:
    async def check_count(_: Pulse) -> None:
        await is_open(process.kafka, 0)

    await persist(service_health, "the log", check_count)
    with open_cache(process.settings.data, process.settings.prefix) as cache:
        await persist(service_health, "view", lambda _: cache.fit(process.kafka))
        feed, calls = Feed(process, cache, service_health), CallFeed(process.kafka, cache)
        stream = TopicStream(process.kafka, feed)
        sink = KafkaSink(process, feed, cache.view)

        async def once_whole() -> None:
            await feed.whole.wait()
            # Calls are for reading back. A hitch in following them must not take the API out of service.
            await together(
                persist(ServiceHealth("api"), "calls", calls.follow),
                cache.prune(process.settings.retention),
                sink.keys.sweep(),
            )

        await together(
            persist(service_health, "view", feed.follow),
            once_whole(),
            *(persist(service_health, stream_of(place), appender.run) for place, appender in sink.appenders.items()),
            sink.keep_marking(),
            feed.rules.follow_refusals(),
            persist(
                service_health, "the rules", lambda pulse: feed.rules.watch_for_doubt(pulse, process.settings.beat)
            ),
            door.recheck_polls(feed.waiters),
            stream.close_at_end(),
            _open_routes(process, feed, _backend(process, feed, calls, sink, cache, door, stream)),
        )


def _backend(
    process: Process, feed: Feed, calls: CallFeed, sink: KafkaSink, cache: Cache, door: Door, stream: TopicStream
) -> Backend:
    settings = process.settings
    return Backend(
        sink=sink,
        view=cache.view,
        stream=stream,
        waiters=feed.waiters,
        objectives=feed.objectives,
        freshness=FeedFreshness(feed, calls, process.kafka.partitions),
        checks=checks_for(settings, cache.view),
        sign_in=door.sign_in,
        hosts=door.hosts,
        limits=settings.limits,
        root_span_ends_run=settings.root_span_ends_run,
        metrics=process.metrics,
    )


async def _open_routes(process: Process, feed: Feed, backend: Backend) -> None:
    """Events need only the rules in force. What needs the whole view waits for it in `FeedFreshness`."""
    await feed.has_state.wait()
    process.backend.set_result(backend)
    await asyncio.Future()
