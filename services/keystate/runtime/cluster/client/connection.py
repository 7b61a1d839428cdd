"""A process's connection to Kafka, from which its readers and writers are made."""

import asyncio
import logging
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn

from keystate.runtime.cluster.client.aiokafka_patches import drop_consumer, drop_producer, repair
from keystate.runtime.cluster.client.oauth import NoToken
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.topics.admin import lay_out, partition_counts
from keystate.runtime.cluster.topics.definitions import Name, check_counts, deleted

log = logging.getLogger(__name__)

PATIENCE = 20.0
"""The seconds that a write may take. aiokafka would retry it for ever. The broker ends a transaction after as long."""
PASSING = (errors.KafkaError, OSError)
"""The failures that end when a broker comes back. Time-outs are among them."""
FORBIDDEN = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)
_BATCH_BYTES = 900_000
_LOOK_EVERY = 2.0
_LOOKS_UNTIL_GONE = 4
"""A broker that has just started may not know a new topic yet."""


class Place(NamedTuple):
    """One partition of one of our topics."""

    name: Name
    number: int


class Kafka:
    def __init__(self, settings: KafkaSettings, admin: Any, probe: Any, counts: dict[Name, int]) -> None:
        self.settings = settings
        self.partitions = counts["events"]
        self.sources = counts["reports"]
        """The partitions of the reports topic, which may grow."""
        self.heard_at = time.monotonic()
        self.written: dict[Place, int] = {}
        """How far each compacted partition is known to reach."""
        self._admin = admin
        self._probe = probe
        self._names = list(counts)

    def address(self, place: Place) -> Any:
        return TopicPartition(self.settings.named(place.name), place.number)

    def places(self, *names: Name) -> list[Place]:
        return [Place(name, number) for name in names for number in range(self.partitions)]

    async def start_of(self, place: Place) -> int:
        (offset,) = (await self._probe.beginning_offsets([self.address(place)])).values()
        return int(offset)

    async def end_of(self, place: Place) -> int:
        """Past all that was appended, committed or not: behind an open transaction, the committed end stands still."""
        (offset,) = (await self._probe.end_offsets([self.address(place)])).values()
        return int(offset)

    async def offset_at(self, place: Place, instant: int) -> int:
        """That of the first message since then."""
        end = await self.end_of(place)
        (found,) = (await self._probe.offsets_for_times({self.address(place): max(0, instant)})).values()
        return end if found is None else int(found.offset)

    async def begins_after(self, place: Place, instant: int) -> bool:
        """Whether offset 0 is newer than that. If a message of then was read, the topic has been recreated since."""
        (first,) = (await self._probe.offsets_for_times({self.address(place): 0})).values()
        if first is None:
            return not await self.end_of(place)
        return bool(first.offset == 0 and first.timestamp > instant)

    async def offset_note(self, group: str, place: Place) -> str:
        """The metadata that was committed with a group's offset."""
        address = self.address(place)
        found = await self._admin.list_consumer_group_offsets(self.settings.named(group), partitions=[address])
        return str(found[address].metadata) if address in found else ""

    async def check_topics(self) -> None:
        """Raises `Halt` for a wrong setting."""
        await lay_out(self._admin, self.settings, create=False)

    async def keep_watch(self) -> None:
        """Follows the partition counts for ever. Raises `Halt` if a topic other than reports changes or is deleted."""
        missed: dict[Name, int] = {}
        while True:
            await asyncio.sleep(min(_LOOK_EVERY, self.settings.beat * 2))
            with suppress(*PASSING):
                async with asyncio.timeout(_LOOK_EVERY):
                    counts = await partition_counts(self._admin, self.settings, self._names)
                self.heard_at = time.monotonic()
                self.sources = counts.get("reports", self.sources)
                check_counts(self.settings, counts, self.partitions)
                missed = {name: missed.get(name, 0) + 1 for name in self._names if name not in counts}
                for name, looks in missed.items():
                    if name != "reports" and looks >= _LOOKS_UNTIL_GONE:
                        raise deleted(self.settings.named(name))

    @asynccontextmanager
    async def producer(self, *names: Name, transactional_id: str | None = None, **options: Any) -> AsyncIterator[Any]:
        """Starting one with a transactional id fences all that had the id before, and settles what they left open."""
        producer = AIOKafkaProducer(
            **self.settings.connection,
            enable_idempotence=True,
            transactional_id=transactional_id and self.settings.named(transactional_id),
            transaction_timeout_ms=int(PATIENCE * 1000),
            max_batch_size=_BATCH_BYTES,
            max_request_size=self.settings.message_bytes,
            **options,
        )
        try:
            async with asyncio.timeout(PATIENCE):
                await producer.start()
                await asyncio.gather(*(producer.partitions_for(self.settings.named(name)) for name in names))
            yield producer
        finally:
            await drop_producer(producer)


