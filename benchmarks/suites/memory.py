"""The engine's memory: a live run, a remembered run, and a million finished runs.

Each figure is taken in a fresh process, as the growth of its resident memory.
"""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import TypeVar
from uuid import UUID

import psutil
from msgspec.structs import replace

from benchmarks import display
from benchmarks.measure import CannotMeasure, Plan
from benchmarks.workloads import ROUNDS, SCOPES, STATES, Event, encode, run_id
from keystate.collector.events.parse import decode_event
from keystate.engine import Partition, rules_entry
from keystate.rules import compile_scope

T = TypeVar("T")

LIVE, REMEMBERED, FINISHED = 10_000, 200_000, 1_000_000


class _Engine:
    """A partition under the job's rules, whose clock moves a millisecond with each event."""

    def __init__(self, more_rules: str = "") -> None:
        self._now = 1_800_000_000_000
        self.partition = Partition()
        self.partition.apply(rules_entry(compile_scope((SCOPES / "job.yaml").read_text() + more_rules), self._now))

    def hear(self, run: str, fields: Event) -> None:
        event = decode_event(encode({"scope": "job", "run": run, **fields}))
        self._now += 1
        self.partition.apply(replace(event, received=self._now))

    def finish(self, numbers: range) -> None:
        for run in map(run_id, numbers):
            self.hear(run, {"state": STATES[0], "value": 0.9})
            self.hear(run, {"type": "end", "outcome": "success"})


def run(plan: Plan) -> None:
    live, remembered, finished = map(plan.scaled, (LIVE, REMEMBERED, FINISHED))
    display.heading("the job")
    with ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=1) as pool:

        def apart(take: Callable[..., T], *arguments: object) -> Callable[[], T]:
            return pool.submit(take, *arguments).result

        sizes = apart(_sizes_while_finishing, finished)
        plain, with_ids = apart(_a_live_run, live, False), apart(_a_live_run, live, True)
        ended = apart(_a_remembered_run, remembered)
        display.row("a live run", f"{plain():,.0f} bytes", f"of {live:,}, after {ROUNDS * len(STATES)} reports each")
        display.row("the same, if every report has an id", f"{with_ids():,.0f} bytes", "as the SDK's do")
        display.row("a remembered run", f"{ended():,.0f} bytes", f"of {remembered:,}")
        steps = ", ".join(map(display.mebibytes, sizes()))
        growth = f"{display.mebibytes(sizes()[-1] - sizes()[0])} MiB"
        display.row(f"growth over {finished:,} finished runs", growth, f"remembered for a minute; by fifths: {steps}")


def _a_live_run(runs: int, ids: bool) -> float:
    engine, before = _Engine(), _resident()
    for turn in range(ROUNDS * len(STATES)):
        for number in range(runs):
            report = {"state": STATES[turn % len(STATES)], "value": 0.7 + number % 300 / 1000, "agent": "observer"}
            engine.hear(run_id(number), report | {"id": UUID(int=turn * runs + number).hex} if ids else report)
    if engine.partition.live_runs != runs:
        raise CannotMeasure(f"only {engine.partition.live_runs:,} of {runs:,} runs stayed live. Use a smaller --size")
    return (_resident() - before) / runs


def _a_remembered_run(runs: int) -> float:
    engine, before = _Engine(), _resident()
    engine.finish(range(runs))
    return (_resident() - before) / runs


def _sizes_while_finishing(runs: int) -> list[int]:
    engine, sizes = _Engine("remember: 1m\n"), []
    for fifth in range(5):
        engine.finish(range(runs * fifth // 5, runs * (fifth + 1) // 5))
        sizes.append(_resident())
    return sizes


def _resident() -> int:
    return psutil.Process().memory_info().rss
