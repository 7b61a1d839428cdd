"""`keystate replay`, beside a hand-written loop and Bytewax."""

import sys
from functools import partial
from pathlib import Path

from benchmarks import changes, display, workloads
from benchmarks.environment import KEYSTATE, baseline_python
from benchmarks.measure import CannotMeasure, Plan, cpu_of_command
from benchmarks.workloads import Workload

LOOP = "a hand-written loop"


def run(plan: Plan) -> None:
    for make in (workloads.job, workloads.article):
        workload, folder = make(plan.scaled(workloads.RUNS), timed=True), plan.folder()
        (folder / "all.jsonl").write_bytes(workloads.as_lines(workload.events))
        (folder / "one.jsonl").write_bytes(workloads.as_lines(workload.events[:1]))
        sides = commands(workload)
        sides["Bytewax"] = [baseline_python(), "-m", "benchmarks.baselines.bytewax_flow", workload.name]
        # This fills the caches of bytecode.
        for command in sides.values():
            cpu_of_command([*command, folder / "one.jsonl"], folder / "first")
        seconds = plan.interleave({name: partial(_judge, command, folder, name) for name, command in sides.items()})
        found = {name: changes.of_lines((folder / name).read_bytes().splitlines()) for name in sides}
        for name, own in found.items():
            changes.require_same(name, own, found[LOOP])
        display.heading(f"{workload}: all gave the same {changes.count(found[LOOP]):,} status changes")
        display.speeds(len(workload.events), seconds)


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
