"""`keystate replay`, beside a hand-written loop, Bytewax and the first release."""

import sys
from functools import partial
from pathlib import Path

from benchmarks import changes, display, workloads
from benchmarks.environment import KEYSTATE, baseline_python, first_release
from benchmarks.measure import CannotMeasure, Plan, cpu_of_command
from benchmarks.workloads import Workload

LOOP = "a hand-written loop"
SCORED = "keystate, with ids, scores and a policy"


def run(plan: Plan) -> None:
    runs = plan.scaled(workloads.RUNS)
    for make in (workloads.article, workloads.job):
        workload, folder = _written(plan, make(runs, timed=True))
        sides = commands(workload)
        sides["Bytewax"] = [baseline_python(), "-m", "benchmarks.baselines.bytewax_flow", workload.name]
        if release := first_release():
            sides["the first release"] = [*release, *sides[display.US][len(KEYSTATE) :]]
        turns = {name: partial(_judge, command, folder, name) for name, command in sides.items()}
        if make is workloads.job:
            scored, apart = _written(plan, workloads.scored_job(runs, timed=True))
            turns[SCORED] = partial(_judge, commands(scored)[display.US], apart, SCORED)
        # This fills the caches of bytecode.
        for command in sides.values():
            cpu_of_command([*command, folder / "one.jsonl"], folder / "first")
        seconds = plan.interleave(turns)
        found = {name: changes.of_lines((folder / name).read_bytes().splitlines()) for name in sides}
        for name, own in found.items():
            changes.require_same(name, own, found[LOOP])
        display.heading(f"{workload}: all gave the same {changes.count(found[LOOP]):,} status changes")
        display.speeds(len(workload.events), seconds)


def _written(plan: Plan, workload: Workload) -> tuple[Workload, Path]:
    folder = plan.folder()
    (folder / "all.jsonl").write_bytes(workloads.as_lines(workload.events))
    (folder / "one.jsonl").write_bytes(workloads.as_lines(workload.events[:1]))
    return workload, folder


def commands(workload: Workload) -> dict[str, list[object]]:
    """Each takes a file as its last argument, and prints records."""
    return {
        display.US: [*KEYSTATE, "replay", "--format", "jsonl", "--rules", workload.rules],
        LOOP: [sys.executable, "-m", "benchmarks.baselines.loop", workload.name],
    }


def _judge(command: list[object], folder: Path, name: str) -> float:
    start_up = cpu_of_command([*command, folder / "one.jsonl"], folder / "first")
    seconds = cpu_of_command([*command, folder / "all.jsonl"], folder / name) - start_up
    if seconds <= 0:
        raise CannotMeasure(f"the work of {name} is lost in the noise of its start-up. Use a larger --size")
    return seconds
