import asyncio
import http.client
import sys
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

from keystate import Client
from keystate.testing import Sandbox
from tests.support.embedded import Server

RULES = Path(__file__).with_name("rules.yaml")


@pytest.fixture(autouse=True)
def _no_settings_of_the_developer(monkeypatch):
    monkeypatch.delenv("KEYSTATE_URL", raising=False)
    monkeypatch.delenv("KEYSTATE_TOKEN", raising=False)


@pytest.fixture
def sandbox():
    with Sandbox() as sandbox:
        sandbox.load(RULES)
        yield sandbox
        assert sandbox.take_rejections() == []


@pytest.fixture
def run(sandbox):
    return sandbox.client().start("shop", "r1")


@pytest.fixture(params=["sync", "async"])
def invoke(request):
    """Calls a supervised graph."""
    if request.param == "sync":
        return lambda graph, *arguments: graph.invoke(*arguments)
    return lambda graph, *arguments: asyncio.run(graph.ainvoke(*arguments))


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("sdk"), RULES.read_text()) as server:
        yield server


@pytest.fixture
def run_id():
    return f"a/b ü?#{uuid4().hex[:8]}"


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        network = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        network.requests.append((self.client_address, self.headers, body))
        fault = network.fault(body) or (network.faults.popleft() if body and network.faults else None)
        if isinstance(fault, int):
            return self.answer(fault, b'{"error": "trouble"}')
        if fault == "hang":
            network.released.wait()
        if fault not in ("down", "hang"):
            upstream = http.client.HTTPConnection(network.upstream)
            upstream.request(self.command, self.path, body or None, {"Content-Type": "application/json"})
            response = upstream.getresponse()
            content = response.read()
            upstream.close()
            if fault != "lose the reply":
                return self.answer(response.status, content)
        self.close_connection = True
        return None

    do_GET = do_POST = relay  # noqa: N815

    def answer(self, status, content):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        if status in (429, 503):
            self.send_header("Retry-After", str(self.server.retry_after))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Network(ThreadingHTTPServer):
    """A faulty way to the real server. `faults` befall the next posts; `fault` is asked about every request."""

    daemon_threads = True

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream = urlsplit(upstream).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults = deque()
        self.fault = lambda body: None
        self.retry_after = 0
        self.requests = []
        self.released = threading.Event()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # Clients hang up on long polls.
            super().handle_error(request, address)


@pytest.fixture
def network(server):
    with Network(server.url) as network:
        threading.Thread(target=network.serve_forever, args=(0.01,), daemon=True).start()
        yield network
        network.released.set()
        network.shutdown()


@pytest.fixture
def client(network):
    with Client(network.url, timeout=60, patience=60) as client:
        yield client
