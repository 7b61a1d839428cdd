"""Compares the two groups of a holdout. A hash picks them, so they differ only by chance and by the policy."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean
from typing import Literal

from msgspec import Struct

from keystate.holdouts.trials import Trial
from keystate.rules.model import Scope

Finding = Literal["helps", "harms", "no_effect", "too_few_runs"]

FEWEST_RUNS = 10
"""In each group, before anything is said."""
SMALLEST_EFFECT = 0.05
"""A change of the success rate that is surely smaller counts as none."""
_Z_95 = NormalDist().inv_cdf(0.975)
_Z_POWER = NormalDist().inv_cdf(0.8)


class Estimate(Struct, frozen=True):
    """The mean where the policy fired and where it was held out, and the 95% interval of the first less the second."""

    fired: float
    held_out: float
    low: float
    high: float


class PolicyEffect(Struct, kw_only=True, frozen=True):
    policy: str
    holdout: float
    fired: int
    """The ended runs in which it fired."""
    held_out: int
    """The ended runs in which it would have."""
    unfinished: int
    finding: Finding
    """It goes by success alone."""
    conclusion: str
    """The finding, as a sentence."""
    more_runs: int | None
    """With `too_few_runs`: about how many more runs have to set the policy off."""
    success: Estimate | None = None
    """This and the next two are null until each group has 10 runs."""
    cost: Estimate | None = None
    duration: Estimate | None = None
    """In seconds."""


def effects(scope: Scope, trials: Sequence[Trial]) -> list[PolicyEffect]:
    """For each policy that has a holdout or has had one. The trials are in order of time.

    Only runs under a policy's latest share count. With others, one group would have more of its runs from one period.
    """
    shares = {name: share for trial in trials for name, (share, _) in trial.policies.items()}
    latest = {name: policy.holdout or shares.get(name) for name, policy in scope.policies.items()}
    return [_effect(name, share, trials) for name, share in latest.items() if share]


def _effect(policy: str, share: float, trials: Sequence[Trial]) -> PolicyEffect:
    both = [[trial for trial in trials if trial.policies.get(policy) == (share, held)] for held in (False, True)]
    fired, held_out = ([trial for trial in group if trial.outcome] for group in both)
    success = cost = duration = None
    if min(len(fired), len(held_out)) >= FEWEST_RUNS:
        success = _of_rates(fired, held_out)
        cost = _of_means([trial.cost for trial in fired], [trial.cost for trial in held_out])
        duration = _of_means([trial.duration for trial in fired], [trial.duration for trial in held_out])
    finding = _finding(success)
    more_runs = _more_runs(share, fired, held_out, success) if finding == "too_few_runs" else None
    return PolicyEffect(
        policy=policy,
        holdout=share,
        fired=len(fired),
        held_out=len(held_out),
        unfinished=sum(map(len, both)) - len(fired) - len(held_out),
        finding=finding,
        conclusion=_conclusion(finding, success, more_runs),
        more_runs=more_runs,
        success=success,
        cost=cost,
        duration=duration,
    )


def _of_rates(fired: Sequence[Trial], held_out: Sequence[Trial]) -> Estimate:
    """Agresti and Caffo's interval, which also holds for small groups and for rates near 0 or 1."""
    one, other = _smoothed(fired), _smoothed(held_out)
    margin = _Z_95 * math.sqrt(one * (1 - one) / (len(fired) + 2) + other * (1 - other) / (len(held_out) + 2))
    rates = [fmean(trial.succeeded for trial in group) for group in (fired, held_out)]
    return Estimate(rates[0], rates[1], max(-1, one - other - margin), min(1, one - other + margin))


def _smoothed(group: Sequence[Trial]) -> float:
    return (sum(trial.succeeded for trial in group) + 1) / (len(group) + 2)


def _of_means(fired: Sequence[float], held_out: Sequence[float]) -> Estimate:
    """Welch's interval, with the degrees of freedom of the smaller group."""
    one, other = fmean(fired), fmean(held_out)
    variance = sum(
        fmean((value - mean) * (value - mean) for value in group) / (len(group) - 1)
        for group, mean in ((fired, one), (held_out, other))
    )
    freedom = min(len(fired), len(held_out)) - 1
    student = _Z_95 + 2.373 / freedom + 2.823 / freedom**2  # The Cornish-Fisher expansion of Student's t.
    margin = student * math.sqrt(variance)
    return Estimate(one, other, one - other - margin, one - other + margin)


def _finding(success: Estimate | None) -> Finding:
    if success is None:
        return "too_few_runs"
    if success.low > 0 or success.high < 0:
        return "helps" if success.low > 0 else "harms"
    return "no_effect" if max(success.high, -success.low) < SMALLEST_EFFECT else "too_few_runs"


def _more_runs(share: float, fired: Sequence[Trial], held_out: Sequence[Trial], success: Estimate | None) -> int:
    """Until there is an estimate, and then until a difference as large as that seen so far shows in 4 trials of 5."""
    if success is None:
        more = max((FEWEST_RUNS - len(fired)) / (1 - share), (FEWEST_RUNS - len(held_out)) / share)
    else:
        one, other = _smoothed(fired), _smoothed(held_out)
        variance = one * (1 - one) / (1 - share) + other * (1 - other) / share
        runs = len(fired) + len(held_out)
        needed = variance * ((_Z_95 + _Z_POWER) / max(abs(one - other), SMALLEST_EFFECT)) ** 2
        more = max(needed - runs, runs / 4)
    return math.ceil(float(f"{min(more, 1e15):.2g}"))


def _conclusion(finding: Finding, success: Estimate | None, more_runs: int | None) -> str:
    if success is None:
        return f"Too few runs to compare. A first estimate needs about {more_runs:,} more runs that set it off."
    if finding == "too_few_runs":
        return f"No clear effect on success yet. It needs about {more_runs:,} more runs that set it off."
    if finding == "no_effect":
        return f"It makes no difference: success changes by less than {SMALLEST_EFFECT * 100:.0f} points."
    return f"It {finding}: {success.fired:.0%} of the runs succeed with it, and {success.held_out:.0%} without it."
