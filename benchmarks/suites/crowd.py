"""The embedded server with 100,000 live runs: the cost of an event, memory, and a restart."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from statistics import median

import httpx

from benchmarks import display
from benchmarks.measure import CannotMeasure, Plan, cpu_so_far, ratio, resident
from benchmarks.rigs.embedded import EmbeddedServer
from benchmarks.workloads import SCOPES, STATES, Event, job_rounds

FEW, MANY = 1_000, 100_000
EVENTS_A_TURN = 100_000
SETTLING_ROUNDS = 4
"""Until then no state can fail, and the engine's journal is still filling, so the many would have less to do."""


def run(plan: Plan) -> None:
    many, each = plan.scaled(MANY), plan.scaled(EVENTS_A_TURN)
    few_reports, many_reports = (chain.from_iterable(job_rounds(runs)) for runs in (FEW, many))
    rules, a_round = SCOPES / "job.yaml", many * len(STATES)
    with EmbeddedServer(plan.folder(), rules) as small, EmbeddedServer(plan.folder(), rules) as large:
        empty = resident(large)
        _feed(large, many_reports, a_round)
        grown = resident(large) - empty
        restarts = [_restart(large, many, a_round)]
        _feed(large, many_reports, a_round * (SETTLING_ROUNDS - 1))
        _feed(small, few_reports, FEW * len(STATES) * SETTLING_ROUNDS)
        sides = {FEW: partial(_feed, small, few_reports, each), many: partial(_feed, large, many_reports, each)}
        seconds = plan.interleave({f"at {runs:,} live runs": side for runs, side in sides.items()})
        history = a_round * SETTLING_ROUNDS + each * plan.repeats
        restarts.append(_restart(large, many, history))
        _feed(large, many_reports, history)
        restarts.append(_restart(large, many, 2 * history))

    display.heading("the cost of an event")
    for name, taken in seconds.items():
        display.row(name, f"{median(taken) / each * 1e6:.1f} µs", "of CPU")
    if len(seconds) > 1:
        display.row("many against few", ratio(*reversed(seconds.values())), "times the cost")
    display.heading(f"{many:,} live runs")
    display.row("resident memory", f"{grown / many:,.0f} bytes", f"a live run, above {display.mebibytes(empty)} MiB")
    for restart in restarts:
        display.row(*restart)


def _feed(server: EmbeddedServer, reports: Iterator[Event], count: int) -> float:
    return server.feed(list(islice(reports, count)))


def _restart(server: EmbeddedServer, runs: int, history: int) -> tuple[str, str, str]:
    server.kill()
    began = time.perf_counter()
    server.start()
    seconds, cpu = time.perf_counter() - began, cpu_so_far(server)
    listed = httpx.get(f"{server.url}/v1/runs?status=live&limit=1", timeout=60, trust_env=False).json()["total"]
    if listed != runs:
        raise CannotMeasure(f"the server came back with {listed:,} of {runs:,} live runs")
    remark = f"from kill -9 to serving; {cpu:.2f} s of CPU; {display.mebibytes(server.stored_bytes())} MiB on disk"
    return f"restart after {history:,} events", f"{seconds:.2f} s", remark
