"""Success against the number of steps, beside what independent steps would predict."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from keystate.analysis.statistics import ENOUGH, Rate, rate
from keystate.analysis.traces import Trace

_BAND_STARTS = (0, 1, 3, 6, 9, 13, 21, 35, 60, 100, 200, 500, 1000)


class StepRow(Struct, frozen=True):
    steps: int
    runs: int
    successes: int
    success: Rate
    predicted: float | None


class Band(Struct, frozen=True):
    """Neighbouring step counts, for display. The last band has no `last`."""

    first: int
    last: int | None
    success: Rate
    predicted: float | None


def per_step_success(traces: Sequence[Trace]) -> float | None:
    """The p that fits best if a run of n steps succeeds with chance p^n (maximum likelihood).

    Runs without a step are left out: that model says that they cannot fail.
    """
    stepped = [trace for trace in traces if trace.steps]
    if len(stepped) < ENOUGH:
        return None
    good_steps = sum(trace.steps for trace in stepped if trace.succeeded)
    failures = Counter(trace.steps for trace in stepped if not trace.succeeded)
    if not good_steps or not failures:
        return float(bool(good_steps))
    low, high = 0.0, 1.0
    for _ in range(50):
        p = (low + high) / 2
        pull = sum(runs * n * p**n / -math.expm1(n * math.log(p)) for n, runs in failures.items())
        low, high = (p, high) if good_steps > pull else (low, p)
    return round(low, 9)


def by_steps(traces: Sequence[Trace], per_step: float | None) -> list[StepRow]:
    runs = Counter(trace.steps for trace in traces)
    successes = Counter(trace.steps for trace in traces if trace.succeeded)
    return [
        StepRow(
            n, runs[n], successes[n], rate(successes[n], runs[n]), per_step**n if n and per_step is not None else None
        )
        for n in sorted(runs)
    ]


def bands(rows: Sequence[StepRow]) -> list[Band]:
    """Each step count alone if there are few. A thin tail joins the band before it."""
    starts = [row.steps for row in rows] if len(rows) <= 7 else list(_BAND_STARTS)
    while len(rows) > 7 and len(starts) > 3 and sum(row.runs for row in rows if row.steps >= starts[-1]) < ENOUGH:
        starts.pop()
    found = []
    for first, following in zip(starts, [*starts[1:], math.inf], strict=False):
        members = [row for row in rows if first <= row.steps < following]
        if members:
            runs = sum(row.runs for row in members)
            expected = [row.runs * row.predicted for row in members if row.predicted is not None]
            last = first if members[-1].steps == first else None if following == math.inf else int(following) - 1
            success = rate(sum(row.successes for row in members), runs)
            found.append(Band(first, last, success, sum(expected) / runs if expected else None))
    return found
