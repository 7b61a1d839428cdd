"""One turn of a run: an event, its timers or new rules, and then the evaluation that follows each."""

from keystate.engine import lifecycle
from keystate.engine.calls import loops, models, steps
from keystate.engine.gates import answers, commitments, effects
from keystate.engine.policies import firing, triggers
from keystate.engine.states import aggregator, evaluator, stages
from keystate.engine.storage.ledger import id_hash
from keystate.engine.storage.snapshot import size_of
from keystate.engine.turn import Outgrown, Turn
from keystate.messages import events as e
from keystate.messages.records import IgnoredRecord, VerdictRecord

_MOST_FIRINGS = 1000
_SMALL_VALUE = 2048
_WEIGH_EVERY = 32
_SIZEABLE = (str, list, dict)
_GROWING = (e.StepEvent, e.CommitmentEvent, e.HandoffEvent)
_NEVER_IGNORED = (e.VerdictEvent, e.HandoffEvent, e.EffectEvent, e.ApprovalEvent)


def hear(turn: Turn, event: e.Event) -> None:
    run = turn.run
    if run.phase != "live":
        if run.phase != "unstarted" or isinstance(event, e.VerdictEvent):
            _hear_unjudged(turn, event)
            return
        lifecycle.start(turn)
    if event.id is not None and _is_duplicate(turn, event):
        turn.records.append(IgnoredRecord(reason="duplicate", detail="the run has had an event with this id"))
        return
    if type(event) is e.StateEvent:
        _hear_report(turn, event)
        return
    run.heard_at = turn.now
    if isinstance(event, _GROWING):
        _note_growth(turn)
    _dispatch(turn, event)
    evaluate(turn)


def evaluate(turn: Turn) -> None:
    run = turn.run
    turn.evaluated = True
    if run.deferred and not turn.blind:
        triggers.recall(turn)
    run.pass_time(turn.passing)
    if turn.ledger:
        effects.pass_time(turn)
    idle = run.paused_at is None and run.heard_at + turn.plan.scope.idle_timeout <= run.passed_at
    if run.phase != "live":
        if idle and run.phase == "quarantined":
            lifecycle.abandon(turn)
        return
    if run.commitments:
        commitments.pass_time(turn)
    _settle(turn, may_fire=not idle)
    if idle:
        lifecycle.abandon(turn)
    elif run.paused_at is not None and run.reminded_at + turn.plan.scope.idle_timeout <= run.passed_at:
        lifecycle.remind(turn)


def _settle(turn: Turn, *, may_fire: bool) -> None:
    """Updates states, stages and scores, fires the first policy that can fire, and repeats until none can."""
    run = turn.run
    for _ in range(_MOST_FIRINGS):
        aggregator.update(turn)
        run.deferred = turn.blind and bool(turn.plan.by_precedence)
        if not turn.plan.by_precedence:
            return
        triggers.end_excuses(turn)
        if turn.blind:
            return
        triggers.review(turn)
        if not (may_fire and firing.fire_first(turn)) or run.phase != "live":
            return
    raise Outgrown(f"its policies fired {_MOST_FIRINGS} times in one instant; give them a wait")


def _hear_report(turn: Turn, event: e.StateEvent) -> None:
    run, time = turn.run, event.time or 0
    spec, data = turn.plan.scope.states[event.state], run.states[event.state]
    if detail := evaluator.out_of_order(spec, data, event, time):
        turn.records.append(IgnoredRecord(reason="out_of_order", detail=detail))
        return
    run.heard_at = turn.now
    if isinstance(event.value, _SIZEABLE) and (size := size_of(event.value)) > _SMALL_VALUE:
        _weigh(turn, size)
    elif evaluator.reporter(spec, event) != data.agent or event.state in turn.plan.observed:
        _note_growth(turn)
    was_stuck = run.loop is not None and run.loop.stuck
    if run.loop is not None:
        loops.note_work(turn, [event.state, event.value])
    ended_loop = was_stuck and run.loop is not None and not run.loop.stuck
    if evaluator.report(turn, spec, data, event, time) or ended_loop:
        if not turn.records and not ended_loop:  # Or else the run has only just started.
            turn.only_report = event.state
        evaluate(turn)


def _dispatch(turn: Turn, event: e.Event) -> None:
    match event:
        case e.StepEvent():
            steps.count(turn, event)
        case e.ModelEvent():
            models.count(turn, event)
        case e.StartEvent():
            lifecycle.pin(turn, event)
        case e.StageEvent():
            stages.declare(turn, event)
        case e.AckEvent():
            firing.acknowledge(turn, event)
        case e.CommitmentEvent():
            commitments.note(turn, event)
        case e.ControlEvent():
            lifecycle.control(turn, event)
        case e.EndEvent():
            if turn.run.phase == "live":
                turn.run.pass_time(turn.passing)
                aggregator.update(turn)
            lifecycle.end(turn, event.outcome)
        case e.VerdictEvent():
            turn.run.verdicts[event.judge] = event.passed
            turn.records.append(
                VerdictRecord(judge=event.judge, passed=event.passed, agent=event.agent, note=event.note)
            )
        case e.HandoffEvent() | e.EffectEvent() | e.ApprovalEvent():
            answers.answer(turn, event)


def _hear_unjudged(turn: Turn, event: e.Event) -> None:
    """A run that has not started, has ended or is quarantined still takes verdicts and answers at its gates."""
    run = turn.run
    ends_it = isinstance(event, e.EndEvent) or (isinstance(event, e.ControlEvent) and event.command == "abort")
    if run.phase == "unstarted":
        run.forget_at = turn.now + turn.plan.scope.remember
    elif run.phase == "quarantined":
        run.heard_at = turn.now
    if isinstance(event, e.VerdictEvent | e.GateEvent) or (ends_it and run.phase == "quarantined"):
        _dispatch(turn, event)
    elif run.phase == "quarantined":
        turn.records.append(IgnoredRecord(reason="quarantined", detail="the run is quarantined: end or abort it"))
    else:
        turn.records.append(IgnoredRecord(reason="ended", detail="the run has ended: give a new run a new id"))
    evaluate(turn)


def _is_duplicate(turn: Turn, event: e.Event) -> bool:
    if isinstance(event, _NEVER_IGNORED):
        return False
    ids, digest = turn.open_ledger().ids, id_hash(event.id or "")
    if digest in ids:
        return True
    turn.touched += ids.add(digest)
    return False


def _note_growth(turn: Turn) -> None:
    """For an event that can add an agent, a vote, a part of a window or a commitment."""
    turn.run.unweighed += 1
    if turn.run.unweighed >= _WEIGH_EVERY:
        _weigh(turn, 0)


def _weigh(turn: Turn, coming: int) -> None:
    turn.run.unweighed, limit = 0, turn.plan.limits.run_bytes
    if size_of(turn.run) + coming > limit:
        raise Outgrown(f"it holds more than {limit} bytes of values, agents and commitments")
