"""What a simulation takes for granted."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from keystate.analysis.simulation.values import Values, values_of
from keystate.messages.times import SECOND
from keystate.rules.model import Policy, Scope, State

STEPS = "steps"
"""The name under which the steps have their own failure rate."""
_USUAL_STEPS = 5


class CannotSimulate(Exception):
    """The text says what to give."""


@dataclass(frozen=True, slots=True, kw_only=True)
class World:
    runs: int = 1000
    seed: int = 0
    failure: float = 0.1
    failure_of: Mapping[str, float] = field(default_factory=dict)
    recovery: float = 0.7
    recovery_of: Mapping[str, float] = field(default_factory=dict)
    """By policy, or by type of action."""
    silent: float = 0.0
    """The share of faults in which the agent says nothing."""
    unnoticed: float = 0.0
    """The share of faults that look healthy."""
    harmless: float = 0.0
    """The share of faults that the run survives even if nothing is done."""
    steps: int | None = None
    pace: int = 10 * SECOND
    claim_after: int = 30 * SECOND
    healthy: Mapping[str, Any] = field(default_factory=dict)
    faulty: Mapping[str, Any] = field(default_factory=dict)

    def recovery_after(self, policy: Policy) -> float:
        return self.recovery_of.get(policy.id, self.recovery_of.get(policy.type, self.recovery))


@dataclass(frozen=True, slots=True, eq=False)
class Task:
    """One piece of a run's work: bringing about a state, or (without one) taking a step."""

    name: str
    agent: str | None
    state: State | None = None
    values: Values | None = None


def tasks_of(scope: Scope, world: World) -> list[Task]:
    """The steps, then the reported states: stage by stage, each after those that it depends on."""
    reported = [each for each in scope.order if isinstance(each, State) and each.derive is None]
    reported.sort(key=lambda state: len(scope.stages[state.stage].earlier) if state.stage else 0)
    tests = [*(policy.when for policy in scope.policies.values()), *(state.derive for state in scope.states.values())]
    reads_steps = any(
        name == "step" or (name, member) in (("run", "steps"), ("run", "errors"))
        for test in tests
        for name, member in (test.reads if test else ())
    )
    count = world.steps if world.steps is not None else _USUAL_STEPS * (reads_steps or not reported)
    agent = next((policy.attempts[0].target for policy in scope.policies.values() if policy.type == "retry"), None)
    steps = [Task(f"step {number}", agent or "agent") for number in range(1, count + 1)]
    return steps + [
        Task(state.id, next(iter(state.producers), None), state, _values(state, world)) for state in reported
    ]


def _values(state: State, world: World) -> Values:
    found = values_of(state)
    healthy = [world.healthy[state.id]] if state.id in world.healthy else found.healthy
    faulty = [[world.faulty[state.id]]] if state.id in world.faulty else found.faulty
    for flag, values in (("healthy", healthy), ("faulty", faulty)):
        if not values and state.combine != "agreement":
            raise CannotSimulate(
                f"no {flag} value of the state {state.id} could be worked out from `{state.healthy.text}`. "
                f"Give one as JSON, with --{flag} {state.id}=VALUE"
            )
    return Values(healthy, faulty)


def states_behind(scope: Scope, policy: Policy) -> set[str] | None:
    """The states whose faults can make the policy wanted. None if any fault can."""
    found: set[str] = set()
    tests, policies = [], [policy]
    for each in policies:
        tests += [each.when] if each.when else []
        policies += [scope.policies[name] for name in each.parents if scope.policies[name] not in policies]
    for test in tests:
        for name, _ in test.reads:
            if name in ("run", "step"):
                return None
            states = scope.stages[name].scored if name in scope.stages else [name] if name in scope.states else []
            for state in set(states) - found:
                found |= {state, *scope.states[state].upstream}
                tests += [derive] if (derive := scope.states[state].derive) else []
    return found
