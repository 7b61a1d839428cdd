"""How stages start, finish, are skipped and reopen."""

from typing import Literal

from keystate.engine.run import NEVER, UNKNOWN, StageData, StateData
from keystate.engine.turn import Turn
from keystate.messages.events import StageEvent
from keystate.messages.records import StageRecord
from keystate.rules.model import Stage


def advance(turn: Turn) -> bool:
    """Starts and finishes the stages whose time has come. Tells whether there were any."""
    moved = False
    for stage in turn.plan.scope.stages.values():
        status = turn.run.stages[stage.id].status
        if status == "waiting" and _may_start(turn, stage):
            _become(turn, stage.id, "started")
            moved = True
        elif status == "started" and _is_complete(turn, stage):
            _become(turn, stage.id, "done")
            moved = True
    return moved


def declare(turn: Turn, event: StageEvent) -> None:
    stage = turn.plan.scope.stages[event.stage]
    if event.status == "skipped":
        skip(turn, stage.id)
        return
    for earlier in stage.earlier:
        if turn.run.stages[earlier].status != "skipped":
            _finish(turn, earlier)
    status = turn.run.stages[stage.id].status
    if event.status == "done":
        _finish(turn, stage.id)
    elif status == "done":
        _reopen(turn, stage, turn.time_of(event.time))
    elif status != "started":
        _become(turn, stage.id, "started")


def skip(turn: Turn, stage: str, *, downgraded: bool = False) -> None:
    if turn.run.stages[stage].status != "skipped":
        _become(turn, stage, "skipped")
    turn.run.stages[stage].downgraded |= downgraded


def _finish(turn: Turn, stage: str) -> None:
    # One that never started starts now, so that its states still fall due.
    if turn.run.stages[stage].status in ("waiting", "skipped"):
        _become(turn, stage, "started")
    if turn.run.stages[stage].status == "started":
        _become(turn, stage, "done")


def _reopen(turn: Turn, stage: Stage, time: int) -> None:
    """`time` is the sender's own, or the reports that it sent in the same batch would count as too old."""
    run = turn.run
    for name in (stage.id, *stage.later):
        if not run.stages[name].downgraded:
            run.stages[name] = StageData()
            for state in turn.plan.scope.stages[name].states:
                # The old status stays for the evaluator to record the change from.
                run.states[state] = StateData(status=run.states[state].status, reopened_at=time)
    turn.cache.marked = turn.plan.everything
    _become(turn, stage.id, "started", reopened=True)


def _become(turn: Turn, stage: str, status: Literal["started", "done", "skipped"], *, reopened: bool = False) -> None:
    data = turn.run.stages[stage]
    data.status = status
    turn.cache.marked |= turn.plan.stage_readers[stage]
    if status != "done":
        turn.cache.marked |= turn.plan.stage_parts[stage]
    turn.cache.slack_at = UNKNOWN
    if status == "started":
        data.start_age, data.budget_from, data.downgraded = turn.run.age(turn.now), 0, False
    turn.records.append(StageRecord(stage=stage, status=status, reopened=reopened))


def _may_start(turn: Turn, stage: Stage) -> bool:
    stages = turn.run.stages
    for before in stage.after:
        if stages[before].status == "skipped":
            if any(stages[name].status not in ("done", "skipped") for name in turn.plan.scope.stages[before].earlier):
                return False
        elif stages[before].status != "done":
            return False
    return True


def _is_complete(turn: Turn, stage: Stage) -> bool:
    any_healthy = False
    for state in stage.states:
        data = turn.run.states[state]
        if data.status == "healthy":
            any_healthy = True
        elif data.status != "pending" or not (turn.plan.scope.states[state].optional or data.due_floor == NEVER):
            return False
    return any_healthy
