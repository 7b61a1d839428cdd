"""Reports as JSON on a Kafka topic. Only the outbox's thread posts, so the producer lives on a loop of its own."""

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError

from keystate.sdk.link import Json, LinkError


class _Address(msgspec.Struct):
    scope: str
    run: str


_address = msgspec.json.Decoder(_Address).decode


class _Inline(ThreadPoolExecutor):
    """A real pool refuses work once Python is exiting, which is when a short script first looks up its broker."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        done: Future[Any] = Future()
        done.set_result(fn(*args, **kwargs))
        return done


class KafkaSink:
    def __init__(self, settings: str | Mapping[str, Any]) -> None:
        options = {"bootstrap_servers": settings} if isinstance(settings, str) else dict(settings)
        if "bootstrap_servers" not in options:
            raise ValueError("`kafka` must be 'host:port', or a mapping that has 'bootstrap_servers'")
        self._topic = options.pop("topic", "keystate.reports")
        self._options = {"client_id": "keystate-sdk", "enable_idempotence": True, **options}
        self._inherited: list[object] = []
        self._begin()

    def _begin(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._producer: Any = None

    def post(self, events: Sequence[bytes], *, wait: bool, timeout: float) -> Json:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._loop.set_default_executor(_Inline())
            try:
                self._loop.run_until_complete(asyncio.wait_for(self._send(events), timeout))
            except MessageSizeTooLargeError:
                raise LinkError("it is larger than Kafka takes", 413) from None
            except (KafkaError, OSError) as error:
                # After a failed send an idempotent producer can be out of sequence for good.
                self._drop_producer()
                raise LinkError(f"cannot write to the Kafka topic {self._topic}: {error!r}") from None
        return {"accepted": len(events)}

    def close(self) -> None:
        if self._lock.acquire(timeout=1):
            self._drop_producer()
            if self._loop:
                self._loop.close()
                self._loop = None
            self._lock.release()

    def forked(self) -> None:
        # Finalising these would take the parent's sockets off the selector that both processes share.
        self._inherited += [self._loop, self._producer]
        self._begin()

    async def _send(self, events: Sequence[bytes]) -> None:
        if self._producer is None:
            self._producer = AIOKafkaProducer(**self._options)
            await self._producer.start()
        sends = [await self._producer.send(self._topic, event, key=_key(event)) for event in events]
        for outcome in await asyncio.gather(*sends, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome

    def _drop_producer(self) -> None:
        producer, self._producer = self._producer, None
        if producer and self._loop:
            with suppress(KafkaError, OSError):
                self._loop.run_until_complete(asyncio.wait_for(producer.stop(), 1))


def _key(event: bytes) -> bytes:
    """Kafka keeps order only within a key."""
    address = _address(event)
    return f"{address.scope}/{address.run}".encode()