@asynccontextmanager
async def consumer(settings: KafkaSettings, **options: Any) -> AsyncIterator[Any]:
    """Not started yet. aiokafka's own defaults would commit by themselves, read aborted data, and skip to the end."""
    safe = {"enable_auto_commit": False, "isolation_level": "read_committed", "auto_offset_reset": "none"}
    made = AIOKafkaConsumer(**{**settings.connection, **safe, **options})
    try:
        yield made
    finally:
        await drop_consumer(made)


@asynccontextmanager
async def connect(settings: KafkaSettings, *, as_service: bool = False) -> AsyncIterator[Kafka]:
    """A service waits for Kafka and creates missing topics. A command does neither. Raises `Halt`."""
    repair()
    while True:
        admin = AIOKafkaAdminClient(**settings.connection)
        try:
            async with consumer(settings, isolation_level="read_uncommitted") as probe:
                try:
                    await admin.start()
                    await probe.start()
                    counts = await lay_out(admin, settings, create=as_service)
                except FORBIDDEN as error:
                    raise forbidden(settings, error) from None
                except PASSING as error:
                    trouble = await _diagnose(settings, error)
                else:
                    yield Kafka(settings, admin, probe, counts)
                    return
        finally:
            await admin.close()
        if not as_service:
            raise Halt(f"{trouble}. Check --kafka (or KEYSTATE_KAFKA), and that TLS and SASL are set as it expects.")
        log.warning("waiting for Kafka", extra={"reason": trouble})
        await asyncio.sleep(1)


def forbidden(settings: KafkaSettings, error: BaseException) -> Halt:
    return Halt(
        f"Kafka refused this user: {str(error).rstrip('.')}. Allow it all operations on the topics, groups and "
        f"transactional ids that begin with '{settings.prefix}.'."
    )


async def _diagnose(settings: KafkaSettings, failure: BaseException) -> str:
    """aiokafka reports a wrong password or certificate as a broker that is down, so ask once more, directly."""
    options = {name: value for name, value in settings.connection.items() if name != "bootstrap_servers"}
    host, port, _ = collect_hosts(settings.kafka)[0]
    try:
        (await create_conn(host, port, **options)).close()
    except ssl.SSLCertVerificationError as error:
        raise Halt(
            f"The certificate of Kafka at {host}:{port} is not trusted: {error.verify_message}. "
            "Give its authority with --kafka-ca (or KEYSTATE_KAFKA_CA)."
        ) from None
    except NoToken as error:
        raise Halt(error.args[0]) from None
    except (errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
        raise Halt(
            f"Kafka at {host}:{port} did not let {settings.kafka_user!r} sign in by {settings.kafka_sasl}. "
            "Check --kafka-sasl, --kafka-user and KEYSTATE_KAFKA_PASSWORD."
        ) from None
    except PASSING as error:
        failure = error
    return f"Kafka at {settings.kafka} does not answer ({str(failure) or type(failure).__name__})"
