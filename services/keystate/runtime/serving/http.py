"""Serves the API on a socket until it is told to drain."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Iterator, Sequence

import uvicorn

from keystate.api.app import create_app
from keystate.api.ports import Backend, GateCheck
from keystate.api.validation.checks import gate_checks
from keystate.history.view import View
from keystate.runtime.serving.connection_limits import bounded_protocol
from keystate.runtime.settings import Settings, SettingsError, revealed

DRAIN_SECONDS = 10
# Longer than clients and proxies keep an idle connection, so that it is they who close it, and never mid-request.
KEEP_ALIVE_SECONDS = 75


def checks_for(settings: Settings, view: View) -> Sequence[GateCheck]:
    """The checks that gate events pass before the engine. Raises `SettingsError`."""
    try:
        return gate_checks(view, revealed(settings.opa_url), revealed(settings.opa_token))
    except ValueError as error:
        raise SettingsError(str(error)) from None


async def serve_http(
    backend: Backend,
    settings: Settings,
    listener: socket.socket,
    stop: asyncio.Event,
    ready: Callable[[], None] | None = None,
) -> None:
    """Once `stop` is set, long polls are answered, requests under way finish, and this returns."""
    async with contextlib.AsyncExitStack() as beside:
        if settings.grpc_port is not None:
            from keystate.runtime.serving.grpc_server import serving_grpc

            await beside.enter_async_context(serving_grpc(backend, settings, listener, stop, DRAIN_SECONDS))
        await _serve(backend, settings, listener, stop, ready)


async def _serve(
    backend: Backend, settings: Settings, listener: socket.socket, stop: asyncio.Event, ready: Callable[[], None] | None
) -> None:
    config = uvicorn.Config(
        create_app(backend),
        http=bounded_protocol(settings.request_timeout),
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    config.load()
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    stopping = asyncio.create_task(stop.wait())
    if ready:
        # The socket already listens, so a request that comes now only waits a moment.
        ready()
    try:
        await asyncio.wait([serving, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping.cancel()
        server.should_exit = True
        backend.waiters.close()
        await serving


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the runtime's business: it has more to drain than this."""
        yield
