"""Why a policy is wanted or exhausted, for the model or the person who has to act on it."""

from keystate.engine.explain.conditions import explain_condition
from keystate.engine.explain.states import explain_state
from keystate.engine.facts import RunFacts
from keystate.engine.turn import Turn
from keystate.engine.values import shortened
from keystate.messages.times import format_duration
from keystate.rules.model import Policy

LONGEST_REASON = 2000


def explain_policy(turn: Turn, policy: Policy) -> str:
    return _joined(_why_wanted(turn, policy))


def explain_exhaustion(turn: Turn, policy: Policy) -> str:
    return _joined(_why_exhausted(turn, policy))


def explain_causes(turn: Turn) -> str:
    states = turn.plan.scope.states
    return shortened("; ".join(explain_state(turn, states[cause]) for cause in turn.run.causes), LONGEST_REASON)


def _why_wanted(turn: Turn, policy: Policy) -> list[str]:
    run, policies = turn.run, turn.plan.scope.policies
    urging = [
        policies[parent] for parent in policy.parents if parent in run.policies and run.policies[parent].exhausted
    ]
    sentences = []
    if policy.when and (not urging or policy.when.evaluate(RunFacts(turn)) is True):
        sentences += explain_condition(turn, policy.when)
    for parent in urging:
        sentences += _why_exhausted(turn, parent)
    return sentences or [f"{policy.id} stays active until the run is resumed."]


def _why_exhausted(turn: Turn, policy: Policy) -> list[str]:
    used = turn.run.policies[policy.id].used
    if policy.type == "takeover":
        what = f"Nobody claimed {policy.id} within {format_duration(policy.wait)}."
    elif used < len(policy.attempts):
        what = f"{policy.id} cannot help, as the latest error is not retryable."
    else:
        what = f"{policy.id} did not help in {used} attempt{'' if used == 1 else 's'}."
    return [*_why_wanted(turn, policy), what]


def _joined(sentences: list[str]) -> str:
    return shortened(" ".join(dict.fromkeys(sentences)), LONGEST_REASON)
