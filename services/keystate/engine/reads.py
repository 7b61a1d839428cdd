"""What each name in an expression reads of a run, as Python source that is compiled into the expression.

The source can use `turn` and `run`. `{id}` stands for the state or the stage, and `{spec}` for its rules.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from keystate.engine.explain.calls import stuck_reason
from keystate.engine.run import UNHEALTHY, Run, StateData
from keystate.engine.storage.ledger import VOID, Ledger
from keystate.messages.records import Risk
from keystate.rules.expressions.names import Vocabulary
from keystate.rules.expressions.translate import Inlining, compile_expression
from keystate.rules.model import MODEL_MEMBERS, RUN_MEMBERS, STEP_MEMBERS, Expression, Scope, State

_FEWEST_FOR_A_TREND = 3
_STATUSES = ("healthy", "degraded", "failed", "stale", "missing")
_IS = {status: {other: other == status for other in _STATUSES} for status in _STATUSES}
_IS["unhealthy"] = {status: status in UNHEALTHY for status in _STATUSES}
_AGE = "(turn.now - run.started_at - run.paused_for if run.paused_at is run.waiting_at is None else run.age(turn.now))"
_SLACK = f"({{budget}} and (left / {{budget}} if (left := {{budget}} + {{start}} - {_AGE}) > 0 else 0.0))"

SOURCES: Mapping[str, Mapping[str, str]] = {
    "state": {
        "status": "run.states[{id}].status",
        "score": "run.states[{id}].score",
        "blocked": "is_blocked(run, {spec})",
        **{
            member: f"of_reading(run.states[{{id}}], {{spec}}, '{member}')"
            for member in ("value", "confidence", "forecast")
        },
        **{member: f"IS['{member}'].get(run.states[{{id}}].status)" for member in _IS},
    },
    "stage": {
        "score": "run.stages[{id}].score",
        "done": "(run.stages[{id}].status == 'done')",
        "slack": f"({_SLACK.format(budget='{spec}.budget', start='(stage.budget_from or stage.start_age)')} "
        "if (stage := run.stages[{id}]).status == 'started' and stage.stopped_age is None else None)",
    },
    "run": {
        **{member: f"run.{member}" for member in RUN_MEMBERS},
        "risk": "risk_of({spec}, run.score)",
        "slack": _SLACK.format(budget="{spec}.deadline", start="run.deadline_from"),
        "tokens": "(run.input_tokens + run.output_tokens)",
        "overdue": "(commitments(run, 'overdue') if run.commitments else 0)",
        "partial": "(commitments(run, 'partial') if run.commitments else 0)",
        "effects": "other_effects(turn.ledger, turn.own_effect)",
        "stuck": "(run.loop is not None and run.loop.stuck)",
        "stuck_calls": "(run.loop.repeats if run.loop and run.loop.stuck else 0)",
        "stuck_reason": "stuck_reason(run)",
        "failure_risk": "(run.prediction and run.prediction.risk)",
        "likely_to_fail": "(run.prediction is not None and run.prediction.likely)",
        "empties_by_tool": "(run.empties_by_tool or {{}})",
    },
    "step": {member: f"(run.step and run.step.get('{member}'))" for member in STEP_MEMBERS},
    "model": {member: f"(run.model and run.model['{member}'])" for member in MODEL_MEMBERS},
}


def kind_of(scope: Scope, name: str) -> str:
    return "state" if name in scope.states else "stage" if name in scope.stages else name


def direct(scope: Scope, expression: Expression, parameters: tuple[str, ...] = ()) -> Callable[..., Any]:
    """The expression as a function of a turn, and then of its parameters."""
    if not expression.reads:
        return expression.evaluate

    def source(name: str, member: str, give: Callable[[Any], str]) -> str:
        if name in ("invariants", "labels"):
            return "run.invariants" if name == "invariants" else "run.labels"
        if kind_of(scope, name) == "breakers":
            return f"({give(member)} in run.open_breakers)"
        spec = scope.states.get(name) or scope.stages.get(name) or scope
        return SOURCES[kind_of(scope, name)][member].format(id=give(name), spec=give(spec))

    vocabulary = Vocabulary(scope.states, scope.stages, scope.states, scope.breakers)
    inlining = Inlining("turn", "run = turn.run", source, NAMES)
    return compile_expression(expression.text, vocabulary, parameters, lambda *_: None, inlining).evaluate


def function_of(sources: Iterable[str], shape: str = "{}") -> Callable[..., Any]:
    """Some of `SOURCES` as a function of a turn, its run, and the rules of the state, stage or scope."""
    body = shape.format(", ".join(source.format(id="spec.id", spec="spec") for source in sources))
    function: Callable[..., Any] = eval(f"lambda turn, run, spec: {body}", dict(NAMES))
    return function


def risk_of(scope: Scope, score: float | None) -> Risk:
    if score is None or score >= scope.elevated:
        return "low"
    return "critical" if score < scope.critical else "elevated"


def is_blocked(run: Run, spec: State) -> bool:
    data = run.states[spec.id]
    if data.blocked_until is not None and data.status in UNHEALTHY:
        return True
    return bool(spec.upstream) and any(blocks(run.states[above]) for above in spec.upstream)


def blocks(data: StateData) -> bool:
    return data.status in UNHEALTHY or (data.unscored is not None and data.unscored.late)


def _of_reading(data: StateData, spec: State, member: str) -> Any:
    if data.reading is None or data.status in ("stale", "skipped"):
        return None
    if data.unscored and data.status == "pending":
        return None
    if spec.derive and data.observation and data.observation.derived is None:
        return None
    if member == "forecast":
        return _forecast(data, spec.forecast)
    return data.reading.value if member == "value" else data.reading.confidence


def _forecast(data: StateData, ahead: int | None) -> float | None:
    """The least-squares line through the recent readings, read off `ahead` of the latest."""
    trend = data.observation.trend if data.observation else []
    if ahead is None or len(trend) < _FEWEST_FOR_A_TREND:
        return None
    latest = trend[-1][0]
    mean_time = sum(time - latest for time, _ in trend) / len(trend)
    mean_value = sum(value for _, value in trend) / len(trend)
    spread = sum((time - latest - mean_time) ** 2 for time, _ in trend)
    if not spread:
        return None
    slope = sum((time - latest - mean_time) * (value - mean_value) for time, value in trend) / spread
    return float(f"{mean_value + slope * (ahead - mean_time):.12g}")


def _commitments(run: Run, status: str) -> int:
    return sum(commitment.status == status for commitment in run.commitments.values())


def _other_effects(ledger: Ledger | None, own: str | None) -> list[dict[str, Any]]:
    return [
        {"name": effect.name, "status": effect.status, "intent": effect.intent}
        for name, effect in (ledger.effects.items() if ledger else ())
        if name != own and effect.status not in VOID
    ]


NAMES = {
    "IS": _IS,
    "commitments": _commitments,
    "is_blocked": is_blocked,
    "of_reading": _of_reading,
    "other_effects": _other_effects,
    "risk_of": risk_of,
    "stuck_reason": stuck_reason,
}
