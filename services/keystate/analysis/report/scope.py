"""All the figures of one scope. These structs are the JSON format of `keystate analyze`."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from keystate.analysis.report import warnings
from keystate.analysis.report.checks import Checks, Costs, checks
from keystate.analysis.report.edges import EdgeReport, edges
from keystate.analysis.report.faults import Faults, faults
from keystate.analysis.report.leads import Lead, leads
from keystate.analysis.report.objective import ObjectiveResult, objective
from keystate.analysis.report.people import People, people
from keystate.analysis.report.spend import SpendReport, spend
from keystate.analysis.report.steps import Band, StepRow, bands, by_steps, per_step_success
from keystate.analysis.report.within import Comparison, Grouping, choose_label, compare, grouping, groups_by
from keystate.analysis.statistics import Rate, rate_of
from keystate.analysis.traces import ScopeTraces, Trace
from keystate.holdouts import PolicyEffect, effects
from keystate.messages.times import format_time

_PERIODS = 10
_RUNS_A_PERIOD = 25


class Period(Struct, frozen=True):
    """Runs that follow one another, by the time of their start."""

    since: str
    success: Rate


class ScopeReport(Struct, kw_only=True, frozen=True):
    rules: str
    runs: int
    """Those that ended. All rates of runs are over these."""
    successes: int
    unfinished: int
    since: str | None
    until: str | None
    outcomes: dict[str, int]
    success: Rate
    verified: Rate
    bad: Rate
    leads: list[Lead]
    over_time: list[Period]
    objective: ObjectiveResult | None
    spend: SpendReport
    steps: int
    per_step_success: float | None
    by_steps: list[StepRow]
    bands: list[Band]
    steps_overall: Comparison
    within: Grouping | None
    steps_within: Comparison | None
    faults: Faults
    edges: list[EdgeReport]
    silent: warnings.Silent
    states: list[warnings.StateReport]
    policies: list[warnings.PolicyReport]
    holdouts: list[PolicyEffect]
    people: People
    checks: Checks


def scope_report(history: ScopeTraces, label: str | None, costs: Costs | None, catch: float) -> ScopeReport:
    traces = history.ended
    label = label or choose_label(traces)
    groups = (groups_by(traces, label) or None) if label else None
    per_step = per_step_success(traces)
    rows = by_steps(traces, per_step)
    success = rate_of(trace.succeeded for trace in traces)
    return ScopeReport(
        rules=history.scope.revision,
        runs=success.total,
        successes=success.count,
        unfinished=len(history.traces) - len(traces),
        since=format_time(traces[0].started) if traces else None,
        until=format_time(max(trace.ended or 0 for trace in traces)) if traces else None,
        outcomes=dict(sorted(Counter(str(trace.outcome) for trace in traces).items())),
        success=success,
        verified=rate_of(trace.verified for trace in traces),
        bad=rate_of(trace.bad for trace in traces),
        leads=leads(history, label, groups),
        over_time=_over_time(traces),
        objective=objective(history, traces),
        spend=spend(history),
        steps=sum(trace.steps for trace in traces),
        per_step_success=per_step,
        by_steps=rows,
        bands=bands(rows),
        steps_overall=compare([traces], lambda trace: trace.steps),
        within=grouping(label, groups) if label and groups else None,
        steps_within=compare(groups, lambda trace: trace.steps) if groups else None,
        faults=faults(traces, groups),
        edges=edges(history),
        silent=warnings.silent(traces),
        states=warnings.states(history.scope, traces),
        policies=warnings.policies(history.scope, traces),
        holdouts=effects(history.scope, history.trials.found),
        people=people(history.traces),
        checks=checks(history, traces, costs, catch),
    )


def _over_time(traces: Sequence[Trace]) -> list[Period]:
    """Periods of equally many runs, so that their intervals can be compared."""
    count = min(_PERIODS, len(traces) // _RUNS_A_PERIOD)
    parts = [traces[index * len(traces) // count : (index + 1) * len(traces) // count] for index in range(count)]
    return [Period(format_time(part[0].started), rate_of(trace.succeeded for trace in part)) for part in parts]
