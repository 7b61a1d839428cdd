"""A gate's round trip on the embedded server, beside a bare FastAPI route with one SQLite commit."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain, count

from benchmarks import display
from benchmarks.environment import child_environment
from benchmarks.measure import CannotMeasure, Plan, percentile
from benchmarks.rigs.embedded import EmbeddedServer, connect, post
from benchmarks.workloads import SCOPES, encode, run_id
from scripts.servers import Process, answers, free_port

RUNS_A_TURN = 200
GATES_A_RUN = 5
BASELINE = "a bare route"

_PATH = "/v1/events?wait=true"
_PINNED = {"environment": "staging"}
_HANDOFF = {
    "type": "handoff",
    "edge": "plan_to_apply",
    "agent": "planner",
    "invariants": _PINNED,
    "payload": {"environment": "staging", "resources": ["network", "database", "queue"]},
}


def run(plan: Plan) -> None:
    folder, port, numbers = plan.folder(), free_port(), count()
    bare = [sys.executable, "-m", "benchmarks.baselines.bare_route", str(port), str(folder / "bare.db")]
    with (
        EmbeddedServer(folder, SCOPES / "gate.yaml") as server,
        Process(bare, folder / "bare.log", lambda: answers(port, "/docs"), child_environment()),
    ):
        ports = {BASELINE: port, display.US: server.port}
        for each in ports.values():
            ask_gates(each, 10, numbers)
        runs = plan.scaled(RUNS_A_TURN)
        turns = plan.interleave({name: partial(ask_gates, each, runs, numbers) for name, each in ports.items()})
    theirs, ours = (list(chain.from_iterable(turns[name])) for name in ports)
    display.heading("handoffs, one at a time on one connection; all were allowed")
    display.delays(BASELINE, theirs)
    display.delays(display.US, ours, f"{percentile(ours, 0.99) / percentile(theirs, 0.99):.2f} times as long at p99")


def ask_gates(port: int, runs: int, numbers: Iterator[int]) -> list[float]:
    delays = []
    with connect(port) as connection:
        for _ in range(runs):
            head = {"scope": "gate", "run": run_id(next(numbers))}
            post(connection, _PATH, encode({**head, "type": "start", "invariants": _PINNED}))
            for gate in range(GATES_A_RUN):
                body, began = encode({**head, **_HANDOFF, "id": f"handoff-{gate}"}), time.perf_counter()
                answer = post(connection, _PATH, body)
                delays.append(time.perf_counter() - began)
                if b'"allowed":true' not in answer:
                    raise CannotMeasure(f"a handoff was not allowed: {answer.decode()}")
    return delays
