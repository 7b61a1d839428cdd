"""The embedded server, and agents that post to it."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from zlib import crc32

from benchmarks import changes
from benchmarks.environment import KEYSTATE, child_environment
from benchmarks.measure import PATIENCE, CannotMeasure, cpu_so_far, output_of
from benchmarks.workloads import Event, as_lines
from scripts.servers import Process, free_port

SENDERS = 4
BATCH = 500


class EmbeddedServer(Process):
    def __init__(self, folder: Path, rules: Path, *flags: str) -> None:
        self.port, self.data = free_port(), folder / "data"
        self.url = f"http://127.0.0.1:{self.port}"
        command = [*KEYSTATE, "serve", "--rules", str(rules), "--data", str(self.data), "--port", str(self.port)]
        super().__init__([*command, *flags], folder / "server.log", "keystate is serving on", child_environment())

    def feed(self, events: Sequence[Event]) -> float:
        """Gives the server's CPU time. Each sender has its own runs, and waits for each batch to be durable."""
        shares: list[list[Event]] = [[] for _ in range(SENDERS)]
        for event in events:
            shares[crc32(event["run"].encode()) % SENDERS].append(event)
        bodies = [[as_lines(share[at : at + BATCH]) for at in range(0, len(share), BATCH)] for share in shares]
        before = cpu_so_far(self)
        with ThreadPoolExecutor(SENDERS) as senders:
            list(senders.map(self._send, bodies))
        return cpu_so_far(self) - before

    def status_changes(self) -> changes.Changes:
        return changes.of_lines(output_of([*KEYSTATE, "export", "--data", self.data, "--records"]).splitlines())

    def stored_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.data.iterdir())

    def _send(self, bodies: Sequence[bytes]) -> None:
        with connect(self.port) as connection:
            for body in bodies:
                if rejected := json.loads(post(connection, "/v1/events", body))["rejected"]:
                    raise CannotMeasure(f"the server rejected an event: {rejected[0]['reason']}")


def connect(port: int) -> closing[HTTPConnection]:
    return closing(HTTPConnection("127.0.0.1", port, timeout=PATIENCE))


def post(connection: HTTPConnection, path: str, body: bytes) -> bytes:
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    answer = response.read()
    if response.status >= 300:
        raise CannotMeasure(f"POST {path} gave {response.status}: {answer[:500].decode(errors='replace')}")
    return answer
