"""A run that failed or was abandoned starts again, with its invariants, its effects and what it has spent."""

from keystate.engine.calls.steps import add_spend
from keystate.engine.lifecycle import family, phases
from keystate.engine.run import Run
from keystate.engine.turn import Turn
from keystate.messages import events as e
from keystate.messages.records import IgnoredRecord, Spend
from keystate.messages.times import format_time

_CARRIED = (
    *("seq", "chain", "passed_at", "pinned", "labels", "invariants", "unsettled", "open_alerts", "inherited"),
    *("family", "derived", "open_breakers", "edits", "open_challenges", "authority", *Spend.__struct_fields__),
)
_OF_ONE_ATTEMPT = (e.StateEvent, e.StageEvent, e.EndEvent, e.AckEvent, e.WaitEvent, e.CommitmentEvent)


def may_reopen(run: Run) -> bool:
    return run.outcome in phases.REOPENABLE


def reopen(turn: Turn, event: e.StartEvent) -> None:
    old = turn.run
    run = turn.run = Run(attempt=old.attempt + 1, **{name: getattr(old, name) for name in _CARRIED})
    run.ended_at = min(old.ended_at, turn.time_of(event.time))  # The sender's clock may be behind.
    phases.start(turn)
    family.tell_start(turn)


def from_earlier_attempt(turn: Turn, event: e.Event) -> IgnoredRecord | None:
    """An event that was observed during the attempt before, and is late or resent, must not fail or end this one.

    A call that the run has not had yet still counts, because it was paid for.
    """
    run = turn.run
    if event.time is None or event.time >= run.ended_at:
        return None
    if isinstance(event, e.StepEvent | e.ModelEvent):
        if event.id is None or turn.is_new(run.key(event.id, run.attempt - 1)):
            _pay(run, event)
    elif not isinstance(event, _OF_ONE_ATTEMPT):
        return None
    detail = f"it was observed at {format_time(event.time)}, before attempt {run.attempt} began"
    return IgnoredRecord(reason="out_of_order", detail=detail)


def after_the_end(turn: Turn, event: e.Event) -> IgnoredRecord:
    run = turn.run
    if not may_reopen(run):
        ended = "was aborted" if run.outcome == "aborted" else "has ended"
        again = isinstance(event, e.StartEvent) and event.again
        why = ", and only one that failed or was abandoned can start again" if again else ""
        return IgnoredRecord(reason="ended", detail=f"the run {ended}{why}: give a new run a new id")
    # The start of the next attempt may be lost or late, and that must not get the run past its spending limit.
    if isinstance(event, e.StepEvent | e.ModelEvent) and (event.id is None or turn.is_new(run.key(event.id))):
        _pay(run, event)
    detail = "the run has ended: begin its next attempt with a start that has `again`, or give a new run a new id"
    return IgnoredRecord(reason="ended", detail=detail)


def _pay(run: Run, call: e.StepEvent | e.ModelEvent) -> None:
    spend = Spend(cost=call.cost or 0)
    if isinstance(call, e.ModelEvent):
        spend.model_calls, spend.input_tokens, spend.output_tokens = 1, call.input_tokens or 0, call.output_tokens or 0
    add_spend(run, spend)
