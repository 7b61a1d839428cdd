"""From a value to a reading, and from readings to a level: criteria, bands and hysteresis."""

from typing import Any

from keystate.engine.plan import StateNode
from keystate.engine.run import Level, Reading, StateData
from keystate.engine.turn import Turn
from keystate.engine.values import as_score, shortened
from keystate.rules.model import State

_DEFAULT_SCORES = {"healthy": 1.0, "degraded": 0.5, "failed": 0.0}


def schema_fault(spec: State, value: Any) -> str | None:
    if spec.schema and (objections := spec.schema.objections(value)):
        return shortened(f"breaks its schema: {'; '.join(objections)}", 400)
    return None


def judge(
    turn: Turn, node: StateNode, data: StateData, value: Any, confidence: float | None, fault: str | None
) -> Reading:
    failed = node.failed(turn, value, confidence) if node.failed and not fault else None
    if fault or failed is True:
        return Reading("failed", value, confidence, fault)
    healthy = node.healthy(turn, value, confidence) is True
    if healthy and node.recovered and data.level in ("degraded", "failed"):
        healthy = node.recovered(turn, value, confidence) is True
    return Reading("healthy" if healthy else "degraded" if failed is False else "failed", value, confidence)


def note(data: StateData, reading: Reading) -> None:
    """Adds a reading to the streaks, and leaves the level alone."""
    previous, level, healthy, failed = data.reading, reading.level, data.healthy_streak, data.failed_streak
    data.reading = reading
    if level == "healthy":
        data.healthy_streak = healthy + 1 if healthy > 0 else 1
    else:
        data.healthy_streak = healthy - 1 if healthy < 0 else -1
    if level == "failed":
        data.failed_streak = failed + 1 if failed > 0 else 1
    else:
        data.failed_streak = failed - 1 if failed < 0 else -1
    if level == data.level:
        data.basis = data.last_degraded = None
    elif previous is not None:
        if previous.level == "degraded":
            data.last_degraded = previous
        if data.basis is None and data.level is not None:
            data.basis = previous


def take(turn: Turn, node: StateNode, data: StateData, reading: Reading) -> bool:
    """Takes a reading through hysteresis. Tells whether the level or its score moved."""
    note(data, reading)
    if data.blocked_until is not None:
        # A good reading may be the first of several that it takes to recover. A bad one is the state's own fault.
        turn.cache.marked |= node.status_readers
        on_the_mend = reading.level == "healthy" and data.level in ("degraded", "failed")
        data.blocked_until = turn.now + (node.spec.ttl or 0) if on_the_mend else None
        if _confirmed_level(node.spec, data) == "healthy":
            data.blocked_until = None
    if reading.level == data.level:
        return node.score is not None and rescore(turn, node, data)
    level = _confirmed_level(node.spec, data)
    if level is None or level == data.level:
        return False
    _move(turn, node, data, level, None if level == reading.level else data.last_degraded)
    return True


def take_outright(turn: Turn, node: StateNode, data: StateData, reading: Reading) -> None:
    """Lets one reading set the level, without waiting for a streak."""
    if data.reading is None or reading.level != data.reading.level:
        data.healthy_streak = 1 if reading.level == "healthy" else -1
        data.failed_streak = 1 if reading.level == "failed" else -1
    data.reading = reading
    _move(turn, node, data, reading.level, None)


def judge_again(turn: Turn, node: StateNode) -> None:
    """The criteria, or the mode that they read, have changed under the latest value."""
    spec, data = node.spec, turn.run.states[node.spec.id]
    turn.cache.marked |= node.bit
    if (old := data.reading) is not None:
        # The schema describes single reports, which a mean or an agreement is not.
        joined = spec.combine or spec.window_count or spec.window_time
        fault = old.fault if joined else schema_fault(spec, old.value)
        take_outright(turn, node, data, judge(turn, node, data, old.value, old.confidence, fault))


def rescore(turn: Turn, node: StateNode, data: StateData) -> bool:
    """Scores the latest reading that matched the level. Tells whether that changed anything."""
    basis = data.basis or data.reading
    if data.level is None or basis is None:
        return False
    if basis.fault is not None:
        score = 0.0
    elif node.score is None:
        score = _DEFAULT_SCORES[data.level]
    else:
        score = as_score(node.score(turn, basis.value, basis.confidence)) or 0.0
    moved, data.level_score = score != data.level_score, score
    return moved


def contrary_streak(spec: State, data: StateData) -> tuple[int, int] | None:
    """How many readings in a row speak against the level, and how many it takes to move it."""
    if data.reading is None or data.reading.level == data.level:
        return None
    if data.level in (None, "healthy"):
        return -data.healthy_streak, spec.worsen
    if data.level == "failed":
        return -data.failed_streak, spec.recover
    if data.reading.level == "failed":
        return data.failed_streak, spec.worsen
    return data.healthy_streak, spec.recover


def _confirmed_level(spec: State, data: StateData) -> Level | None:
    """A streak that is worse moves the level to the best of its readings; one that is better, to the worst."""
    if data.healthy_streak >= (1 if data.level is None else spec.recover):
        return "healthy"
    if data.failed_streak >= spec.worsen:
        return "failed"
    if data.level in (None, "healthy") and -data.healthy_streak >= spec.worsen:
        return "degraded"
    if data.level == "failed" and -data.failed_streak >= spec.recover:
        return "degraded"
    return data.level


def _move(turn: Turn, node: StateNode, data: StateData, level: Level, basis: Reading | None) -> None:
    if level == "failed" and data.level != "failed" and data.status != "skipped":
        turn.worse = True
    data.level, data.basis = level, basis
    if basis is None:
        data.last_degraded = None
    rescore(turn, node, data)
