"""All that keystate does to aiokafka's insides. `pyproject.toml` bounds its version for the sake of this file."""

import asyncio
from collections.abc import Iterable
from typing import Any

from aiokafka.conn import OAuthAuthenticator
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import SaslAuthenticationFailed
from aiokafka.producer import sender
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from keystate.runtime.cluster.tasks import end

_FAREWELL = 1.5
_MOMENT = 0.2
_plain_oauth_step = OAuthAuthenticator.step


def _contains_abort_marker(_self: object, batch: Any) -> bool:
    """Compaction can leave a control batch with no record. aiokafka raises on it, and can never read past it."""
    record = next(batch, None)
    return record is not None and bool(ControlRecord.parse(record.key) == ABORT_MARKER)


async def _oauth_step(self: object, challenge: bytes | None) -> Any:
    """A broker refuses a token by answering with anything at all (RFC 7628). aiokafka takes that for success."""
    if challenge:
        raise SaslAuthenticationFailed(challenge.decode(errors="replace"))
    return await _plain_oauth_step(self, challenge)


def repair() -> None:
    OAuthAuthenticator.step = _oauth_step
    PartitionRecords._contains_abort_marker = _contains_abort_marker
    # A transaction that follows another at once is told to wait. The broker needs about 3 ms; aiokafka sleeps 20.
    sender.BACKOFF_OVERRIDE = 0.004


def enlist(producer: Any, addresses: Iterable[Any]) -> None:
    """Adds partitions to the open transaction, which aiokafka does only for those that are sent a message."""
    for address in addresses:
        producer._txn_manager.maybe_add_partition_to_txn(address)


async def drop_producer(producer: Any) -> None:
    """`stop` would flush first: for ever while the broker is down, and with sends that we have given up on."""
    producer._closed = True
    task = producer._sender.sender_task
    while task is not None and not task.done():
        task.cancel()
        await asyncio.wait([task], timeout=0.02)
    await _disconnect(producer.client)


async def drop_consumer(consumer: Any) -> None:
    """`stop` leaves the group, so that others take over at once. Without a broker it never returns."""
    stopping = asyncio.ensure_future(consumer.stop())
    try:
        await asyncio.wait([stopping], timeout=_FAREWELL if consumer._group_id else _MOMENT)
    finally:
        parts = (consumer._coordinator, consumer._fetcher)
        tasks = [task for part in parts if part for task in vars(part).values() if isinstance(task, asyncio.Task)]
        await end([stopping, *tasks])
        await _disconnect(consumer._client)


async def _disconnect(client: Any) -> None:
    """In a task of its own: once a `close` was cancelled, each later one raises `CancelledError` in whoever awaits it.

    A TLS connection takes its time to close, so that does happen.
    """
    closing = asyncio.ensure_future(client.close())
    try:
        await asyncio.wait([closing], timeout=_MOMENT)
    finally:
        await end([closing])
