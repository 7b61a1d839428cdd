"""A state's status: its level, unless it is stale, missing, pending or skipped."""

from functools import lru_cache
from typing import Any

from keystate.engine import timers
from keystate.engine.explain.states import explain_state
from keystate.engine.plan import StateNode
from keystate.engine.run import LEVELS, MAX_AGENTS, UNHEALTHY, StateData, forget_oldest
from keystate.engine.states import computed, levels
from keystate.engine.turn import Turn
from keystate.messages.records import StateRecord, Status
from keystate.messages.times import format_time


def out_of_order(data: StateData, state: str, agent: str | None, time: int) -> str | None:
    if data.reopened_at is not None and time < data.reopened_at:
        return f"{state} was observed at {format_time(time)}, before its stage reopened"
    latest = data.reported_at if agent == data.agent else data.others.get(agent or "") if data.others else None
    if latest is not None and time < latest:
        return f"{state} was observed at {format_time(time)}, before the report of {format_time(latest)}"
    return None


def report(
    turn: Turn, node: StateNode, data: StateData, agent: str | None, value: Any, confidence: float | None, time: int
) -> bool:
    """Takes a report. It marks the state, and says so, only if something could come of it."""
    if agent != data.agent:
        _change_agent(data, agent)
    data.reported_at = time
    if node.computed:
        computed.observe(turn, node, data, value, confidence, time)
    else:
        # Another producer's report can be older than the last. Its value must not borrow that one's freshness.
        unusual = time < (data.observed_at or 0) or data.blocked_until is not None
        data.observed_at = time
        fault = levels.schema_fault(node.spec, value) if node.spec.schema else None
        moved = levels.take(turn, node, data, levels.judge(turn, node, data, value, confidence, fault))
        if not (moved or unusual or data.status != data.level or node.value_readers):
            return False
        turn.reported = (node.spec.id,)
    turn.cache.marked |= node.bit
    return True


def refresh(turn: Turn, node: StateNode) -> None:
    """Brings a state's status and score up to the instant, marks what reads them, and records a change of status."""
    run, spec, marked = turn.run, node.spec, node.value_readers
    data = run.states[spec.id]
    previous = data.status
    status = _status(turn, node, data)
    if data.unscored and status != "skipped" and (data.unscored.late or status != "healthy"):
        status = "pending"  # What is known is about earlier work, and the silence is the observer's.
    data.status = status
    if node.moving_score:
        levels.rescore(turn, node, data)
    score = data.level_score if status in LEVELS else 0.0 if status in UNHEALTHY else None
    if score != data.score:
        data.score = score
        marked |= node.score_readers
    if status != previous or status == "pending" or data.blocked_until is not None:
        marked |= node.status_readers
        if data.blocked_until is not None and data.blocked_until <= run.passed_at and not run.waits:
            data.blocked_until = None
    if (
        data.level is None
        or data.blocked_until
        or data.fresh_until
        or (spec.ttl and (data.observed_at or 0) + spec.ttl < turn.cache.timer_at)
    ):
        turn.wake_by(timers.of_state(run, spec, data))
    if status != previous:
        if previous in UNHEALTHY and status not in UNHEALTHY:
            # What depends on it has not had the time to show that it works again.
            for below in node.below:
                run.states[below.id].blocked_until = turn.now + (below.ttl or 0)
                marked |= turn.plan.states[below.id].bit
        if status in ("stale", "missing"):
            turn.worse = True
        value, reason = data.reading.value if data.reading else None, explain_state(turn, spec)
        turn.records.append(
            StateRecord(state=spec.id, status=status, previous=previous, value=value, score=score, reason=reason)
        )
    turn.cache.marked |= marked


def _status(turn: Turn, node: StateNode, data: StateData) -> Status:
    run, spec = turn.run, node.spec
    if spec.stage is not None and run.stages[spec.stage].status == "skipped":
        return "skipped"
    if (spec.derive or spec.combine) and (status := _computed_status(turn, node, data)):
        return status
    if data.level is None and (due := timers.due_age(run, spec)) is not None and due <= run.passed_age:
        if data.reading is not None:
            levels.take_outright(turn, node, data, data.reading)
        elif not spec.optional:
            return "missing"
    if spec.ttl is not None and data.observed_at is not None:
        stale_at = timers.stale_at(spec, data)
        if stale_at <= run.passed_at and (data.status == "stale" or run.fresh_from + spec.ttl <= run.passed_at):
            return "stale"
        # While keystate is blind or the run waits nothing turns stale, but only a fresh report ends a staleness.
        if data.status == "stale" and stale_at < turn.now:
            return "stale"
    return data.level or "pending"


def _computed_status(turn: Turn, node: StateNode, data: StateData) -> Status | None:
    """Lets a derived state or a vote take its reading. Gives a status if it has no value to show."""
    if derive := node.spec.derive:
        if any(turn.run.states[source].status == "stale" for source in derive.states):
            return "stale"
        computed.derive(turn, node, data, derive)
        return "pending" if data.observation is None or data.observation.derived is None else None
    if data.observation and data.observation.short and node.quorum:
        computed.count_votes(turn, node, data)
    short = data.reading and data.observation and data.observation.short
    return "stale" if short and data.fresh_until <= turn.run.passed_at else None


def _change_agent(data: StateData, agent: str | None) -> None:
    if data.reported_at is not None:
        if data.others is None:
            data.others = {}
        data.others.pop(agent or "", None)
        data.others[data.agent or ""] = data.reported_at
        forget_oldest(data.others, MAX_AGENTS)
    data.agent = _shared(agent)


@lru_cache(maxsize=1024)
def _shared(agent: str | None) -> str | None:
    """One copy of a name serves all the runs that its agent reports to."""
    return agent
