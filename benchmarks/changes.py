"""The check that makes a comparison count: both sides gave the same status changes."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from benchmarks.baselines.judges import JUDGES
from benchmarks.workloads import Workload

Changes = dict[tuple[str, str], list[str]]
"""For each run and state, the statuses that it took, in order."""


class Disagreement(Exception):
    """One side did other work than the other, so their speeds cannot be compared."""


def of_records(records: Iterable[Mapping[str, Any]]) -> Changes:
    changes = defaultdict(list)
    for record in records:
        if record["kind"] == "state":
            changes[record["run"], record["state"]].append(record["status"])
    return dict(changes)


def of_lines(lines: Iterable[bytes]) -> Changes:
    return of_records(map(json.loads, lines))


def expected(workload: Workload) -> Changes:
    """What the hand-written function makes of a workload in which no time passes."""
    judge, runs = JUDGES[workload.name], defaultdict(dict)
    return of_records(record for event in workload.events for record in judge(runs[event["run"]], event, 0.0))


def count(changes: Changes) -> int:
    return sum(map(len, changes.values()))


def require_same(who: str, found: Changes, wanted: Changes) -> None:
    if not wanted:
        raise Disagreement(f"there are no status changes to hold {who} to. Use a larger --size")
    if differing := sorted(key for key in found.keys() | wanted.keys() if found.get(key) != wanted.get(key)):
        run, state = first = differing[0]
        raise Disagreement(
            f"{who} differs from the hand-written function on {len(differing):,} states. "
            f"For {state} of {run} it gave {found.get(first, [])}, not {wanted.get(first, [])}"
        )
