"""Where faults are first observed, which signs go with failure, and whether faults cluster."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import median
from typing import Literal

from msgspec import Struct

from keystate.analysis.report.within import Comparison, compare
from keystate.analysis.statistics import ENOUGH, Rate, clearly_above, rate, rate_of
from keystate.analysis.traces import Trace

SIGNS: dict[str, Callable[[Trace], bool]] = {
    "run.errors >= 1": lambda trace: trace.errors >= 1,
    "run.errors >= 2": lambda trace: trace.errors >= 2,
    "run.repeats >= 1": lambda trace: trace.repeats >= 1,
    "run.empties >= 1": lambda trace: trace.empties >= 1,
    "run.denials >= 1": lambda trace: trace.denials >= 1,
}


class Sign(Struct, frozen=True):
    when: str
    failed: Rate
    failed_without: Rate
    overall: Comparison
    within: Comparison | None


class FirstFault(Struct, frozen=True):
    place: str
    kind: str
    failed: Rate
    """Of the runs whose first observed fault was this."""
    median_step: float


class Clustering(Struct, frozen=True):
    """How often a step is faulty: it ends in an error, is a repeat, or gives an empty result."""

    after_fault: Rate
    after_clean: Rate
    finding: Literal["cluster", "no clear clustering", "too few faults"]


class Faults(Struct, frozen=True):
    signs: list[Sign]
    failures_without_sign: Rate
    """Of the failed runs, those with no error, repeat or empty result."""
    first_observed: list[FirstFault]
    clustering: Clustering


def faults(traces: Sequence[Trace], groups: Sequence[Sequence[Trace]] | None) -> Faults:
    signs = [
        Sign(
            when,
            rate_of(not trace.succeeded for trace in traces if shows(trace)),
            rate_of(not trace.succeeded for trace in traces if not shows(trace)),
            compare([traces], shows),
            None if groups is None else compare(groups, shows),
        )
        for when, shows in SIGNS.items()
        if any(map(shows, traces))
    ]
    without = rate_of(not (trace.errors or trace.repeats or trace.empties) for trace in traces if not trace.succeeded)
    return Faults(signs, without, _first_observed(traces), _clustering(traces))


def _first_observed(traces: Sequence[Trace]) -> list[FirstFault]:
    found: dict[tuple[str, str], list[tuple[bool, int]]] = defaultdict(list)
    for trace in traces:
        if fault := trace.first_fault:
            found[fault.place, fault.kind].append((not trace.succeeded, fault.step))
    rows = [
        FirstFault(place, kind, rate_of(failed for failed, _ in runs), median(step for _, step in runs))
        for (place, kind), runs in found.items()
    ]
    return sorted(rows, key=lambda row: (-row.failed.count, -row.failed.total, row.place, row.kind))


def _clustering(traces: Sequence[Trace]) -> Clustering:
    steps, faulty = sum(trace.steps for trace in traces), sum(trace.faulty_steps for trace in traces)
    after_fault = rate(sum(trace.fault_after_fault for trace in traces), sum(trace.after_fault for trace in traces))
    after_clean = rate(
        faulty - after_fault.count - sum(trace.first_step_faulty for trace in traces),
        steps - after_fault.total - sum(trace.steps > 0 for trace in traces),
    )
    # Steps of one run are not independent, so one run in a long loop must not carry the claim.
    if sum(trace.after_fault > 0 for trace in traces) < ENOUGH:
        return Clustering(after_fault, after_clean, "too few faults")
    clusters = clearly_above(after_fault, after_clean) and sum(trace.fault_after_fault > 0 for trace in traces) >= 5
    return Clustering(after_fault, after_clean, "cluster" if clusters else "no clear clustering")
