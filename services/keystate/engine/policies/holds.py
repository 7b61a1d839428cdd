"""What keeps a retry or a downgrade from firing. Each check gives its reason."""

from collections.abc import Callable, Mapping
from typing import Literal

from keystate.engine.facts import RunFacts
from keystate.engine.policies import breakers
from keystate.engine.policies.triggers import is_waiting, sways
from keystate.engine.reads import blocks
from keystate.engine.run import PolicyData
from keystate.engine.turn import Turn
from keystate.messages.times import format_duration
from keystate.rules.model import INSTRUCTIONS, Policy

Hold = Literal["paused", "effect_unsettled", "retry_after", "upstream", "busy", "breaker"]


def why_held(turn: Turn, policy: Policy, data: PolicyData) -> tuple[Hold, str] | None:
    if policy.type not in INSTRUCTIONS:
        return None
    return next(((hold, detail) for hold, check in HOLDS.items() if (detail := check(turn, policy, data))), None)


def _paused(turn: Turn, policy: Policy, data: PolicyData) -> str | None:
    return "the run is paused" if turn.run.paused_at is not None else None


def _effect_unsettled(turn: Turn, policy: Policy, data: PolicyData) -> str | None:
    if policy.type == "retry" and turn.run.unsettled:
        return "an effect is unsettled, and a retry could repeat it"
    return None


def _retry_after(turn: Turn, policy: Policy, data: PolicyData) -> str | None:
    age = max((target.retry_age or 0 for target in turn.run.retry_targets(policy, data)), default=0)
    if age and age > turn.run.passed_age:
        return f"its target's latest error asks for another {format_duration(max(0, age - turn.run.age(turn.now)))}"
    return None


def _upstream(turn: Turn, policy: Policy, data: PolicyData) -> str | None:
    states, facts = policy.when.states if policy.when else (), RunFacts(turn)
    if policy.type != "retry" or not states or not all(facts.state(state, "blocked") for state in states):
        return None
    above = {up: None for state in states for up in turn.plan.scope.states[state].upstream}
    if unhealthy := [up for up in above if blocks(turn.run.states[up])]:
        return f"{', '.join(unhealthy)} must recover first"
    return f"what {', '.join(states)} depends on has only just recovered"


def _busy(turn: Turn, policy: Policy, data: PolicyData) -> str | None:
    for other in turn.plan.by_precedence:
        rival = other is not policy and other.type in INSTRUCTIONS and other.group == policy.group
        if rival and other.tier >= policy.tier and sways(turn, other, policy):
            theirs = turn.run.policies.get(other.id)
            if theirs and theirs.wanted and not theirs.exhausted and is_waiting(turn.run, other, theirs):
                return f"{other.id} is still being given time to work"
    return None


# The first to object is the one reported.
HOLDS: Mapping[Hold, Callable[[Turn, Policy, PolicyData], str | None]] = {
    "paused": _paused,
    "effect_unsettled": _effect_unsettled,
    "breaker": breakers.why_held,
    "retry_after": _retry_after,
    "upstream": _upstream,
    "busy": _busy,
}
