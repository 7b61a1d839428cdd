"""Serves the gRPC services beside the HTTP API. It is imported only when a port is set, since grpc is slow to load."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from keystate.api.ports import Backend
from keystate.messages.times import SECOND
from keystate.runtime.settings import Settings, SettingsError

# Read once, as grpc loads. Its own lines about each failed handshake would break up a log of JSON.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc

from keystate.api.inbound.grpc_services import handlers

log = logging.getLogger(__name__)

_LARGEST_MESSAGE = 2**31 - 1
_CALLS_A_CONNECTION = 100


@asynccontextmanager
async def serving_grpc(
    backend: Backend, settings: Settings, beside: socket.socket, stop: asyncio.Event, grace: float
) -> AsyncIterator[None]:
    """On the very address of the HTTP socket, which has passed the loopback rule. Raises `SettingsError`."""
    logging.getLogger("grpc._cython.cygrpc").addFilter(_is_news)
    server = grpc.aio.server(
        handlers=handlers(backend, settings.request_timeout / SECOND),
        options=[
            # Otherwise a second server on the port would start without a word, and take half of the calls.
            ("grpc.so_reuseport", 0),
            ("grpc.max_receive_message_length", min(backend.limits.request_bytes, _LARGEST_MESSAGE)),
            ("grpc.max_concurrent_streams", _CALLS_A_CONNECTION),
        ],
    )
    host = beside.getsockname()[0]
    host = f"[{host}]" if ":" in host else host
    port = _bind(server, f"{host}:{settings.grpc_port}", settings)
    await server.start()
    log.info("serving gRPC", extra={"address": f"{host}:{port}"})

    async def drain() -> None:
        await stop.wait()
        await server.stop(grace)

    draining = asyncio.create_task(drain())
    try:
        yield
    finally:
        if not stop.is_set():
            draining.cancel()
            await server.stop(None)
        await asyncio.wait([draining])


def _is_news(record: logging.LogRecord) -> bool:
    """grpc logs a traceback for an answer to a call that has just ended, as when it refused the request's size."""
    return not (record.exc_info and type(record.exc_info[1]).__name__ == "ExecuteBatchError")


def _bind(server: grpc.aio.Server, address: str, settings: Settings) -> int:
    try:
        if settings.tls_cert and settings.tls_key:
            pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
            return server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        return server.add_insecure_port(address)
    except (RuntimeError, OSError):
        cause = "the port is taken or not allowed" + (", or gRPC cannot use this --tls-key" if settings.tls_key else "")
        raise SettingsError(f"Cannot serve gRPC on {address}: {cause}. Choose another with --grpc-port.") from None
