"""The few things that keystate asks of etcd. Keys are relative to the prefix in the settings."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from itertools import groupby
from typing import Any, NamedTuple, Self

import grpc
from aetcd import rpc

from keystate.registry.etcd.connection import Connection, EtcdError
from keystate.registry.etcd.settings import EtcdSettings

MOST_OPERATIONS = 128
"""In one `commit`: etcd's default limit."""
RETRY_AFTER = 0.2

log = logging.getLogger(__name__)


class Item(NamedTuple):
    key: str
    value: bytes
    revision: int
    """At which it was last written."""


class Listing(NamedTuple):
    items: dict[str, Item]
    revision: int
    watched: bool = False
    """It follows from the listing before by changes that were seen, so a missing key was deleted and not lost."""

    def under(self, prefix: str) -> dict[str, Item]:
        """By the rest of their keys."""
        return {key.removeprefix(prefix): item for key, item in self.items.items() if key.startswith(prefix)}


class Etcd:
    """Every call but `follow` raises `EtcdError` instead of waiting for etcd to come back."""

    def __init__(self, settings: EtcdSettings, *, timeout: float = 10) -> None:
        self.root = settings.etcd_prefix.rstrip("/") + "/"
        self.connected = False
        """Whether `follow` is up to date."""
        self.lost_at = time.time()
        """Since when it is not."""
        self.cluster_id = 0
        """Known once anything was read."""
        self._connection = Connection(settings, timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connection.close()

    async def get(self, key: str) -> Item | None:
        answer = await self._connection.call(rpc.KVStub, "Range", rpc.RangeRequest(key=self._full(key)))
        return self._item(answer.kvs[0]) if answer.kvs else None

    async def list(self, *prefixes: str) -> Listing:
        """All that is under these prefixes, at one revision."""
        ranges = [rpc.RequestOp(request_range=rpc.RangeRequest(**self._span(prefix))) for prefix in prefixes]
        answer = await self._connection.call(rpc.KVStub, "Txn", rpc.TxnRequest(success=ranges))
        self.cluster_id = answer.header.cluster_id
        items = (self._item(pair) for response in answer.responses for pair in response.response_range.kvs)
        return Listing({item.key: item for item in items}, answer.header.revision)

    async def put(self, key: str, value: bytes, lease: int = 0) -> int:
        request = rpc.PutRequest(key=self._full(key), value=value, lease=lease)
        return int((await self._connection.call(rpc.KVStub, "Put", request)).header.revision)

    async def delete(self, key: str) -> bool:
        request = rpc.DeleteRangeRequest(key=self._full(key))
        return bool((await self._connection.call(rpc.KVStub, "DeleteRange", request)).deleted)

    async def commit(self, expect: Mapping[str, int], changes: Mapping[str, bytes | None]) -> int | None:
        """Makes all changes (None deletes) if each key in `expect` is still at that revision, where 0 is absent.

        Gives the new revision, or None if a key had moved on.
        """
        request = rpc.TxnRequest(
            compare=[
                rpc.Compare(
                    key=self._full(key), target=rpc.Compare.MOD, result=rpc.Compare.EQUAL, mod_revision=revision
                )
                for key, revision in expect.items()
            ],
            success=[
                rpc.RequestOp(request_delete_range=rpc.DeleteRangeRequest(key=self._full(key)))
                if value is None
                else rpc.RequestOp(request_put=rpc.PutRequest(key=self._full(key), value=value))
                for key, value in changes.items()
            ],
        )
        answer = await self._connection.call(rpc.KVStub, "Txn", request)
        return int(answer.header.revision) if answer.succeeded else None

    async def grant(self, seconds: int) -> int:
        return int((await self._connection.call(rpc.LeaseStub, "LeaseGrant", rpc.LeaseGrantRequest(TTL=seconds))).ID)

    async def renew(self, lease: int) -> bool:
        """False if it has already run out."""
        answers = await self._connection.call(rpc.LeaseStub, "LeaseKeepAlive", rpc.LeaseKeepAliveRequest(ID=lease))
        return any(answer.TTL > 0 for answer in answers)

    async def revoke(self, lease: int) -> None:
        await self._connection.call(rpc.LeaseStub, "LeaseRevoke", rpc.LeaseRevokeRequest(ID=lease))

    async def follow(self, *prefixes: str, refresh: float = 30) -> AsyncGenerator[Listing, None]:
        """All that is under these prefixes: now, after each change, and again every `refresh` seconds.

        After any error, a compaction among them, it lists again. It never raises and never ends.
        """
        complaint = None
        while True:
            try:
                listing = await self.list(*prefixes)
                self.connected = True
                if complaint:
                    log.info("etcd answers again")
                complaint = None
                yield listing
                async with aclosing(self._watch(listing, prefixes, refresh)) as listings:
                    async for changed in listings:
                        yield changed
            except EtcdError as error:
                if self.connected:
                    self.connected, self.lost_at = False, time.time()
                if not complaint:
                    log.warning("%s What was last read from it stays in force.", error)
                complaint = error
                await asyncio.sleep(5 * RETRY_AFTER)
            except (grpc.aio.AioRpcError, asyncio.InvalidStateError):
                await asyncio.sleep(RETRY_AFTER)

    async def _watch(self, listing: Listing, prefixes: Sequence[str], lasting: float) -> AsyncGenerator[Listing, None]:
        # One range from the first prefix to the last: separate watches would split a transaction.
        spans = sorted((self._span(prefix) for prefix in prefixes), key=lambda span: span["key"])
        span = {"key": spans[0]["key"], "range_end": max(span["range_end"] for span in spans)}
        create = rpc.WatchCreateRequest(start_revision=listing.revision + 1, **span)
        deadline = asyncio.get_running_loop().time() + lasting
        stream = self._connection.watch()
        try:
            async with asyncio.timeout_at(deadline):
                await stream.write(rpc.WatchRequest(create_request=create))
            while True:
                async with asyncio.timeout_at(deadline):
                    answer = await stream.read()
                if answer is grpc.aio.EOF or answer.canceled:
                    # Compacted or refused. Listing again, soon, misses nothing either way.
                    await asyncio.sleep(RETRY_AFTER)
                    return
                for revision, events in groupby(answer.events, lambda event: event.kv.mod_revision):
                    items = self._apply(listing.items, [*events], tuple(prefixes))
                    if items != listing.items:
                        listing = Listing(items, revision, watched=True)
                        yield listing
        except TimeoutError:
            return
        finally:
            stream.cancel()

    def _apply(self, before: dict[str, Item], events: Sequence[Any], prefixes: tuple[str, ...]) -> dict[str, Item]:
        items = dict(before)
        for event in events:
            item = self._item(event.kv)
            if event.type == rpc.Event.DELETE:
                items.pop(item.key, None)
            elif item.key.startswith(prefixes):
                items[item.key] = item
        return items

    def _full(self, key: str) -> bytes:
        return (self.root + key).encode(errors="surrogateescape")

    def _span(self, prefix: str) -> dict[str, bytes]:
        start = self._full(prefix)
        return {"key": start, "range_end": start[:-1] + bytes([start[-1] + 1])}

    def _item(self, pair: Any) -> Item:
        key = pair.key.decode(errors="backslashreplace")
        return Item(key.removeprefix(self.root), pair.value, pair.mod_revision)
