"""One turn of a run: an event, its timers or new rules, and then the evaluation of what that has marked."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from keystate.engine import timers
from keystate.engine.calls import loops, models, steps
from keystate.engine.gates import answers, commitments, effects
from keystate.engine.lifecycle import attempts, family, phases, waits
from keystate.engine.plan import POLICIES
from keystate.engine.policies import breakers, firing, modes, observers, triggers
from keystate.engine.run import UNKNOWN
from keystate.engine.states import aggregator, evaluator, stages
from keystate.engine.storage.snapshot import size_of
from keystate.engine.turn import Outgrown, Turn
from keystate.messages import events as e
from keystate.messages.log import (
    BreakerChanged,
    BreakerProbe,
    ChildDetached,
    ChildEnded,
    ChildStarted,
    Derived,
    FromParent,
)
from keystate.messages.records import IgnoredRecord, VerdictRecord

_MOST_FIRINGS = 1000
_SMALL_VALUE = 2048
_WEIGH_EVERY = 32
_SIZEABLE = frozenset((str, list, dict))
_CALLS = frozenset((e.StepEvent, e.ModelEvent))
_GROWING = frozenset((e.StepEvent, e.CommitmentEvent, e.HandoffEvent))
_NEVER_IGNORED = frozenset((e.VerdictEvent, e.HandoffEvent, e.EffectEvent, e.ApprovalEvent, e.ChallengeEvent))


def handle(turn: Turn, event: e.Event) -> None:
    run, kind = turn.run, type(event)
    if run.phase != "live":
        if run.phase != "unstarted" or kind is e.VerdictEvent:
            _handle_unjudged(turn, event)
            return
        phases.start(turn)
    key = event.id
    if run.attempt != 1:
        if late := attempts.from_earlier_attempt(turn, event):
            turn.records.append(late)
            turn.cache.marked |= turn.plan.counter_readers
            evaluate(turn)
            return
        # A resent start must not begin another attempt, nor a resent command act on it.
        if key is not None and kind not in (e.StartEvent, e.ControlEvent):
            key = run.key(key)
    if key is not None and kind not in _NEVER_IGNORED:
        if not (touched := (turn.ledger or turn.open_ledger()).ids.add_text(key)):
            turn.records.append(_duplicate())
            return
        turn.touched = touched
    if type(event) is e.StateEvent:
        _handle_report(turn, event)
        return
    run.heard_at = turn.now
    if kind in _GROWING:
        _note_growth(turn)
    if kind not in _CALLS:
        turn.cache.timer_at = UNKNOWN  # It may set any timer, and change any counter.
    else:
        turn.cache.marked |= turn.plan.counter_readers
        for data in run.policies.values():
            if data.wanted:  # The call may end a hold or a wait.
                turn.cache.marked |= POLICIES
        if run.waits:
            waits.end_approval(turn)
    _HANDLERS[kind](turn, event)
    observers.note_work(turn, event)
    evaluate(turn)


def handle_derived(turn: Turn, entry: Derived) -> None:
    """Unlike an event, it starts no run: a parent that is misspelt, or has yet to be heard of, only remembers it."""
    run = turn.run
    turn.cache.timer_at = UNKNOWN
    if isinstance(entry, BreakerChanged | BreakerProbe):
        _HANDLERS[type(entry)](turn, entry)
        evaluate(turn)
        return
    if run.phase == "unstarted":
        run.forget_at = turn.now + turn.plan.scope.remember
    over = type(entry) is FromParent and run.phase in ("unstarted", "ended")
    if not over and turn.is_new(f"\0{entry.id}"):
        if type(entry) is not FromParent or entry.command == "resume":
            run.heard_at = turn.now
        _note_growth(turn)
        _HANDLERS[type(entry)](turn, entry)
    evaluate(turn)


def evaluate(turn: Turn) -> None:
    run, cache = turn.run, turn.cache
    turn.evaluated = True
    if cache.timer_at > turn.passing and not (turn.blind or run.deferred):
        cache.marked |= turn.plan.slack_readers
        run.pass_time(turn.passing)
        _settle(turn, may_fire=True)
        if run.phase != "live":
            cache.timer_at, cache.slack_at = timers.next_timer(turn.plan, run, turn.ledger), UNKNOWN
    else:
        _evaluate_timers(turn)
        cache.timer_at, cache.slack_at = timers.next_timer(turn.plan, run, turn.ledger), UNKNOWN
    if cache.slack_at <= turn.passing:
        cache.slack_at = timers.next_slack_step(turn.plan, run)


def _evaluate_timers(turn: Turn) -> None:
    run = turn.run
    if run.deferred and not turn.blind:
        triggers.recall(turn)
    _pass_time(turn)
    if turn.ledger:
        effects.pass_time(turn)
    if run.waits:
        waits.pass_time(turn)
    idle = run.paused_at is None and timers.idle_at(turn.plan.scope, run) <= run.passed_at
    if run.phase != "live":
        if idle and run.phase == "quarantined":
            phases.abandon(turn)
        return
    if run.commitments and not run.waits:
        commitments.pass_time(turn)
    _settle(turn, may_fire=not idle)
    if idle:
        phases.abandon(turn)
    elif run.paused_at is not None and timers.idle_at(turn.plan.scope, run) <= run.passed_at:
        phases.remind(turn)


def _pass_time(turn: Turn) -> None:
    if turn.blind or turn.run.deferred:
        turn.cache.marked = turn.plan.everything
    else:
        turn.cache.marked |= turn.plan.slack_readers
        timers.mark_due(turn)
    turn.run.pass_time(turn.passing)


def _settle(turn: Turn, *, may_fire: bool) -> None:
    """Updates states, stages and scores, fires the first policy that can fire, and repeats until none can."""
    run, firings = turn.run, 0
    while True:
        if turn.plan.observed:
            observers.review(turn)
        aggregator.update(turn)
        if not turn.plan.by_precedence:
            run.deferred = False
            return
        run.deferred = turn.blind
        wanted = triggers.review(turn)
        if run.modes and may_fire and not turn.blind and modes.restore(turn):
            turn.cache.marked |= POLICIES
            continue
        if not wanted or not (may_fire and firing.fire_first(turn)) or run.phase != "live":
            return
        firings += 1
        if firings == 2:
            turn.savepoint()  # If they run away, their actions must not go out.
        elif firings == _MOST_FIRINGS:
            raise Outgrown(f"its policies fired {_MOST_FIRINGS} times in one instant; give them a wait")


def _handle_report(turn: Turn, event: e.StateEvent) -> None:
    run, node, value, time = turn.run, turn.plan.states.get(event.state), event.value, event.time
    if node is None:
        _handle_report(turn, replace(event, state=turn.plan.scope.former_names[event.state]))
        turn.steady = False  # The journal would hold it under its former name.
        return
    if time is None or time > turn.now:
        time = turn.now
    data, agent = run.states[event.state], event.agent
    if agent is None and len(node.spec.producers) == 1:
        agent = node.spec.producers[0]
    steady = agent == data.agent
    in_order = steady and time >= (data.reported_at or data.reopened_at or 0)
    if not in_order and (detail := evaluator.out_of_order(data, event.state, agent, time)):
        turn.records.append(IgnoredRecord(reason="out_of_order", detail=detail))
        return
    run.heard_at = turn.now
    if type(value) in _SIZEABLE and (size := size_of(value)) > _SMALL_VALUE:
        _weigh(turn, size)
    elif not steady or node.computed:
        _note_growth(turn)
    changed = evaluator.report(turn, node, data, agent, value, event.confidence, time)
    if data.unscored and observers.note_score(turn, data, time):
        changed = True
    if run.loop is not None and run.loop.kind == "transfer":
        loops.note_work(turn, [event.state, value])
        turn.cache.marked |= turn.plan.counter_readers | POLICIES
    elif not changed and not turn.plan.slack_read and not run.modes:
        turn.steady = steady and type(value) not in _SIZEABLE
        return
    evaluate(turn)


def _end(turn: Turn, event: e.EndEvent) -> None:
    if turn.run.phase == "live":
        _pass_time(turn)
        aggregator.update(turn)
    phases.end(turn, event.outcome)


def _note_verdict(turn: Turn, event: e.VerdictEvent) -> None:
    turn.run.verdicts[event.judge] = event.passed
    turn.records.append(VerdictRecord(judge=event.judge, passed=event.passed, agent=event.agent, note=event.note))


_HANDLERS: Mapping[type, Callable[[Turn, Any], None]] = {
    e.StepEvent: steps.count,
    e.ModelEvent: models.count,
    e.StartEvent: phases.pin,
    e.StageEvent: stages.declare,
    e.AckEvent: firing.acknowledge,
    e.CommitmentEvent: commitments.note,
    e.ControlEvent: phases.control,
    e.EndEvent: _end,
    e.VerdictEvent: _note_verdict,
    e.HandoffEvent: answers.answer,
    e.EffectEvent: answers.answer,
    e.ApprovalEvent: answers.answer,
    e.ChallengeEvent: answers.answer,
    e.WaitEvent: waits.note,
    ChildStarted: family.child_started,
    ChildEnded: family.child_ended,
    ChildDetached: family.child_detached,
    BreakerChanged: breakers.follow,
    BreakerProbe: breakers.allow_probe,
    FromParent: phases.follow_parent,
}


def _handle_unjudged(turn: Turn, event: e.Event) -> None:
    """A run that has not started, has ended or is quarantined still takes verdicts and answers at its gates."""
    run = turn.run
    turn.cache.timer_at = UNKNOWN
    ends_it = isinstance(event, e.EndEvent) or (isinstance(event, e.ControlEvent) and event.command == "abort")
    if run.phase == "unstarted":
        run.forget_at = turn.now + turn.plan.scope.remember
    elif run.phase == "quarantined":
        run.heard_at = turn.now
    if isinstance(event, e.VerdictEvent | e.GateEvent) or (ends_it and run.phase == "quarantined"):
        _HANDLERS[type(event)](turn, event)
    elif run.phase == "quarantined":
        turn.records.append(IgnoredRecord(reason="quarantined", detail="the run is quarantined: end or abort it"))
    elif not (isinstance(event, e.StartEvent) and event.again and attempts.may_reopen(run)):
        turn.records.append(attempts.after_the_end(turn, event))
    elif event.id is None or turn.is_new(event.id):
        attempts.reopen(turn, event)
        phases.pin(turn, event)
    else:
        turn.records.append(_duplicate())
    evaluate(turn)


def _duplicate() -> IgnoredRecord:
    return IgnoredRecord(reason="duplicate", detail="the run has had an event with this id")


def _note_growth(turn: Turn) -> None:
    """For an event that can add an agent, a vote, a part of a window or a commitment."""
    turn.run.unweighed += 1
    if turn.run.unweighed >= _WEIGH_EVERY:
        _weigh(turn, 0)


def _weigh(turn: Turn, coming: int) -> None:
    turn.run.unweighed, limit = 0, turn.plan.limits.run_bytes
    if size_of(turn.run) + coming > limit:
        raise Outgrown(f"it holds more than {limit} bytes of values, agents and commitments")
