import argparse
import logging
import os
import platform
import signal
import sys
import time
from importlib import import_module
from pathlib import Path
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory

from benchmarks.changes import Disagreement
from benchmarks.measure import CannotMeasure, Plan
from benchmarks.workloads import ROOT
from scripts.programs import Missing
from scripts.servers import ServerError

REPEATS = {
    "replay": 5,
    "embedded": 5,
    "kafka": 3,
    "engines": 1,
    "latency": 5,
    "gate": 5,
    "edits": 1,
    "incident": 1,
    "crowd": 5,
    "restore": 1,
    "memory": 1,
    "soak": 1,
    "sdk": 9,
    "adapters": 5,
    "loops": 5,
    "learning": 3,
    "breakers": 5,
}
"""Every benchmark, and how often its sides take turns."""


def main() -> int:
    arguments = _arguments()
    # Leaving by an exception stops the servers, and removes their data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # It warns of each retry while a new topic finds its leader.
    logging.getLogger("aiokafka").setLevel(logging.ERROR)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, size {arguments.size:g}")
    # Not the system's temporary folder, which may be in memory, where a commit costs nothing.
    (ROOT / ".cache").mkdir(exist_ok=True)
    failed = False
    for name in arguments.names or REPEATS:
        suite, began = import_module(f"benchmarks.suites.{name}"), time.monotonic()
        print(f"\n{name}: {suite.__doc__.splitlines()[0]}", flush=True)
        # What an earlier benchmark has written would otherwise reach the disk during this one's commits.
        os.sync()
        with TemporaryDirectory(prefix="bench-", dir=ROOT / ".cache") as scratch:
            try:
                suite.run(Plan(arguments.size, arguments.repeats or REPEATS[name], Path(scratch)))
            except (CalledProcessError, CannotMeasure, Disagreement, Missing, ServerError) as error:
                print(f"{name} failed: {error}", file=sys.stderr)
                failed = True
        print(f"\n  took {time.monotonic() - began:.0f} s; load average {os.getloadavg()[0]:.1f}", flush=True)
    return int(failed)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Runs keystate beside its alternatives.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(REPEATS)}; default: all")
    parser.add_argument("--size", type=float, default=1, help="scales the counts of runs, and durations; default: 1")
    parser.add_argument("--repeats", type=int, help="turns that each side takes; default: the benchmark's own")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in REPEATS]:
        parser.error(f"there is no benchmark named {unknown[0]!r}. Choose from: {', '.join(REPEATS)}")
    if not 0.01 <= arguments.size <= 1000:
        parser.error("--size must be from 0.01 to 1000")
    if arguments.repeats is not None and arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
