"""Knows which work an observer has yet to score, so that its delay is blamed on it and not on the agent."""

from collections.abc import Collection, Mapping

from keystate.engine.policies import actions
from keystate.engine.run import UNKNOWN, StateData, Unscored
from keystate.engine.turn import Turn
from keystate.messages.events import Event, HandoffEvent, ModelEvent, StepEvent
from keystate.messages.records import GateRecord
from keystate.messages.times import format_duration
from keystate.rules.model import Observes, Scope, State, Work, in_sample

_ALERT = "observer_late"


def note_work(turn: Turn, event: Event) -> None:
    run = turn.run
    for spec, observes in turn.plan.observed if run.phase == "live" else ():
        if _is_new_work(turn, observes.work, event) and in_sample(spec.id, turn.name, observes.sample):
            data = run.states[spec.id]
            data.unscored = data.unscored or Unscored(run.age(turn.now), turn.now)
            data.unscored.latest_at = turn.now
            _mark(turn)


def note_score(turn: Turn, data: StateData, time: int) -> bool:
    """A report carries the time of the work that it scores. Tells whether it is about the latest."""
    if data.unscored is None or time < data.unscored.latest_at:
        return False
    data.unscored = None
    _mark(turn)
    return True


def review(turn: Turn) -> None:
    run = turn.run
    for spec, _ in turn.plan.observed:
        if run.open_alerts or run.states[spec.id].unscored:
            _review_lateness(turn)
            return


def _review_lateness(turn: Turn) -> None:
    """Alerts the owners of late observers, and stops the budgets of the stages that wait for them."""
    run, late = turn.run, []
    stopped: dict[str | None, int] = {}
    for spec, observes in turn.plan.observed:
        unscored = run.states[spec.id].unscored
        if unscored is None or (spec.stage and run.stages[spec.stage].status == "skipped"):
            continue
        if not unscored.late and unscored.since_age + observes.within <= run.passed_age:
            unscored.late = True
            _mark(turn)
            _alert(turn, spec, observes)
        if unscored.late:
            late.append(spec.id)
            if not spec.optional:
                stopped[spec.stage] = min(unscored.since_age, stopped.get(spec.stage, unscored.since_age))
    clear_alerts(turn, "recovered", but=late)
    _stop_budgets(turn, stopped)


def fit(turn: Turn, old: Scope, former_names: Mapping[str, str]) -> None:
    """After an edit, nothing is awaited of an observer whose name, work or sample has changed."""
    kept = []
    for spec in turn.plan.scope.states.values():
        before, now = old.states[spec.id].observes if former_names.get(spec.id) == spec.id else None, spec.observes
        if before and now and (before.work, before.sample) == (now.work, now.sample):
            kept.append(spec.id)
        else:
            turn.run.states[spec.id].unscored = None
    clear_alerts(turn, "rules_changed", but=kept)
    _review_lateness(turn)


def clear_alerts(turn: Turn, reason: str, but: Collection[str] = ()) -> None:
    for command, _, state in [key.partition("/") for key in turn.run.open_alerts]:
        if command == _ALERT and state not in but:
            actions.clear(turn, _ALERT, state, reason)


def _is_new_work(turn: Turn, work: Work, event: Event) -> bool:
    if isinstance(event, StepEvent):
        return work.includes("step", event.name, failed=event.error is not None, output=event.output)
    if isinstance(event, ModelEvent):
        return work.includes("model", event.model, failed=event.error is not None, output=event.output)
    if not isinstance(event, HandoffEvent) or turn.run.paused_at is not None:
        return False
    answer = next(record for record in reversed(turn.records) if isinstance(record, GateRecord))
    return not answer.replayed and work.includes("handoff", event.edge, failed=False, output=event.payload)


def _alert(turn: Turn, spec: State, observes: Observes) -> None:
    reason = (
        f"the observer of {spec.id} has not scored the run's latest work within {format_duration(observes.within)}. "
        "The state stays pending until it does, and no agent is blamed. Check `keystate observe` and its log"
    )
    alert = actions.built_in(turn, "alert", _ALERT, reason, {"name": spec.id})
    alert.owner, alert.causes, alert.refusal = observes.owner or alert.owner, (), None
    actions.keep_open(turn, alert, spec.id)


def _stop_budgets(turn: Turn, stopped: Mapping[str | None, int]) -> None:
    """A stage that goes on again gets back the time that it waited."""
    for name, stage in turn.run.stages.items():
        start = stage.budget_from or stage.start_age or 0
        if name in stopped and stage.stopped_age is None:
            stage.stopped_age = stopped[name]
            _mark(turn)
        elif name not in stopped and stage.stopped_age is not None:
            if stage.status == "started":
                stage.budget_from = start + turn.run.age(turn.now) - max(start, stage.stopped_age)
            stage.stopped_age, turn.cache.slack_at = None, UNKNOWN
            _mark(turn)


def _mark(turn: Turn) -> None:
    turn.cache.marked, turn.cache.timer_at = turn.plan.everything, UNKNOWN
