"""Which burn rates deserve a page."""

import math

from keystate.messages.times import DAY, HOUR, SECOND
from keystate.rules.model import BurnAlert, Objective

# For a window of 30 days: the long window, its usual burn rate, and the furthest that the threshold may lie on the way
# from the allowed failure rate to all runs failing. Without that cap 14.4 could never fire for a target under 93%.
_USUAL = ((HOUR, 14.4, 1 / 2), (6 * HOUR, 6.0, 1 / 4), (3 * DAY, 1.0, 1 / 8))
_MIN_FAILURES = 3
CHANCE = 0.001


def burn_alerts(objective: Objective, target: float) -> list[BurnAlert]:
    """The alerts for the workflow or a hop with this target, the most urgent first."""
    if objective.alerts is not None:
        return sorted(objective.alerts, key=lambda alert: (alert.long, -alert.burn))
    alerts = []
    for usual_long, usual_burn, furthest in _USUAL:
        long = max(SECOND, round(usual_long * objective.window / (30 * DAY) / SECOND) * SECOND)
        burn = usual_burn if target == 1 else min(usual_burn, 1 + furthest * target / (1 - target))
        short = max(SECOND, long // 12 // SECOND * SECOND)
        alerts.append(BurnAlert(long=long, short=short, burn=round(burn, 2), min_failures=_MIN_FAILURES))
    return alerts


def beyond_chance(bad: int, runs: int, allowed: float) -> bool:
    """Would a workflow that just meets its target have this many bad runs less than once in a thousand windows?"""
    if bad <= runs * allowed:
        return False
    if allowed == 0:
        return True
    ways = math.lgamma(runs + 1) - math.lgamma(bad + 1) - math.lgamma(runs - bad + 1)
    term = math.exp(ways + bad * math.log(allowed) + (runs - bad) * math.log1p(-allowed))
    tail = 0.0
    for count in range(bad, runs + 1):
        tail += term
        term *= (runs - count) / (count + 1) * allowed / (1 - allowed)
        if tail > CHANCE or term < CHANCE * 1e-9:
            break
    return tail <= CHANCE
