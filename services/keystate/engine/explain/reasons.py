"""Sentences that a person woken at night can act on."""

from keystate.engine.facts import RunFacts
from keystate.engine.run import UNHEALTHY, Reading, StateData
from keystate.engine.states.levels import contrary_streak
from keystate.engine.turn import Turn, shortened
from keystate.engine.values import shown
from keystate.messages.times import format_duration, format_time
from keystate.rules.model import Expression, Facts, Policy, State

LONGEST_REASON = 2000


def explain_state(turn: Turn, spec: State) -> str:
    data = turn.run.states[spec.id]
    if data.status == "skipped":
        return f"{spec.id} is skipped with its stage {spec.stage}"
    if data.status == "missing":
        return _missing(spec, data)
    if data.status == "stale":
        return _stale(turn, spec, data)
    if data.reading is None or (spec.derive and data.observation and data.observation.derived is None):
        return _pending(spec, data)
    basis = data.basis or data.reading
    sentence = _judged(turn, spec, data, basis)
    if streak := contrary_streak(spec, data):
        count, needed = streak
        latest = "" if basis is data.reading else f"; now {shown(data.reading.value)}"
        return f"{sentence}{latest} ({count} of the {needed} readings in a row that change its level)"
    in_a_row = data.failed_streak if data.level == "failed" else abs(data.healthy_streak)
    return f"{sentence} ({in_a_row} readings in a row)" if in_a_row > 1 else sentence


def explain_policy(turn: Turn, policy: Policy) -> str:
    """Why a policy is wanted."""
    reasons = []
    urging = [
        parent
        for parent in map(turn.plan.scope.policies.__getitem__, policy.parents)
        if parent.id in turn.run.policies and turn.run.policies[parent.id].exhausted
    ]
    if policy.when and (not urging or policy.when.evaluate(RunFacts(turn)) is True):
        reasons.append(_explain_condition(turn, policy.when))
    reasons += [explain_exhaustion(turn, parent) for parent in urging]
    return shortened("; ".join(reasons) or f"{policy.id} stays wanted until the run is resumed", LONGEST_REASON)


def explain_exhaustion(turn: Turn, policy: Policy) -> str:
    used = turn.run.policies[policy.id].used
    if policy.type == "takeover":
        what = f"nobody claimed {policy.id} within {format_duration(policy.wait)}"
    elif used < len(policy.attempts):
        what = f"{policy.id} cannot help, as the latest error is not retryable"
    else:
        what = f"{policy.id} did not help in {used} attempt{'' if used == 1 else 's'}"
    return f"{what}: {explain_policy(turn, policy)}"


def explain_causes(turn: Turn) -> str:
    states = turn.plan.scope.states
    return shortened("; ".join(explain_state(turn, states[cause]) for cause in turn.run.causes), LONGEST_REASON)


def values_read(turn: Turn, facts: Facts, expression: Expression) -> str:
    """What an expression reads, as it stands: `run.score is 0.25, outline.failed is false`."""
    scope, said = turn.plan.scope, []
    for name, member in expression.reads:
        if name in ("invariants", "labels"):
            whole = facts.invariants() if name == "invariants" else facts.labels()
            value = whole.get(member) if member else whole
        elif name in scope.states:
            value = facts.state(name, member)
        elif name in scope.stages:
            value = facts.stage(name, member)
        else:
            value = facts.run(member) if name == "run" else facts.step(member)
        if member in ("slack", "score") and isinstance(value, float):
            value = round(value, 3)
        said.append(f"{name}.{member} is {shown(value)}" if member else f"{name} is {shown(value)}")
    return ", ".join(said)


def _explain_condition(turn: Turn, when: Expression) -> str:
    run, states = turn.run, turn.plan.scope.states
    troubled = [state for state in when.states if run.states[state].status in UNHEALTHY]
    parts = [explain_state(turn, states[state]) for state in troubled]
    if not troubled or any(name not in states or member in ("value", "forecast") for name, member in when.reads):
        values = values_read(turn, RunFacts(turn), when)
        parts.append(f"{when.text} holds ({values})" if values else f"{when.text} holds")
    if any(name == "step" for name, _ in when.reads) and run.step and (error := run.step["error"]):
        message = f": {error['message']}" if error["message"] else ""
        parts.insert(0, f"step {run.step['name']} ended in a {error['kind']}{message}")
    if any(member in ("score", "risk") for _, member in when.reads):
        parts += [explain_state(turn, states[cause]) for cause in run.causes if cause not in troubled]
    return "; ".join(parts)


def _judged(turn: Turn, spec: State, data: StateData, reading: Reading) -> str:
    opening = f"{spec.id} is {shown(reading.value)}"
    if reading.fault is not None:
        return f"{opening}, which {reading.fault}"
    if "confidence" in spec.healthy.text:
        sure = "no confidence given" if reading.confidence is None else f"confidence {shown(reading.confidence)}"
        opening = f"{opening} with {sure}"
    if reading.level == "healthy":
        return f"{opening}, meets {spec.healthy.text}"
    given = (RunFacts(turn), reading.value, reading.confidence)
    if reading.level == "failed" and spec.failed and spec.failed.evaluate(*given) is True:
        return f"{opening}, fails at {spec.failed.text} and needs {spec.healthy.text}"
    healthy = spec.healthy.evaluate(*given)
    if healthy is True and spec.recovered:
        return f"{opening}, needs {spec.recovered.text} to recover"
    return (
        f"{opening}, needs {spec.healthy.text}{'' if type(healthy) is bool else ', which cannot be computed from it'}"
    )


def _missing(spec: State, data: StateData) -> str:
    since = "the run's start" if spec.due_from_run or spec.stage is None else f"the start of stage {spec.stage}"
    source = f" from {' or '.join(spec.producers)}" if spec.producers and not spec.combine else ""
    lacking = "no quorum of reports" if data.reported_at is not None else "no report"
    return f"{spec.id} is missing: {lacking}{source} within {format_duration(spec.due or 0)} of {since}"


def _stale(turn: Turn, spec: State, data: StateData) -> str:
    sources = spec.derive.states if spec.derive else ()
    if stale := [source for source in sources if turn.run.states[source].status == "stale"]:
        return f"{spec.id} is stale, as it is derived from stale {', '.join(stale)}"
    if data.observation and data.observation.short:
        return f"{spec.id} is stale: too few agents have a fresh value for a quorum"
    source = f" by {data.agent}" if data.agent else ""
    last = f"last observed{source} at {format_time(data.observed_at or 0)}"
    return f"{spec.id} is stale: {last}, and its ttl is {format_duration(spec.ttl or 0)}"


def _pending(spec: State, data: StateData) -> str:
    if spec.derive:
        return f"{spec.id} is pending: {spec.derive.text} cannot be computed yet"
    if data.reported_at is not None:
        return f"{spec.id} is pending: it has no quorum yet"
    if data.reopened_at is not None:
        return f"{spec.id} is pending again, as its stage was reopened"
    return f"{spec.id} has not been reported yet"
