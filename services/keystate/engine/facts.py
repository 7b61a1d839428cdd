"""A run as any expression sees it. Gates and reasons look names up here; the graph's own reads are compiled."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from keystate.engine.reads import SOURCES, function_of, kind_of
from keystate.engine.turn import Turn

COUNTERS = (
    *("steps", "cost", "errors", "repeats", "empties", "overdue", "partial", "denials", "unsettled"),
    *("model_calls", "model_errors", "input_tokens", "output_tokens", "tokens", "unpriced"),
)
_READ = {kind: {member: function_of([code]) for member, code in members.items()} for kind, members in SOURCES.items()}
_read_counters = function_of((SOURCES["run"][name] for name in COUNTERS), "[{}]")


class RunFacts(Struct, gc=False):
    turn: Turn

    def state(self, state: str, member: str) -> Any:
        return _READ["state"][member](self.turn, self.turn.run, self.turn.plan.scope.states[state])

    def stage(self, stage: str, member: str) -> Any:
        return _READ["stage"][member](self.turn, self.turn.run, self.turn.plan.scope.stages[stage])

    def run(self, member: str) -> Any:
        return _READ["run"][member](self.turn, self.turn.run, self.turn.plan.scope)

    def step(self, member: str) -> Any:
        return _READ["step"][member](self.turn, self.turn.run, None)

    def model(self, member: str) -> Any:
        return _READ["model"][member](self.turn, self.turn.run, None)

    def breaker(self, breaker: str) -> Any:
        return breaker in self.turn.run.open_breakers

    def invariants(self) -> Mapping[str, Any]:
        return self.turn.run.invariants

    def labels(self) -> Mapping[str, Any]:
        return self.turn.run.labels

    def read(self, name: str, member: str) -> Any:
        """One of an expression's `reads`."""
        if name in ("invariants", "labels"):
            whole = self.invariants() if name == "invariants" else self.labels()
            return whole.get(member) if member else whole
        kind = kind_of(self.turn.plan.scope, name)
        if kind == "breakers":
            return self.breaker(member)
        return getattr(self, kind)(name, member) if kind in ("state", "stage") else getattr(self, kind)(member)

    def counters(self) -> dict[str, Any]:
        return dict(zip(COUNTERS, _read_counters(self.turn, self.turn.run, None), strict=True))
