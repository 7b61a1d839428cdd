"""A state's status: its level, unless it is stale, missing, pending or skipped."""

from functools import lru_cache

from keystate.engine.explain.states import explain_state
from keystate.engine.facts import score_shown
from keystate.engine.run import MAX_AGENTS, UNHEALTHY, Run, StateData, forget_oldest
from keystate.engine.states import computed, levels
from keystate.engine.turn import Turn
from keystate.messages.events import StateEvent
from keystate.messages.records import StateRecord, Status
from keystate.messages.times import format_time
from keystate.rules.model import Expression, State


def reporter(spec: State, event: StateEvent) -> str | None:
    """A report that names no agent is from the state's producer, if it has only one."""
    return spec.producers[0] if event.agent is None and len(spec.producers) == 1 else event.agent


def out_of_order(spec: State, data: StateData, event: StateEvent, time: int) -> str | None:
    if data.reopened_at is not None and time < data.reopened_at:
        return f"{event.state} was observed at {format_time(time)}, before its stage reopened"
    if (agent := reporter(spec, event)) == data.agent:
        latest = data.reported_at
    else:
        latest = data.others.get(agent or "") if data.others else None
    if latest is not None and time < latest:
        return f"{event.state} was observed at {format_time(time)}, before the report of {format_time(latest)}"
    return None


def report(turn: Turn, spec: State, data: StateData, event: StateEvent, time: int) -> bool:
    """Takes a report. Tells whether the run has to be evaluated."""
    if (agent := reporter(spec, event)) != data.agent:
        _change_agent(data, agent)
    data.reported_at = time
    if spec.id in turn.plan.observed:
        computed.observe(turn, spec, data, event.value, event.confidence, time)
        return True
    # Another producer's report can be older than the last. Its value must not borrow that one's freshness.
    was_blocked = data.blocked_until is not None
    older = time < (data.observed_at or 0)
    data.observed_at = time
    fault = levels.schema_fault(spec, event.value) if spec.schema else None
    moved = levels.take(turn, spec, data, levels.judge(turn, spec, data, event.value, event.confidence, fault))
    if moved or older or was_blocked or data.status != data.level or spec.id not in turn.plan.quiet:
        turn.reported = (spec.id,)
        return True
    return False


def refresh(turn: Turn, spec: State) -> None:
    """Brings a state's status and score up to the instant, and records a change of status."""
    run = turn.run
    data = run.states[spec.id]
    previous = data.status
    data.status = status = _status(turn, spec, data)
    if spec.id in turn.plan.moving_scores:
        levels.rescore(turn, spec, data)
    data.score = score_shown(data)
    if data.blocked_until is not None and data.blocked_until <= run.passed_at:
        data.blocked_until = None
    if status != previous:
        if previous in UNHEALTHY and status not in UNHEALTHY:
            # What depends on it has not had the time to show that it works again.
            for below in turn.plan.downstream[spec.id]:
                run.states[below.id].blocked_until = turn.now + (below.ttl or 0)
        if status in ("stale", "missing"):
            turn.worse = True
        turn.records.append(
            StateRecord(
                state=spec.id,
                status=status,
                previous=previous,
                value=data.reading.value if data.reading else None,
                score=data.score,
                reason=explain_state(turn, spec),
            )
        )


def due_age(run: Run, spec: State) -> int | None:
    """When the state falls due; None if it never does, or its stage has not started."""
    if spec.due is None or spec.due_from_run or spec.stage is None:
        return spec.due
    start = run.stages[spec.stage].start_age
    return None if start is None else start + spec.due


def _status(turn: Turn, spec: State, data: StateData) -> Status:
    run = turn.run
    if spec.stage is not None and run.stages[spec.stage].status == "skipped":
        return "skipped"
    if (spec.derive or spec.combine) and (status := _observer_status(turn, spec, data)):
        return status
    if data.level is None and (due := due_age(run, spec)) is not None and due <= run.passed_age:
        if data.reading is not None:
            levels.take_outright(turn, spec, data, data.reading)
        elif not spec.optional:
            return "missing"
    if spec.ttl is not None and data.observed_at is not None:
        stale_at = data.observed_at + spec.ttl
        # While keystate is blind nothing turns stale, but only a fresh report ends a staleness.
        if stale_at <= run.passed_at or (data.status == "stale" and stale_at < turn.now):
            return "stale"
    return data.level or "pending"


def _observer_status(turn: Turn, spec: State, data: StateData) -> Status | None:
    """Lets an observer take its reading. Gives a status if it has no value to show."""
    if spec.derive:
        if any(turn.run.states[source].status == "stale" for source in spec.derive.states):
            return "stale"
        computed.derive(turn, spec, data, spec.derive)
        return "pending" if data.observation is None or data.observation.derived is None else None
    if data.observation and data.observation.short and isinstance(spec.quorum, Expression):
        computed.count_votes(turn, spec, data)
    return "stale" if data.reading and data.observation and data.observation.short else None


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
