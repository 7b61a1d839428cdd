"""A small HTTP server in the benchmark's own process: what Prometheus scrapes, and where pages arrive."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def endpoint(answer: Callable[[bytes], bytes]) -> Iterator[str]:
    """Gives its host and port. `answer` turns each request's body into the reply."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            # Its callers are killed when a measurement is over.
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            reply = answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response_only(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def do_POST(self) -> None:
            self.do_GET()

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
