"""How a run starts, pauses, is quarantined and ends."""

from typing import Literal

from keystate.engine import timers
from keystate.engine.calls import prediction
from keystate.engine.explain.reasons import explain_causes, explain_policy
from keystate.engine.explain.summary import summarise, why_unverified
from keystate.engine.gates import effects
from keystate.engine.lifecycle import family, waits
from keystate.engine.policies import actions, claims, modes, observers, triggers
from keystate.engine.run import UNKNOWN, Run, StageData, StateData
from keystate.engine.states import stages
from keystate.engine.storage.ledger import Seen
from keystate.engine.turn import Cache, Turn
from keystate.engine.values import same, shortened
from keystate.messages.events import ControlEvent, StartEvent
from keystate.messages.log import FromParent
from keystate.messages.records import IgnoredRecord, Outcome, RunRecord
from keystate.messages.times import format_duration

REOPENABLE = ("failure", "abandoned")
_PAST = {"pause": "paused", "resume": "resumed", "abort": "aborted"}


def start(turn: Turn) -> None:
    run, scope = turn.run, turn.plan.scope
    run.phase, run.forget_at, run.passed_age = "live", None, -1
    run.started_at = run.heard_at = turn.now
    run.states = {state: StateData() for state in scope.states}
    run.stages = {stage: StageData() for stage in scope.stages}
    turn.cache = Cache(turn.plan.at_start)
    turn.records.append(RunRecord(status="started", attempt=run.attempt))
    stages.advance(turn)


def pin(turn: Turn, event: StartEvent) -> None:
    run, invariants, labels = turn.run, event.invariants or {}, event.labels or {}
    waits.end_on_start(turn, event.agent)
    if not run.pinned:
        run.pinned, run.invariants, run.labels = True, invariants, labels
        if event.parent:
            family.of(run).parent = event.parent
            family.tell_start(turn)
        if invariants or labels or event.parent:
            family.record_pins(turn)
    elif (invariants and not same(invariants, run.invariants)) or (labels and not same(labels, run.labels)):
        family.record_pins(turn, "a later start gave other invariants or labels, and those of the first stand")
    elif event.parent and event.parent != (run.family and run.family.parent):
        family.record_pins(turn, f"a later start named the parent {event.parent}, which only the first start can")


def control(turn: Turn, event: ControlEvent) -> None:
    run, paused = turn.run, turn.run.paused_at is not None
    if event.seq is not None and event.seq < run.paused_seq:
        claims.refuse_outdated(turn)
    elif event.command == "claim":
        claims.claim(turn, event)
    elif event.command == "release":
        claims.release(turn, event)
    elif event.command == "mode":
        modes.command(turn, event)
    elif event.command == "abort":
        end(turn, "aborted", reason=_tell_agents(turn, event), by=event)
    elif event.command == "pause" and not paused:
        pause(turn, _tell_agents(turn, event), event)
    elif event.command == "resume" and paused:
        _resume(turn, event)
    elif event.command == "pause" and run.family and run.family.paused_by_parent:
        keep_paused(turn, _tell_agents(turn, event), event)
    else:
        detail = f"there is nothing to {event.command}: the run is {'already' if paused else 'not'} paused"
        turn.records.append(IgnoredRecord(reason="already_paused" if paused else "not_paused", detail=detail))


def follow_parent(turn: Turn, entry: FromParent) -> None:
    """A resume undoes only the parent's own pause: a child that needs a person itself stays paused."""
    run, own = turn.run, turn.run.family
    if own is None or own.parent != entry.parent:
        return
    if entry.command in ("link", "detach"):
        family.link(turn, entry)
    elif entry.command == "ended":
        keep_paused(turn)
    elif entry.command == "abort":
        _obey(turn, entry, "abort")
    elif entry.command == "pause" and run.phase == "live" and run.paused_at is None:
        own.paused_by_parent = True
        waits.reschedule(turn)
        _obey(turn, entry, "pause")
    elif entry.command == "resume" and own.paused_by_parent:
        _obey(turn, entry, "resume")


def _obey(turn: Turn, entry: FromParent, command: Literal["pause", "resume", "abort"]) -> None:
    by = ControlEvent(scope=entry.scope, run=entry.run, command=command, agent=entry.agent, note=entry.note)
    cause = f"its parent {entry.parent} was {_PAST[command]}"
    if command == "abort":
        end(turn, "aborted", reason=_tell_agents(turn, by, cause), by=by)
    elif command == "pause":
        pause(turn, _tell_agents(turn, by, cause), by)
    else:
        _resume(turn, by, cause)


def keep_paused(turn: Turn, reason: str | None = None, by: ControlEvent | None = None) -> None:
    """A run that its parent has paused comes to need a resume of its own."""
    run = turn.run
    if run.family and run.family.paused_by_parent:
        run.family.paused_by_parent, run.reminded_at = False, turn.now
        waits.reschedule(turn)
        agent, note = (by.agent, by.note) if by else (None, None)
        reason = reason or "it needs a resume of its own, apart from its parent"
        turn.records.append(RunRecord(status="paused", reason=reason, agent=agent, note=note))


def pause(turn: Turn, reason: str, by: ControlEvent | None = None) -> None:
    turn.run.paused_at = turn.run.reminded_at = turn.now
    turn.run.claimed_by = None
    turn.cache.slack_at = UNKNOWN
    turn.wake_by(timers.idle_at(turn.plan.scope, turn.run))
    record = RunRecord(status="paused", reason=reason, agent=by.agent if by else None, note=by.note if by else None)
    record.by_parent = bool(turn.run.family and turn.run.family.paused_by_parent)
    turn.records.append(record)
    family.tell_children(turn, "pause", by)


