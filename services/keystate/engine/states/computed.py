"""Values that are computed from reports or other states: windows, votes, derived values and trends."""

import math
from collections import Counter
from typing import Any

from keystate.engine.plan import StateNode
from keystate.engine.run import MAX_AGENTS, Observation, StateData, forget_oldest
from keystate.engine.states import levels
from keystate.engine.storage.ledger import short_hash
from keystate.engine.turn import Turn
from keystate.engine.values import is_number, same, signature
from keystate.rules.model import Expression, State

TREND_READINGS = 10
_WINDOW_PARTS = 1000
_LARGEST = 1e150
"""Past this, sums and products of values would overflow."""
_NOT_A_NUMBER = "is not a number that can be averaged"


def observe(turn: Turn, node: StateNode, data: StateData, value: Any, confidence: float | None, time: int) -> None:
    """Takes a report through the state's voters and window, if it has them, and on to a reading."""
    spec, observation = node.spec, _observation(data)
    fault = levels.schema_fault(spec, value)
    if spec.combine:
        if fault is None and spec.combine != "agreement" and not _can_average(value):
            fault = _NOT_A_NUMBER
        # The agent's earlier vote is void even if this one is unusable.
        observation.votes.pop(data.agent or "", None)
        if fault is None:
            ballot = short_hash(signature(value)).hex() if spec.combine == "agreement" else value
            observation.votes[data.agent or ""] = (time, ballot)
            forget_oldest(observation.votes, MAX_AGENTS)
            count_votes(turn, node, data, confidence)
            return
    _read(turn, node, data, value, confidence, fault, time)
    if spec.combine:
        # Hysteresis may keep the old level, which an unusable vote must not make fresh again.
        observation.short = data.level != "failed" and not quorum_of(turn, node, data)


def quorum_of(turn: Turn, node: StateNode, data: StateData) -> list[tuple[int, Any]]:
    """The fresh votes, or none if they are too few."""
    spec = node.spec
    votes = _observation(data).votes.values()
    ttl = None if data.fresh_until > turn.passing else spec.ttl
    fresh = [vote for vote in votes if ttl is None or max(vote[0], turn.run.fresh_from) + ttl > turn.passing]
    quorum: Any = node.quorum(turn) if node.quorum else spec.quorum
    return fresh if is_number(quorum) and len(fresh) >= quorum else []


def count_votes(turn: Turn, node: StateNode, data: StateData, confidence: float | None = None) -> None:
    spec, fresh = node.spec, quorum_of(turn, node, data)
    _observation(data).short = not fresh
    if not fresh:
        return
    ballots = [ballot for _, ballot in fresh]
    if spec.combine == "agreement":
        value = max(Counter(ballots).values()) / len(ballots)
    elif spec.combine == "mean":
        value = _mean(math.fsum(ballots), len(ballots))
    else:
        value = min(ballots) if spec.combine == "min" else max(ballots)
    _read(turn, node, data, value, confidence, None, max(time for time, _ in fresh))


def derive(turn: Turn, node: StateNode, data: StateData, expression: Expression) -> None:
    """Takes a reading if the value has changed, or a state that it reads has been reported."""
    spec, observation = node.spec, _observation(data)
    value = node.derive(turn) if node.derive else None
    changed = not same(value, observation.derived)
    observation.derived = value
    if value is not None and (changed or any(state in turn.reported for state in expression.states)):
        _read(turn, node, data, value, None, levels.schema_fault(spec, value), turn.now)


def _read(
    turn: Turn, node: StateNode, data: StateData, value: Any, confidence: float | None, fault: str | None, time: int
) -> None:
    spec, observation = node.spec, _observation(data)
    data.observed_at = time
    if fault is None and (spec.window_count or spec.window_time):
        if _can_average(value):
            # Producers' clocks differ, and a window is kept in order.
            time = max(time, observation.window[-1][0]) if observation.window else time
            value = _slide(spec, observation.window, time, value)
        else:
            fault = _NOT_A_NUMBER
    if fault is None and spec.forecast is not None and _can_average(value):
        observation.trend.append((time, float(value)))
        del observation.trend[:-TREND_READINGS]
    levels.take(turn, node, data, levels.judge(turn, node, data, value, confidence, fault))
    turn.reported += (spec.id,)


def _slide(spec: State, window: list[tuple[int, float, int]], time: int, value: float) -> float:
    span = spec.window_time
    if span and len(window) >= _WINDOW_PARTS and time - window[-1][0] <= span // _WINDOW_PARTS:
        # A flood of reports shares parts, so that it blurs the window's edge and does not grow the run.
        began, total, count = window[-1]
        window[-1] = (began, total + value, count + 1)
    else:
        window.append((time, float(value), 1))
    if span:
        del window[: next(n for n, part in enumerate(window) if part[0] > time - span)]
    elif spec.window_count:
        del window[: -spec.window_count]
    return _mean(math.fsum(part[1] for part in window), sum(part[2] for part in window))


def _mean(total: float, count: int) -> float:
    # In binary, the mean of three reports of 0.7 is just under 0.7, and would fail `value >= 0.7`.
    return float(f"{total / count:.15g}")


def _can_average(value: Any) -> bool:
    return is_number(value) and -_LARGEST < value < _LARGEST


def _observation(data: StateData) -> Observation:
    if data.observation is None:
        data.observation = Observation()
    return data.observation
