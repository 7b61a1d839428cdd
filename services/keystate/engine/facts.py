"""What expressions see of a run, and the scores that are computed from it."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any

from msgspec import Struct

from keystate.engine.explain.calls import stuck_reason
from keystate.engine.run import LEVELS, UNHEALTHY, StateData
from keystate.engine.storage.ledger import VOID
from keystate.engine.turn import Turn
from keystate.messages.records import Risk, Status
from keystate.rules.model import Scope, Stage

COUNTERS = (
    "steps",
    "cost",
    "errors",
    "repeats",
    "empties",
    "overdue",
    "partial",
    "denials",
    "unsettled",
    "model_calls",
    "model_errors",
    "input_tokens",
    "output_tokens",
    "tokens",
    "unpriced",
)
_FEWEST_FOR_A_TREND = 3


class RunFacts(Struct, gc=False):
    turn: Turn
    own_effect: str | None = None
    """The effect that is being checked, which `run.effects` leaves out."""

    def status(self, state: str) -> Status:
        return self.turn.run.states[state].status

    def state_score(self, state: str) -> float | None:
        return self.turn.run.states[state].score

    def stage_score(self, stage: str) -> float | None:
        return self.turn.run.stages[stage].score

    def run_score(self) -> float | None:
        return self.turn.run.score

    def state(self, state: str, member: str) -> Any:
        if member == "score":
            return self.state_score(state)
        if member == "blocked":
            if self.turn.run.states[state].blocked_until is not None and self.status(state) in UNHEALTHY:
                return True
            return any(self.status(above) in UNHEALTHY for above in self.turn.plan.scope.states[state].upstream)
        status = self.status(state)
        if member == "status":
            return status
        if member in ("value", "confidence", "forecast"):
            return None if status in ("stale", "skipped") else self._of_reading(state, member)
        if status in ("pending", "skipped"):
            return None
        return status in UNHEALTHY if member == "unhealthy" else status == member

    def stage(self, stage: str, member: str) -> Any:
        if member == "score":
            return self.stage_score(stage)
        turn = self.turn
        data = turn.run.stages[stage]
        if member == "done":
            return data.status == "done"
        if data.status != "started" or data.start_age is None:
            return None
        return turn.run.slack(turn.now, turn.plan.scope.stages[stage].budget, data.start_age)

    def run(self, member: str) -> Any:
        turn = self.turn
        match member:
            case "score":
                return self.run_score()
            case "risk":
                return risk_of(turn.plan.scope, self.run_score())
            case "slack":
                return turn.run.slack(turn.now, turn.plan.scope.deadline)
            case "overdue" | "partial":
                return sum(commitment.status == member for commitment in turn.run.commitments.values())
            case "tokens":
                return turn.run.input_tokens + turn.run.output_tokens
            case "stuck":
                return turn.run.loop is not None and turn.run.loop.stuck
            case "stuck_calls":
                return turn.run.loop.repeats if turn.run.loop and turn.run.loop.stuck else 0
            case "stuck_reason":
                return stuck_reason(turn.run)
            case "empties_by_tool":
                return turn.run.empties_by_tool or {}
            case "effects":
                return [
                    {"name": effect.name, "status": effect.status, "intent": effect.intent}
                    for name, effect in (turn.ledger.effects.items() if turn.ledger else ())
                    if name != self.own_effect and effect.status not in VOID
                ]
        return getattr(turn.run, member)

    def step(self, member: str) -> Any:
        step = self.turn.run.step
        return None if step is None else step.get(member)

    def model(self, member: str) -> Any:
        model = self.turn.run.model
        return None if model is None else model[member]

    def read(self, name: str, member: str) -> Any:
        """One of an expression's `reads`."""
        scope = self.turn.plan.scope
        if name in ("invariants", "labels"):
            whole = self.invariants() if name == "invariants" else self.labels()
            return whole.get(member) if member else whole
        if name in scope.states or name in scope.stages:
            return self.state(name, member) if name in scope.states else self.stage(name, member)
        return {"run": self.run, "step": self.step, "model": self.model}[name](member)

    def invariants(self) -> Mapping[str, Any]:
        return self.turn.run.invariants

    def labels(self) -> Mapping[str, Any]:
        return self.turn.run.labels

    def counters(self) -> dict[str, Any]:
        return {name: self.run(name) for name in COUNTERS}

    def _of_reading(self, state: str, member: str) -> Any:
        spec, data = self.turn.plan.scope.states[state], self.turn.run.states[state]
        if data.reading is None or (spec.derive and data.observation and data.observation.derived is None):
            return None
        if member == "forecast":
            return _forecast(data, spec.forecast)
        return data.reading.value if member == "value" else data.reading.confidence


class FactsIfFresh(RunFacts):
    """The run as it would be if its stale states were still fresh."""

    def status(self, state: str) -> Status:
        data = self.turn.run.states[state]
        return (data.level or "pending") if data.status == "stale" else data.status

    def state_score(self, state: str) -> float | None:
        data = self.turn.run.states[state]
        return data.level_score if data.status == "stale" else data.score

    def stage_score(self, stage: str) -> float | None:
        return score_stage(self, self.turn.plan.scope.stages[stage])

    def run_score(self) -> float | None:
        return score_run(self)


def score_stage(facts: RunFacts, stage: Stage) -> float | None:
    status = facts.turn.run.stages[stage.id].status
    if status == "skipped":
        return None
    if stage.score and status != "waiting":
        return as_score(stage.score.evaluate(facts))
    return _lowest(map(facts.state_score, stage.scored))


def score_run(facts: RunFacts) -> float | None:
    plan = facts.turn.plan
    if plan.scope.score:
        return as_score(plan.scope.score.evaluate(facts))
    return _lowest(chain(map(facts.stage_score, plan.scope.stages), map(facts.state_score, plan.unstaged)))


def score_shown(data: StateData) -> float | None:
    if data.status in LEVELS:
        return data.level_score
    return 0.0 if data.status in UNHEALTHY else None


def risk_of(scope: Scope, score: float | None) -> Risk:
    if score is None or score >= scope.elevated:
        return "low"
    return "critical" if score < scope.critical else "elevated"


def is_number(value: Any) -> bool:
    return type(value) is float or type(value) is int


def as_score(value: Any) -> float | None:
    if type(value) is not float and type(value) is not int:
        return None
    # 1 - 0.7 is a hair over 0.3 and 1 - 0.9 a hair under 0.1: neither should decide a risk bound.
    return 0.0 if value <= 0 else 1.0 if value >= 1 else rounded(value, 12)


@lru_cache(maxsize=4096)
def rounded(score: float, places: int) -> float:
    """`round` goes by way of decimal digits, which is slow, and scores repeat."""
    return round(score, places)


def _lowest(scores: Iterable[float | None]) -> float | None:
    lowest = None
    for score in scores:
        if score is not None and (lowest is None or score < lowest):
            lowest = score
    return lowest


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
