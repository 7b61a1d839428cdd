"""Reports as JSON on a Kafka topic. Only the outbox's thread posts, so the producer lives on a loop of its own."""

import asyncio
import inspect
import ssl
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    KafkaConnectionError,
    KafkaError,
    MessageSizeTooLargeError,
    TopicAuthorizationFailedError,
)

from keystate.sdk.transport.link import Json, LinkError, Query

_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")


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
        options: dict[str, Any] = {"bootstrap_servers": settings} if isinstance(settings, str) else dict(settings)
        _check(options)
        if options.get("security_protocol") in ("SSL", "SASL_SSL") and not options.get("ssl_context"):
            options["ssl_context"] = ssl.create_default_context()
        self._topic = options.pop("topic", "keystate.reports")
        self._options = {"client_id": "keystate-sdk", "enable_idempotence": True, **options}
        self._inherited: list[object] = []
        self._begin()

    def _begin(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._producer: Any = None

    def post(self, events: Sequence[bytes], *, wait: bool, timeout: float, follow: Query | None = None) -> Json:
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
                raise LinkError(f"cannot write to the Kafka topic {self._topic}: {error!r}{_advice(error)}") from None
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


def _check(options: Mapping[str, Any]) -> None:
    """The producer is made later and in another thread, where a mistake would only be logged as an outage."""
    known = ["topic", *inspect.signature(AIOKafkaProducer).parameters]
    for name in options:
        if name not in known:
            guess = "".join(f" Did you mean {near!r}?" for near in get_close_matches(str(name), known, 1))
            raise ValueError(f"`kafka` has {name!r}, which is no option of AIOKafkaProducer.{guess}")
    if "bootstrap_servers" not in options:
        raise ValueError("`kafka` must be 'host:port', or a mapping that has 'bootstrap_servers'")
    protocol = options.get("security_protocol", "PLAINTEXT")
    if protocol not in _PROTOCOLS:
        raise ValueError(f"`kafka` has the 'security_protocol' {protocol!r}. Write one of: {', '.join(_PROTOCOLS)}")
    credentials = [options.get(name) for name in ("sasl_plain_username", "sasl_plain_password")]
    if not protocol.startswith("SASL"):
        if any(credentials):
            raise ValueError("`kafka` has a user or a password: set 'security_protocol' to SASL_SSL or SASL_PLAINTEXT")
    elif options.get("sasl_mechanism") not in ("GSSAPI", "OAUTHBEARER") and not all(credentials):
        raise ValueError("To sign in, `kafka` needs 'sasl_plain_username' and 'sasl_plain_password', for SCRAM too")


def _advice(error: Exception) -> str:
    # An idempotent producer that may write nowhere is refused in the name of the cluster.
    if isinstance(error, ClusterAuthorizationFailedError | TopicAuthorizationFailedError):
        return ". Allow this user to Write to it"
    if isinstance(error, KafkaConnectionError):
        return ". If Kafka is up, check the address, TLS and password in `kafka`"
    return ""


def _key(event: bytes) -> bytes:
    """Kafka keeps order only within a key."""
    address = _address(event)
    return f"{address.scope}/{address.run}".encode()