def remind(turn: Turn) -> None:
    run = turn.run
    run.reminded_at = turn.now
    claim = f"{run.claimed_by} has claimed it" if run.claimed_by else "nobody has claimed it"
    reason = f"the run has been paused for {format_duration(turn.now - (run.paused_at or 0))}, and {claim}"
    actions.keep_open(turn, actions.built_in(turn, "alert", "still_paused", reason, {}))


def abandon(turn: Turn) -> None:
    run, scope = turn.run, turn.plan.scope
    reason = f"nothing was heard for {format_duration(turn.now - run.heard_at)}"
    wanted = [p for p in scope.policies.values() if p.id in run.policies and run.policies[p.id].wanted]
    # In a scope that is a dry run the alert is one too, and shows what would have been sent.
    wanted = [policy for policy in wanted if scope.dry_run or not policy.is_dry_in(turn.name)]
    if run.causes or wanted:
        trouble = explain_causes(turn) or explain_policy(turn, wanted[0])
        actions.built_in(turn, "alert", "abandoned", f"{reason}, and the run was in trouble: {trouble}", {})
    end(turn, "abandoned", reason=reason)


def end(turn: Turn, outcome: Outcome, *, reason: str | None = None, by: ControlEvent | None = None) -> None:
    run, scope = turn.run, turn.plan.scope
    _close_all(turn)
    actions.clear(turn, "quarantined", "", "run_ended")
    run.waits = ()  # The end says enough.
    effects.expire_unsent(turn)
    doubt = why_unverified(turn)
    turn.records.append(
        RunRecord(
            status="ended",
            outcome=outcome,
            verified=outcome == "success" and doubt is None,
            reason=reason or doubt,
            summary=summarise(turn),
            agent=by.agent if by else None,
            note=by.note if by else None,
            attempt=run.attempt,
        )
    )
    family.tell_end(turn, outcome, reason or doubt, by)
    if outcome == "success":
        prediction.note_success(turn)
    run.outcome = outcome
    if outcome in REOPENABLE:
        run.inherited, run.ended_at = run.spend(), turn.now
        if turn.ledger:
            turn.touched += (*turn.ledger.inputs.parts(),)
            turn.ledger.inputs = Seen(turn.ledger.inputs.name)
    elif turn.ledger and turn.ledger.handoffs:
        turn.touched += tuple(f"handoff/{edge}" for edge in turn.ledger.handoffs)
        turn.ledger.handoffs = None
    had_effects = bool(turn.ledger and turn.ledger.effects)
    run.phase, run.forget_at = "ended", turn.now + (scope.remember_effects if had_effects else scope.remember)
    _drop_judgement(run)


def quarantine(turn: Turn, error: Exception) -> None:
    """Stops judging a run that cannot be judged, so that its neighbours can be."""
    run, why = turn.run, shortened(f"{type(error).__name__}: {error}", 500).encode(errors="replace").decode()
    if run.phase == "live":
        _close_all(turn)
        if run.paused_at is not None:
            family.tell_children(turn, "ended")
        run.phase = "quarantined"
    else:
        # It was past judging already, so the fault is in its ledger, whose timers must not raise it for ever.
        effects.stop_timers(turn)
        if run.phase != "ended":
            run.phase, run.forget_at = "ended", turn.now + turn.plan.scope.remember
    _drop_judgement(run)
    reason = f"the run can no longer be judged, and its gates refuse. End or abort it. {why}"
    alert = actions.built_in(turn, "alert", "quarantined", reason, {})
    alert.dry_run = False
    if run.phase == "quarantined":
        actions.keep_open(turn, alert)


def _resume(turn: Turn, event: ControlEvent, cause: str | None = None) -> None:
    run, paused_at = turn.run, turn.run.paused_at or 0
    run.paused_at = run.claimed_by = None
    run.restart_clock(paused_at, turn.now)
    if run.family and run.family.paused_by_parent:
        run.family.paused_by_parent = False
        waits.reschedule(turn)
    family.tell_children(turn, "resume", event)
    if run.loop and run.loop.stuck:
        run.loop.resumed_at = run.loop.repeats
    turn.records.append(RunRecord(status="resumed", agent=event.agent, note=event.note, reason=cause))
    _tell_agents(turn, event, cause)
    actions.clear(turn, "still_paused", "", "resumed")
    for policy in turn.plan.scope.policies.values():
        if policy.type == "takeover" and (data := run.policies.get(policy.id)) and data.open:
            triggers.excuse(turn, policy, data)


def _tell_agents(turn: Turn, event: ControlEvent, cause: str | None = None) -> str:
    assert event.command not in ("claim", "release")
    cause = cause or f"{event.agent or 'an operator'} {_PAST[event.command]} the run"
    reason = f"{cause}: {event.note}" if event.note else cause
    actions.built_in(turn, event.command, event.command, reason, {"note": event.note} if event.note else {})
    return reason


def _close_all(turn: Turn) -> None:
    for policy in turn.plan.scope.policies.values():
        if data := turn.run.policies.get(policy.id):
            triggers.close(turn, policy, data, "run_ended")
    actions.clear(turn, "still_paused", "", "run_ended")
    observers.clear_alerts(turn, "run_ended")


def _drop_judgement(run: Run) -> None:
    """Only effects, and what a next attempt takes over, outlive a run's judgement."""
    run.states, run.stages, run.policies, run.agents, run.commitments = {}, {}, {}, {}, {}
    run.causes, run.recent, run.tried, run.calls = [], [], (), ()
    run.shown = run.step = run.model = run.loop = run.empties_by_tool = run.prediction = run.paused_at = None
    run.waits, run.waiting_at, run.modes, run.deferred = (), None, None, False
    if run.family:
        run.family.paused_by_parent = False
