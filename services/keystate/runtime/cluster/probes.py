"""`/healthz`, `/readyz` and `/metrics` of a process that serves no API, or whose API is still building its view."""

import asyncio
import json
import socket
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from keystate.runtime.cluster.process import Process
from keystate.runtime.cluster.tasks import together
from keystate.runtime.serving.connection_limits import bounded_protocol


async def serve_probes(process: Process, listener: socket.socket, until: Awaitable[Any]) -> None:
    """The listener stays open for whoever serves next."""
    config = uvicorn.Config(
        partial(_respond, process),
        interface="asgi3",
        http=bounded_protocol(process.settings.request_timeout),
        ssl_certfile=process.settings.tls_cert,
        ssl_keyfile=process.settings.tls_key,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener.dup()]))
    try:
        await together(asyncio.shield(serving), until)
    finally:
        server.should_exit = True
        await serving


async def _respond(process: Process, request: Any, _receive: Any, send: Any) -> None:
    status, kind, body = _answer(process, request["path"])
    headers = [(b"content-type", kind.encode()), (b"content-length", str(len(body)).encode())]
    # On a connection that was kept open, the next request could meet the moment when the API takes over.
    headers.append((b"connection", b"close"))
    if status == 503:
        headers.append((b"retry-after", b"1"))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def _answer(process: Process, path: str) -> tuple[int, str, bytes]:
    has_api = any(health.service == "api" for health in process.services)
    # The API's metrics may need a token, which cannot be checked yet.
    if path == "/metrics" and not has_api:
        return 200, CONTENT_TYPE_LATEST, generate_latest(process.metrics)
    problem = process.problem() or ("the API is starting" if has_api else None)
    data: dict[str, Any]
    if path == "/healthz":
        status, data = 200, {"alive": True}
    elif path == "/readyz":
        status, data = 503 if problem else 200, {"ready": problem is None, "problem": problem}
    elif has_api:
        status, data = 503, {"error": f"keystate is not ready: {problem}. Try again"}
    else:
        status, data = 404, {"error": "this service has only /healthz, /readyz and /metrics"}
    return status, "application/json", json.dumps(data).encode()


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield
