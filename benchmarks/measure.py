"""Taking figures: CPU time, memory, repeats and percentiles."""

import math
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from typing import TypeVar

import psutil

from benchmarks.environment import child_environment
from benchmarks.workloads import ROOT
from scripts.servers import Process

T = TypeVar("T")

PATIENCE = 600


class CannotMeasure(Exception):
    """A program that was to be measured failed, or never finished."""


@dataclass(frozen=True)
class Plan:
    size: float
    repeats: int
    scratch: Path

    def scaled(self, full: int) -> int:
        return max(1, round(full * self.size))

    def folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def interleave(self, sides: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
        """The sides take turns, so that a change in the machine's speed falls on all of them."""
        figures: dict[str, list[T]] = {name: [] for name in sides}
        for _ in range(self.repeats):
            for name, side in sides.items():
                figures[name].append(side())
        return figures


def cpu_of_command(command: Sequence[object], output: Path) -> float:
    """Runs it to its end. Seconds of user and system time, in all its threads."""
    words = [str(word) for word in command]
    with output.open("wb") as sink, subprocess.Popen(words, stdout=sink, env=child_environment(), cwd=ROOT) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise CannotMeasure(f"`{' '.join(words)}` exited with {os.waitstatus_to_exitcode(status)}")
    return usage.ru_utime + usage.ru_stime


def output_of(command: Sequence[object]) -> bytes:
    words = [str(word) for word in command]
    done = subprocess.run(words, stdout=subprocess.PIPE, env=child_environment(), cwd=ROOT, check=False)
    if done.returncode:
        raise CannotMeasure(f"`{' '.join(words)}` exited with {done.returncode}")
    return done.stdout


def cpu_so_far(*processes: Process) -> float:
    return sum(sum(psutil.Process(_pid(process)).cpu_times()[:2]) for process in processes)


def resident(process: Process) -> int:
    return psutil.Process(_pid(process)).memory_info().rss


def wait_until(done: Callable[[], object], what: str, *watched: Process, every: float = 0.1) -> None:
    deadline = time.monotonic() + PATIENCE
    while not done():
        for process in watched:
            _pid(process)
        if time.monotonic() > deadline:
            raise CannotMeasure(f"gave up waiting for {what} after {PATIENCE} s")
        time.sleep(every)


def percentile(figures: Sequence[float], share: float) -> float:
    return sorted(figures)[math.ceil(share * len(figures)) - 1]


def ratio(above: Sequence[float], below: Sequence[float]) -> str:
    """The median of the ratios of each turn, and their range."""
    ratios = [one / other for one, other in zip(above, below, strict=True)]
    return f"{median(ratios):.2f}" + (f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else "")


def _pid(process: Process) -> int:
    if process.pid is None:
        raise CannotMeasure(f"{process.log.stem} has ended. Its last output:\n{process.output()[-2000:]}")
    return process.pid
