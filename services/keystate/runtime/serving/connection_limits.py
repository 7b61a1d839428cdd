"""Bounds what a connection may cost before its request is whole. uvicorn itself takes a head of any size, for ever."""

import asyncio
import json
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from keystate.messages.limits import KIB
from keystate.messages.times import SECOND, format_duration

HEAD_BYTES = 64 * KIB
_GOODBYE_SECONDS = 1
_TOO_LARGE = "the request's URL and headers are over the limit of 64 KiB"


def bounded_protocol(timeout: int) -> type[asyncio.Protocol]:
    """A request has `timeout` milliseconds to arrive. The time that its answer takes does not count."""
    return type("BoundedProtocol", (_Bounded,), {"_timeout": timeout})


class _Bounded(HttpToolsProtocol):
    _timeout: int
    _timer: asyncio.TimerHandle | None = None
    _room: int | None = HEAD_BYTES
    """What the head may still take; None during a body."""
    _heads = 0
    _arriving = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        super().shutdown()
        # TLS would wait for the client's own goodbye, and one that is idle reads nothing.
        if self.scheme == "https" and self.transport.is_closing():
            self._stop_timer()
            self._timer = self.loop.call_later(_GOODBYE_SECONDS, self.transport.abort)

    def data_received(self, data: bytes) -> None:
        self._arriving = True
        if (room := self._room) is not None:
            heads, self._room = self._heads, room - len(data)
            super().data_received(data[:room])
            if not (data := data[room:]) or self.transport.is_closing():
                data = b""
            elif heads == self._heads:
                return self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, _TOO_LARGE)
        if data:
            super().data_received(data)
        # Most requests come in one piece, and never need a timer.
        if self._arriving:
            self._start_timer()
        return None

    def on_message_begin(self) -> None:
        self._arriving = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._room = None
        self._heads += 1
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._room, self._arriving = HEAD_BYTES, False
        self._stop_timer()
        super().on_message_complete()

    def _start_timer(self) -> None:
        self._timer = self._timer or self.loop.call_later(self._timeout / SECOND, self._give_up)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _give_up(self) -> None:
        if not self._arriving or (self._room is None and self.cycle and self.cycle.response_started):
            self.transport.close()
        else:
            late = f"the request did not arrive within {format_duration(self._timeout)}. Send smaller batches"
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, late)

    def _refuse(self, status: HTTPStatus, text: str) -> None:
        if not self.transport.is_closing():
            body = json.dumps({"error": text})
            head = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
            self.transport.write(f"HTTP/1.1 {status.value} {status.phrase}\r\n{head}\r\n\r\n{body}".encode())
            self.transport.close()
