"""Sharing partitions among the processes of a service. The group only assigns them; each has a reader of its own."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiokafka import ConsumerRebalanceListener
from aiokafka.errors import InvalidSessionTimeoutError

from keystate.runtime.cluster.client.connection import FORBIDDEN, PASSING, Kafka, Place, consumer, forbidden
from keystate.runtime.cluster.errors import Fenced, Halt
from keystate.runtime.cluster.health import Pulse, ServiceHealth
from keystate.runtime.cluster.tasks import all_of, end, together
from keystate.runtime.cluster.topics.definitions import Name

log = logging.getLogger(__name__)

_HEARTBEAT = 0.5
_REFRESH_MS = 3000


@dataclass(frozen=True, slots=True)
class Share:
    """What the group gave this member, until the next rebalance."""

    kafka: Kafka
    places: list[Place]
    _client: Any

    async def committed(self, place: Place) -> int | None:
        offset: int | None = await self._client.committed(self.kafka.address(place))
        return offset

    async def commit(self, positions: Mapping[Place, int], note: str) -> None:
        """Fails if the group has dropped this member."""
        if positions:
            await self._client.commit({self.kafka.address(place): (at, note) for place, at in positions.items()})


Work = Callable[[Share], Awaitable[None]]


async def take_part(kafka: Kafka, service_health: ServiceHealth, names: Collection[Name], work: Work) -> None:
    """Runs `work` on each assignment, for ever. A rebalance revokes everything, so it cancels the work."""
    while True:
        try:
            await _be_member(kafka, service_health, names, work)
        except FORBIDDEN as error:
            raise forbidden(kafka.settings, error) from None
        except InvalidSessionTimeoutError:
            raise Halt("The brokers refuse this --session. Set it to their group.min.session.timeout.ms.") from None
        except (Fenced, *PASSING) as error:
            _note_failure(service_health, "joining the group again", error)
        finally:
            service_health.joined = False
        await asyncio.sleep(0.1)


async def persist(service_health: ServiceHealth, stream: str, work: Callable[[Pulse], Awaitable[None]]) -> None:
    """Begins the work afresh after each failure that may pass. All that it held in memory is dropped."""
    with service_health.pulse(stream) as pulse:
        while True:
            try:
                return await work(pulse)
            except FORBIDDEN:
                raise
            except PASSING as error:
                pulse.problem = "failed, and begins again"
                _note_failure(service_health, "beginning again", error, stream=stream)
            # Long enough for a heartbeat to tell a member that was dropped, before it fences its successor.
            await asyncio.sleep(2 * _HEARTBEAT)


def each_place(service_health: ServiceHealth, work: Callable[[Share, Place, Pulse], Awaitable[None]]) -> Work:
    """Work in which every partition goes its own way."""

    async def on_share(share: Share) -> None:
        await all_of(persist(service_health, stream_of(place), partial(work, share, place)) for place in share.places)

    return on_share


def stream_of(place: Place) -> str:
    return f"{place.name}/{place.number}"


async def _be_member(kafka: Kafka, service_health: ServiceHealth, names: Collection[Name], work: Work) -> None:
    settings = kafka.settings
    options = {
        "group_id": settings.named(service_health.service),
        "session_timeout_ms": settings.session,
        "rebalance_timeout_ms": settings.session + 5000,
        "heartbeat_interval_ms": min(_HEARTBEAT * 1000, settings.session / 4),
        "metadata_max_age_ms": _REFRESH_MS,
        "auto_offset_reset": "latest",  # This consumer never fetches, so where it stands does not matter.
    }
    async with consumer(settings, **options) as client:
        member = _Member(kafka, service_health, client, {settings.named(name): name for name in names}, work)
        client.subscribe([settings.named(name) for name in names], listener=member)
        try:
            await together(member.failed, _stay(client))
        finally:
            await member.leave()


async def _stay(client: Any) -> None:
    """Polling shows the group that we are alive, and is how aiokafka hands over its errors."""
    await client.start()
    while True:
        await client.getmany(timeout_ms=1000)


class _Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, kafka: Kafka, service_health: ServiceHealth, client: Any, names: Mapping[str, Name], work: Work
    ) -> None:
        self.failed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._kafka, self._service_health, self._client, self._names, self._work = (
            kafka,
            service_health,
            client,
            names,
            work,
        )
        self._tasks: list[asyncio.Task[None]] = []

    async def on_partitions_revoked(self, _revoked: object) -> None:
        await self.leave()

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._client.pause(*assigned)
        if self.failed.done():
            return
        places = sorted(Place(self._names[address.topic], address.partition) for address in assigned)
        log.info(
            "assigned", extra={"service": self._service_health.service, "partitions": [stream_of(p) for p in places]}
        )
        # The work, and its restore, run outside this callback, which would hold up the heartbeats.
        self._tasks = [asyncio.create_task(self._work_on(Share(self._kafka, places, self._client)))]

    async def leave(self) -> None:
        self._service_health.joined = False
        await end(self._tasks)

    async def _work_on(self, share: Share) -> None:
        self._service_health.joined = True
        try:
            await self._work(share)
        except Exception as error:  # noqa: BLE001 - It is raised again in the service's own task.
            with suppress(asyncio.InvalidStateError):
                self.failed.set_exception(error)


def _note_failure(service_health: ServiceHealth, what: str, error: BaseException, **fields: str) -> None:
    service_health.failures += 1
    log.warning(what, extra={"service": service_health.service, "reason": str(error) or type(error).__name__, **fields})
