"""A real HTTP server on loopback that keeps what is posted to it."""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    status: int
    """What it was answered with."""
    at: float
    """By `time.time()`."""
    port: int
    """The sender's, which tells one connection from another."""

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """Answers with `status` and `headers`, which a test may change. With `hang` set it answers nothing.

    `requests` holds every request, and `taken` those that got a 2xx. After `stop`, `start` uses the same port.
    """

    def __init__(self, status=200, headers=None, reply=b"", tls=None):
        self.status, self.headers, self.reply, self.hang = status, headers or {}, reply, False
        self.requests = []
        self.port = 0
        self._tls = tls
        self._connections = []
        self._server = None

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"

    @property
    def taken(self):
        return [request for request in list(self.requests) if 200 <= request.status < 300]

    def wait_for(self, count, timeout=60):
        deadline = time.monotonic() + timeout
        while len(self.taken) < count:
            assert time.monotonic() < deadline, f"{len(self.taken)} of {count} requests came"
            time.sleep(0.01)
        return self.taken

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        self._server.receiver = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        while self._connections:
            with suppress(OSError):
                self._connections.pop().shutdown(socket.SHUT_RDWR)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Senders are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.receiver._connections.append(self.connection)

    def do_POST(self):
        receiver = self.server.receiver
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return
        status = 0 if receiver.hang else receiver.status
        headers = {name.lower(): value for name, value in self.headers.items()}
        receiver.requests.append(Request(self.path, headers, body, status, time.time(), self.client_address[1]))
        if status:
            self.send_response(status)
            for name, value in {**receiver.headers, "content-length": len(receiver.reply)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(receiver.reply)

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass
