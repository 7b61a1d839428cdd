"""Turns one scope's counts into its report."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any

from msgspec.structs import replace

from keystate.messages.times import format_duration, format_time
from keystate.rules.model import BurnAlert, Objective, Scope
from keystate.slo.budget import hop_targets
from keystate.slo.counts import Counts, window_start
from keystate.slo.report import Burn, HopReport, ObjectiveReport, WindowCount
from keystate.slo.thresholds import beyond_chance, burn_alerts

# 1 - 0.95 is a little over 0.05 in binary, which would make 5 bad runs in 100 a burn just under 1.
_PLACES = 12


class Windows:
    """The counts of one objective at one instant. `hop` is None for the whole workflow."""

    def __init__(self, objective: Objective, counts: Counts, now: int) -> None:
        self._objective = objective
        self._now = now
        self._total = cache(lambda length: counts.total(length, now))

    def count(self, hop: str | None, allowed: float, length: int) -> WindowCount:
        total = self._total(length)
        if hop is None:
            runs, bad = total.runs, total.unverified if self._objective.good == "verified" else total.unsuccessful
        else:
            runs, bad = total.hop_runs.get(hop, 0), total.hop_failures.get(hop, 0)
        return WindowCount(
            window=format_duration(length),
            since=self.since(length),
            runs=runs,
            bad=bad,
            # A hop with a target of 100% has no budget. Its burn is huge, and not infinite, which JSON cannot say.
            burn=round(bad / runs / max(allowed, 1e-9), 9) if runs else None,
        )

    def since(self, length: int) -> str:
        return format_time(window_start(length, self._now)[1])

    def unattributed(self) -> int:
        total = self._total(self._objective.window)
        return total.unverified_unattributed if self._objective.good == "verified" else total.unsuccessful_unattributed

    def burn(self, hop: str | None, allowed: float, alert: BurnAlert) -> Burn:
        long, short = self.count(hop, allowed, alert.long), self.count(hop, allowed, alert.short)
        over = long.burn is not None and long.burn >= alert.burn
        held = self._why_held(long, short, allowed, alert) if over else None
        firing = over and held is None
        return Burn(
            long=long, short=short, threshold=alert.burn, min_failures=alert.min_failures, firing=firing, held=held
        )

    def _why_held(self, long: WindowCount, short: WindowCount, allowed: float, alert: BurnAlert) -> str | None:
        if long.bad < alert.min_failures:
            return f"too few to page: it takes {alert.min_failures} bad runs in {long.window}, and there are {long.bad}"
        if self._objective.alerts is None and not beyond_chance(long.bad, long.runs, allowed):
            return f"too few runs to page: {long.bad} bad out of {long.runs} can still be bad luck"
        if short.burn is None:
            return f"no run has ended in the last {short.window}"
        return f"the last {short.window} is under the threshold" if short.burn < alert.burn else None

    def is_absent(self, hop: str) -> bool:
        total = self._total(self._objective.window)
        return 0 < total.hop_absences.get(hop, 0) == total.hop_runs.get(hop)

    def spending(self, hop: str | None, target: float) -> dict[str, Any]:
        allowed = round(1 - target, _PLACES)
        whole = self.count(hop, allowed, self._objective.window)
        if hop is not None and self.is_absent(hop):
            whole = replace(whole, runs=0, burn=None)
        return {
            "target": target,
            "status": "no data" if whole.burn is None else "met" if whole.burn <= 1 else "missed",
            "runs": whole.runs,
            "bad": whole.bad,
            "attained": (whole.runs - whole.bad) / whole.runs if whole.runs else None,
            "budget": round(whole.runs * allowed, 9),
            "budget_left": None if whole.burn is None else round(1 - whole.burn, 9),
            "burns": [self.burn(hop, allowed, alert) for alert in burn_alerts(self._objective, target)],
        }


def build_report(
    scope: Scope,
    objective: Objective,
    counts: Counts,
    now: int,
    callers: Mapping[str, Collection[str]],
    alerting: Collection[str | None],
) -> ObjectiveReport:
    windows = Windows(objective, counts, now)
    hops = [
        HopReport(
            name=name,
            owner=objective.hops[name].owner or scope.owner,
            callers=sorted({*callers.get(name, ()), *_senders(scope, name)} - {name}),
            alerting=name in alerting,
            absent=windows.is_absent(name),
            **windows.spending(name, target),
        )
        for name, target in hop_targets(objective.target, objective.hops.values()).items()
    ]
    return ObjectiveReport(
        scope=scope.name,
        owner=scope.owner,
        time=format_time(now),
        window=format_duration(objective.window),
        since=windows.since(objective.window),
        good=objective.good,
        unattributed=windows.unattributed(),
        hops=hops,
        alerting=None in alerting,
        **windows.spending(None, objective.target),
    )


def _senders(scope: Scope, hop: str) -> list[str]:
    return [edge.sender for edge in scope.edges.values() if edge.receiver == hop and edge.sender]
