"""Serves the API on a socket until it is told to drain."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Iterator

import uvicorn

from keystate.api.app import create_app
from keystate.api.ports import Backend
from keystate.runtime.settings import Settings, SettingsError

DRAIN_SECONDS = 10
# Longer than clients and proxies keep an idle connection, so that it is they who close it, and never mid-request.
KEEP_ALIVE_SECONDS = 75


def listen(settings: Settings) -> socket.socket:
    """Raises `SettingsError` if the address cannot be had."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise SettingsError(
            f"Cannot listen on {settings.host}:{settings.port}: {cause}. Choose another with --port or --host."
        ) from None
    # Accepted sockets inherit this. Without it a reply's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def serve_http(
    backend: Backend, listener: socket.socket, stop: asyncio.Event, ready: Callable[[], None] | None = None
) -> None:
    """Once `stop` is set, long polls are answered, requests under way finish, and this returns."""
    config = uvicorn.Config(
        create_app(backend),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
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
