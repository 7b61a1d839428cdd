"""A new or shortened time limit counts from the edit, but ends no later than the old one would have."""

from keystate.engine import timers
from keystate.engine.run import NEVER, Run, StateData
from keystate.engine.turn import Turn
from keystate.rules.model import Scope, State


def start_of(start: int, edit: int, old: int | None, new: int | None) -> int:
    """The age from which a limit counts, so that the edit takes no slack away."""
    if new is None:
        return start
    return edit if old is None else min(edit, start + max(0, old - new))


def fit_idle_timeout(turn: Turn, old: Scope) -> None:
    if turn.plan.scope.idle_timeout != old.idle_timeout:
        turn.run.idle_until = min(timers.idle_at(old, turn.run), turn.now + turn.plan.scope.idle_timeout)


def fit_ttl(turn: Turn, before: State, spec: State, data: StateData) -> None:
    if spec.ttl is None or spec.ttl == before.ttl:
        return
    if data.observation and before.ttl is not None and data.fresh_until <= turn.passing:
        votes = data.observation.votes.items()
        oldest = turn.passing - before.ttl
        data.observation.votes = {agent: vote for agent, vote in votes if max(vote[0], turn.run.fresh_from) > oldest}
    if data.status != "stale":
        data.fresh_until = min(timers.goes_stale_at(turn.run, before, data), turn.now + spec.ttl)


def fit_due(turn: Turn, before: State | None, was_due: int | None, spec: State, data: StateData) -> None:
    """`was_due` is the age at which the state fell due under the old rules."""
    run = turn.run
    if data.level is not None or (before and _terms(before) == _terms(spec)):
        return
    newly_required = not spec.optional and (before is None or before.optional)
    data.added |= newly_required
    if newly_required:
        was_due = None
    if was_due is None and data.reading is None and spec.stage and is_past(run, turn.plan.scope, spec.stage):
        data.due_floor = NEVER  # Its agent will not go back for it.
    elif spec.due is not None and data.due_floor != NEVER:
        data.due_floor = 0
        allowed = before.due if before and was_due is not None else None
        floor = start_of((was_due or 0) - (allowed or 0), run.age(turn.now), allowed, spec.due) + spec.due
        if (due := timers.due_age(run, spec)) is not None and due < floor:
            data.due_floor = floor


def is_past(run: Run, scope: Scope, stage: str) -> bool:
    begun = any(run.stages[later].status in ("started", "done") for later in scope.stages[stage].later)
    return begun or run.stages[stage].status == "done"


def _terms(state: State) -> tuple[object, ...]:
    return state.due, state.due_from_run, state.stage, state.optional
