"""Why a state has its status."""

from keystate.engine.facts import RunFacts
from keystate.engine.run import Reading, StateData
from keystate.engine.states.levels import contrary_streak
from keystate.engine.turn import Turn
from keystate.engine.values import shown
from keystate.messages.times import format_duration, format_time
from keystate.rules.model import State


def explain_state(turn: Turn, spec: State) -> str:
    data = turn.run.states[spec.id]
    if data.status == "skipped":
        return f"{spec.id} is skipped with its stage {spec.stage}"
    if data.unscored and data.status == "pending":
        late = ", and is late" if data.unscored.late else ""
        return f"{spec.id} is pending: its observer has yet to score the latest work{late}"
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
    since = "the change of rules" if data.due_floor else since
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
