"""What the runs of a scope spent: in all, by how they ended, and by model."""

from collections import defaultdict

from msgspec import Struct

from keystate.analysis.traces import ScopeTraces, Spend, Trace


class OutcomeSpend(Struct, frozen=True):
    outcome: str
    """`unfinished` stands for the runs whose end is not in the history."""
    runs: int
    spent: Spend
    highest_cost: float
    costliest_run: str


class ModelSpend(Struct, frozen=True):
    model: str | None
    spent: Spend


class SpendReport(Struct, frozen=True):
    total: Spend
    """Of all runs, ended or not. Its cost includes that of steps."""
    by_outcome: list[OutcomeSpend]
    by_model: list[ModelSpend]


def spend(history: ScopeTraces) -> SpendReport:
    groups: defaultdict[str, list[Trace]] = defaultdict(list)
    for trace in history.traces:
        groups[trace.outcome or "unfinished"].append(trace)
    by_outcome = [_of_outcome(outcome, groups[outcome]) for outcome in sorted(groups)]
    by_model = [ModelSpend(model, spent) for model, spent in history.models.items()]
    by_model.sort(key=lambda row: (-row.spent.cost, -row.spent.model_calls, row.model or ""))
    return SpendReport(sum((row.spent for row in by_outcome), Spend()), by_outcome, by_model)


def _of_outcome(outcome: str, traces: list[Trace]) -> OutcomeSpend:
    costliest = max(traces, key=lambda trace: trace.spent.cost)
    spent = sum((trace.spent for trace in traces), Spend())
    return OutcomeSpend(outcome, len(traces), spent, costliest.spent.cost, costliest.run)
