"""A bank on loopback, and a wire that can stop a payment at any of its messages."""

import http.client
import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Service(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Peers are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        body = self.rfile.read(length)
        if len(body) == length and (reply := self.server.answer(self.command, self.path, dict(self.headers), body)):
            self.send_response(reply[0])
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(reply[1])))
            self.end_headers()
            self.wfile.write(reply[1])

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


class Bank(_Service):
    """Pays each time that it is asked: it has no idempotency key to hide a double payment."""

    def __init__(self):
        super().__init__()
        self.transfers = []
        self._lock = threading.Lock()

    def paid(self, run):
        return [transfer for transfer in list(self.transfers) if transfer["run"] == run]

    def answer(self, method, path, _headers, body):
        if method == "GET":
            return 200, json.dumps(self.paid(path.removeprefix("/transfers/"))).encode()
        with self._lock:
            transfer = json.loads(body) | {"transfer": f"T-{len(self.transfers) + 1}"}
            self.transfers.append(transfer)
        return 200, json.dumps(transfer).encode()


class Wire(_Service):
    """Stands between an agent and both the bank and keystate.

    A run whose id ends in a point, such as `sent-reply`, is held there the first time it gets that far.
    """

    STEPS = ("planned", "sent", "transfer", "confirmed")
    POINTS = tuple(f"{step}-{way}" for step in STEPS for way in ("request", "reply"))

    def __init__(self, keystate_port, bank_port):
        super().__init__()
        self.held = set()
        self._ports = {False: keystate_port, True: bank_port}
        self._released = threading.Event()
        self._spared = ()

    def release(self, spare=()):
        """What was held is lost, as when its peer has died. Only the steps in `spare` go on."""
        self._spared = spare
        self._released.set()

    def answer(self, method, path, headers, body):
        sent = json.loads(body.splitlines()[-1]) if body else {}
        to_bank = path.startswith("/transfers")
        run, step = sent.get("run", ""), "transfer" if to_bank else sent.get("status")
        if self._is_lost(run, step, "request"):
            return None
        with closing(http.client.HTTPConnection("127.0.0.1", self._ports[to_bank], timeout=120)) as connection:
            connection.request(method, path, body, headers | {"Host": "127.0.0.1"})
            response = connection.getresponse()
            reply = response.status, response.read()
        return None if reply[0] == 200 and self._is_lost(run, step, "reply") else reply

    def _is_lost(self, run, step, way):
        if self._released.is_set() or not run.endswith(f"{step}-{way}"):
            return False
        self.held.add(run)
        self._released.wait()
        return step not in self._spared
