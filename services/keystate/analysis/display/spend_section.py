"""The words of the report about cost and tokens."""

from msgspec.structs import asdict

from keystate.analysis.display.parts import NOTHING, Cell, Remark, Section, Table, listed, plural
from keystate.analysis.report.scope import ScopeReport
from keystate.analysis.traces import Spend
from keystate.messages.spend import cost_text, spend_text

_UNNAMED = "(no name)"


def spend(report: ScopeReport) -> Section | None:
    total, by_outcome, by_model = report.spend.total, report.spend.by_outcome, report.spend.by_model
    if not (total.cost or total.model_calls):
        return None
    runs = plural(report.runs + report.unfinished, "run")
    remarks: list[Remark | str] = [f"In all, over {runs}: {spend_text(asdict(total))}."]
    if total.unpriced:
        models = listed([row.model or _UNNAMED for row in by_model if row.spent.unpriced])
        missing = f"No price is known for {plural(total.unpriced, 'model call')}, so the true cost is higher."
        remarks.append(Remark(missing, "warn", f"The models: {models}."))
    if by_model and (of_steps := round(total.cost - sum(row.spent.cost for row in by_model), 9)) > 0:
        remarks.append(f"Steps account for {cost_text(of_steps)} of the cost.")
    outcomes: list[tuple[Cell, ...]] = [
        (
            *(row.outcome, row.runs, _cost(row.spent), _cost(row.spent, row.runs)),
            *(_tokens(row.spent), row.spent.model_calls),
            f"{row.costliest_run} ({cost_text(row.highest_cost)})" if row.highest_cost else NOTHING,
        )
        for row in by_outcome
    ]
    models_rows: list[tuple[Cell, ...]] = [
        (
            *(row.model or _UNNAMED, row.spent.model_calls, _cost(row.spent)),
            *(_tokens(row.spent), row.spent.model_errors, row.spent.unpriced),
        )
        for row in by_model
    ]
    tables = [Table(("outcome", "runs", "cost", "cost a run", "tokens", "model calls", "costliest run"), outcomes)]
    if by_model:
        tables.append(Table(("model", "calls", "cost", "tokens", "failed", "unpriced"), models_rows))
    return Section("Spend", remarks, tables)


def _cost(spent: Spend, runs: int = 1) -> str:
    if spent.unpriced and not spent.cost:
        return "unknown"
    return ("≥ " if spent.unpriced else "") + cost_text(spent.cost / runs)


def _tokens(spent: Spend) -> Cell:
    return spent.tokens or NOTHING
