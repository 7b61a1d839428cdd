"""Compares runs only with others that share a label, such as their task."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

from keystate.analysis.statistics import ENOUGH, p_value, stratified_z
from keystate.analysis.traces import Trace

Link = Literal["more failures", "fewer failures", "no clear link", "too few runs"]


class Comparison(Struct, frozen=True):
    """Whether more of something goes with failure."""

    link: Link
    p: float | None


class Grouping(Struct, frozen=True):
    label: str
    groups: int
    always_succeed: int
    never_succeed: int
    mixed: int
    """Only these groups can show what tells a failed run from a successful one."""


def choose_label(traces: Sequence[Trace]) -> str | None:
    """`task` if it will do, else the label that divides the runs most finely while leaving two or more to a group."""
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for trace in traces:
        for name, value in trace.labels:
            values[name][value] += 1
    usable = [
        name
        for name, counts in sorted(values.items())
        if len(counts) > 1 and counts.total() >= max(2 * len(counts), len(traces) / 2)
    ]
    return max(usable, key=lambda name: (name == "task", len(values[name])), default=None)


def groups_by(traces: Sequence[Trace], label: str) -> list[list[Trace]]:
    groups = defaultdict(list)
    for trace in traces:
        value = dict(trace.labels).get(label)
        if value is not None:
            groups[value].append(trace)
    return list(groups.values())


def grouping(label: str, groups: Sequence[Sequence[Trace]]) -> Grouping:
    kinds = Counter(frozenset(trace.succeeded for trace in group) for group in groups)
    always, never = kinds[frozenset({True})], kinds[frozenset({False})]
    return Grouping(label, len(groups), always, never, len(groups) - always - never)


def compare(
    groups: Sequence[Sequence[Trace]],
    measure: Callable[[Trace], float],
    has_failed: Callable[[Trace], bool] = lambda trace: not trace.succeeded,
) -> Comparison:
    measured = [[(measure(trace), has_failed(trace)) for trace in group] for group in groups]
    telling = [
        group for group in measured if len({value for value, _ in group}) > 1 and len({bad for _, bad in group}) > 1
    ]
    failed = sum(bad for group in telling for _, bad in group)
    unusual = sum(len(group) - max(Counter(value for value, _ in group).values()) for group in telling)
    z = stratified_z(telling)
    if z is None or min(failed, sum(map(len, telling)) - failed, unusual) < ENOUGH:
        return Comparison("too few runs", None)
    p = p_value(z)
    return Comparison("no clear link" if p > 0.05 else "more failures" if z > 0 else "fewer failures", p)
