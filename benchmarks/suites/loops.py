"""`loop_detection` on real agents' runs, and the cost of a step as a run grows.

The runs are public data sets, as files of events in the folder that `KEYSTATE_BENCH_RUNS` names. Their outcomes are the
benchmarks' own. A recorded agent does not react to a retry, so the takeovers are an upper bound.
"""

import json
import os
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.display import heading, row
from benchmarks.measure import Plan, output_of, ratio
from benchmarks.workloads import ROOT, SCOPES
from keystate.engine import Partition, rules_entry
from keystate.messages.events import StepEvent
from keystate.rules import compile_scope

RUNS = Path(os.environ.get("KEYSTATE_BENCH_RUNS", ROOT.parent / "shared" / "data" / "runs"))
RULES = (SCOPES / "loops.yaml").read_text()
_TIMED_STEPS = 100


def run(plan: Plan) -> None:
    files = sorted(RUNS.glob("*.jsonl.gz"))
    if not files:
        heading("no recorded runs: set KEYSTATE_BENCH_RUNS to a folder of NAME.jsonl.gz files, each of the scope NAME")
    for path in files:
        _disturbed(path, plan.folder())
    last = max(1000, plan.scaled(100_000))
    heading("CPU time of a step with an id, in one run")
    turns = [_step_costs((100, last // 10, last)) for _ in range(plan.repeats)]
    for step in turns[0]:
        costs, first = [turn[step] for turn in turns], [turn[100] for turn in turns]
        row(f"from step {step:,}", f"{median(costs) * 1e6:.1f} µs", f"{ratio(costs, first)} times the first")


def _disturbed(path: Path, folder: Path) -> None:
    name, rules = path.name.partition(".")[0], folder / "rules.yaml"
    rules.write_text(RULES.replace("scope: loops", f"scope: {name}"))
    replay = [sys.executable, "-m", "keystate", "replay", path, "--rules", rules, "--format", "jsonl"]
    firings = defaultdict(list)
    for record in map(json.loads, output_of(replay).splitlines()):
        if summary := record.get("summary"):
            firings[record["outcome"] == "success"].append(summary["firings"])
    good, failed = firings[True], firings[False]
    heading(f"{name}: {len(good):,} good runs and {len(failed):,} failed ones")
    for what, runs, count in (
        ("good runs retried", good, sum("loop_retry" in fired for fired in good)),
        ("good runs taken over", good, sum("loop_escalate" in fired for fired in good)),
        ("failed runs caught", failed, sum(map(bool, failed))),
    ):
        row(what, f"{count / max(len(runs), 1):.1%}", f"{count} of {len(runs)}")


def _step_costs(marks: tuple[int, ...]) -> dict[int, float]:
    partition, costs, began = Partition(), {}, 0.0
    partition.apply(rules_entry(compile_scope(RULES), 0))
    for number in range(marks[-1] + _TIMED_STEPS + 1):
        if number - _TIMED_STEPS in marks:
            costs[number - _TIMED_STEPS] = (time.process_time() - began) / _TIMED_STEPS
        if number in marks:
            began = time.process_time()
        call = {"input": {"page": f"{number:06}"}, "output": {"rows": [f"row {number:06}"]}}
        partition.apply(StepEvent(scope="loops", run="r", received=number, id=f"{number:06}", name="list_rows", **call))
    return costs
