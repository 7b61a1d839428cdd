"""An incident of 10,000 runs on the embedded server: listing it, and gates while it is resumed."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from statistics import median
from typing import Any

from benchmarks import display
from benchmarks.measure import CannotMeasure, Plan
from benchmarks.rigs.embedded import EmbeddedServer, connect, post
from benchmarks.suites.gate import ask_gates
from benchmarks.workloads import SCOPES, run_id

RUNS = 10_000
LISTINGS = 10


def run(plan: Plan) -> None:
    runs, numbers = plan.scaled(RUNS), count()
    with EmbeddedServer(plan.folder(), SCOPES / "outage.yaml", "--rules", str(SCOPES / "gate.yaml")) as server:
        server.feed([{"scope": "outage", "run": run_id(n), "state": "search", "value": False} for n in range(runs)])
        listings = [_timed(server.port, "/v1/incidents") for _ in range(LISTINGS)]
        (incident,) = listings[0][1]["incidents"]
        calm, during = ask_gates(server.port, 40, numbers), []
        with ThreadPoolExecutor(1) as operator:
            path = f"/v1/incidents/{incident['id']}/control"
            resuming = operator.submit(_timed, server.port, path, b'{"command": "resume"}')
            while not (during and resuming.done()):
                during += ask_gates(server.port, 1, numbers)
        seconds, answer = resuming.result()
    if not incident["runs"] == answer["done"] == runs:
        raise CannotMeasure(f"of {runs:,} runs, {incident['runs']:,} were listed and {answer['done']:,} resumed")
    taken = [each * 1000 for each, _ in listings]
    display.heading(f"an incident of {runs:,} runs")
    display.row("listing it", f"{max(taken):,.1f} ms", f"the slowest of {LISTINGS}; median {median(taken):,.1f} ms")
    display.row("resuming it", f"{seconds:.1f} s")
    display.delays("a gate before", calm)
    display.delays("a gate meanwhile", during, f"the slowest {max(during) * 1000:,.1f} ms")


def _timed(port: int, path: str, body: bytes | None = None) -> tuple[float, Any]:
    with connect(port) as connection:
        began = time.perf_counter()
        if body is None:
            connection.request("GET", path)
        answer = connection.getresponse().read() if body is None else post(connection, path, body)
        return time.perf_counter() - began, json.loads(answer)
