"""The objective over the whole history, beside each hop's share of it."""

import math
from collections.abc import Sequence

from msgspec import Struct

from keystate.analysis.statistics import Rate, rate_of
from keystate.analysis.traces import ScopeTraces, Trace
from keystate.slo import hop_targets


class HopResult(Struct, frozen=True):
    name: str
    owner: str | None
    target: float
    attained: Rate
    seen: bool
    """False if it took part in no run, as when its name is misspelt."""


class ObjectiveResult(Struct, frozen=True):
    target: float
    good: str
    attained: Rate
    hops: list[HopResult]
    product: float
    """What the hops would attain together if they failed independently, and nothing else did."""
    unattributed: Rate
    """Of the runs that missed the objective, those in which no hop failed."""


def objective(history: ScopeTraces, traces: Sequence[Trace]) -> ObjectiveResult | None:
    scope = history.scope
    goal = scope.objective
    if goal is None or not traces:
        return None
    good = [trace.verified if goal.good == "verified" else trace.succeeded for trace in traces]
    hops = [
        HopResult(
            name,
            goal.hops[name].owner or scope.owner,
            target,
            rate_of(name not in run.failed_hops for run in traces),
            name in history.hops,
        )
        for name, target in hop_targets(goal.target, goal.hops.values()).items()
    ]
    unattributed = rate_of(
        goal.hops.keys().isdisjoint(trace.failed_hops) for trace, well in zip(traces, good, strict=True) if not well
    )
    product = math.prod(hop.attained.count / len(traces) for hop in hops)
    return ObjectiveResult(goal.target, goal.good, rate_of(good), hops, product, unattributed)
