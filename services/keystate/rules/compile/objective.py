"""Compiles the `slo` key, and refuses an objective or an alert that could never be met or fire."""

import math

from keystate.messages.times import format_duration
from keystate.rules.compile.findings import Findings
from keystate.rules.model import BurnAlert, Hop, Objective
from keystate.rules.syntax import sections
from keystate.rules.syntax.nodes import Location

_ROUNDING = 1e-12
_SHORT_WINDOWS_IN_LONG = 12


def compile_objective(given: sections.Objective, findings: Findings) -> Objective:
    hops = {agent: _hop(agent, hop, findings) for agent, hop in given.hops.items()}
    fixed = math.prod(hop.fixed for hop in hops.values() if hop.fixed is not None)
    if fixed < given.target - _ROUNDING:
        findings.error(
            ("slo", "target"),
            f"the target is out of reach: the fixed hops alone multiply to {fixed:.6g}. "
            "Lower the target, or raise their `fixed`",
        )
    alerts = [
        _alert(("slo", "alerts", index), alert, given, findings) for index, alert in enumerate(given.alerts or ())
    ]
    return Objective(
        target=given.target,
        window=given.window,
        good=given.good,
        hops=hops,
        alerts=None if given.alerts is None else tuple(alerts),
    )


def _hop(agent: str, given: sections.Hop, findings: Findings) -> Hop:
    if given.weight is not None and given.fixed is not None:
        findings.warn(
            ("slo", "hops", agent, "weight"), "a fixed hop takes no share, so its weight is unused. Remove it"
        )
    return Hop(agent=agent, weight=given.weight or 1.0, fixed=given.fixed, owner=given.owner)


def _alert(at: Location, given: sections.BurnAlert, objective: sections.Objective, findings: Findings) -> BurnAlert:
    allowed = 1 - objective.target
    if given.burn * allowed > 1 + _ROUNDING and not findings.root.at(("slo", "target")).stand_in:
        findings.error(
            (*at, "burn"),
            f"this alert can never fire: with a target of {objective.target:g}, it needs {given.burn * allowed:.1%} of "
            f"runs to fail. Keep `burn` at most {math.floor(100 / allowed + 1e-6) / 100:g}, or leave out `alerts` "
            "to have them derived from the target",
        )
    short = given.short or max(given.long // _SHORT_WINDOWS_IN_LONG, 1)
    if short > given.long:
        findings.error((*at, "short"), "the short window is longer than the long one. Swap them")
    if given.long > objective.window:
        window = format_duration(objective.window)
        findings.error((*at, "long"), f"this is longer than the objective's window. Make it at most {window}")
    return BurnAlert(long=given.long, short=short, burn=given.burn, min_failures=given.min_failures)
