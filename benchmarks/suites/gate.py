"""A gate's round trip on the embedded server, beside a bare FastAPI route with one SQLite commit."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, count
from typing import Any

from benchmarks import display
from benchmarks.environment import child_environment
from benchmarks.measure import CannotMeasure, Plan, percentile
from benchmarks.rigs.embedded import EmbeddedServer, connect, post
from benchmarks.workloads import SCOPES, encode, run_id
from scripts.servers import Process, answers, free_port

RUNS_A_TURN = 200
GATES_A_RUN = 5
BASELINE = "a bare route"

Requests = Iterator[tuple[bool, dict[str, Any]]]
"""Events, each after whether it is timed."""

_PATH = "/v1/events?wait=true"
_PINNED = {"environment": "staging"}
_HANDOFF = {
    "type": "handoff",
    "edge": "plan_to_apply",
    "agent": "planner",
    "invariants": _PINNED,
    "payload": {"environment": "staging", "resources": ["network", "database", "queue"]},
}


def handoff(name: str) -> Requests:
    yield True, {**_HANDOFF, "id": name}


def payment(name: str) -> Requests:
    """Only `sent` is timed, since that is where the key is claimed."""
    effect = {"type": "effect", "agent": "payer", "effect": name, "name": "payment"}
    intent = {"order": name, "amount": 20}
    yield False, {**effect, "id": f"{name}-planned", "status": "planned", "intent": intent}
    yield True, {**effect, "id": f"{name}-sent", "status": "sent", "intent": intent}
    yield False, {**effect, "id": f"{name}-confirmed", "status": "confirmed", "receipt": intent}


GATES = {"handoffs": handoff, "sendings of a payment with once_per": payment}


def run(plan: Plan) -> None:
    folder, port, numbers = plan.folder(), free_port(), count()
    bare = [sys.executable, "-m", "benchmarks.baselines.bare_route", str(port), str(folder / "bare.db")]
    with (
        EmbeddedServer(folder, SCOPES / "gate.yaml") as server,
        Process(bare, folder / "bare.log", lambda: answers(port, "/docs"), child_environment()),
    ):
        ports, runs = {BASELINE: port, display.US: server.port}, plan.scaled(RUNS_A_TURN)
        for title, gate in GATES.items():
            for each in ports.values():
                ask_gates(each, 10, numbers, gate)
            turns = plan.interleave(
                {name: partial(ask_gates, each, runs, numbers, gate) for name, each in ports.items()}
            )
            theirs, ours = (list(chain.from_iterable(turns[name])) for name in ports)
            ratio = percentile(ours, 0.99) / percentile(theirs, 0.99)
            display.heading(f"{title}, one at a time on one connection; all were allowed")
            display.delays(BASELINE, theirs)
            display.delays(display.US, ours, f"{ratio:.2f} times as long at p99")


def ask_gates(port: int, runs: int, numbers: Iterator[int], gate: Callable[[str], Requests] = handoff) -> list[float]:
    delays = []
    with connect(port) as connection:
        for _ in range(runs):
            head = {"scope": "gate", "run": run_id(next(numbers))}
            post(connection, _PATH, encode({**head, "type": "start", "invariants": _PINNED}))
            for timed, event in chain.from_iterable(gate(f"{head['run']}-{n}") for n in range(GATES_A_RUN)):
                body, began = encode({**head, **event}), time.perf_counter()
                answer = post(connection, _PATH, body)
                if timed:
                    delays.append(time.perf_counter() - began)
                if b'"allowed":true' not in answer:
                    raise CannotMeasure(f"a gate refused: {answer.decode()}")
    return delays
