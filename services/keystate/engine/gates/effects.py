"""The ledger of effects: each change of status, and those that time brings."""

from hashlib import sha256
from typing import Any

import rfc8785

from keystate.engine.lifecycle import waits
from keystate.engine.policies import actions
from keystate.engine.storage.ledger import UNSENT, UNSETTLED, EffectData
from keystate.engine.turn import Turn
from keystate.messages.records import ActionRecord, ActionType, EffectRecord, EffectStatus
from keystate.messages.times import format_duration

# The built-in action that stays open while an effect has a status.
_OPEN_WHILE = {"planned": "approval_needed", "reconciling": "reconcile", "human_review": "human_review"}
SETTLE_IT = "Find out whether it happened, then settle it"


def intent_hash(scope: str, run: str, effect: str, name: str, intent: Any) -> str:
    """Raises `ValueError` for what RFC 8785 cannot write, such as an integer past 2^53."""
    canonical = rfc8785.dumps({"scope": scope, "run": run, "effect": effect, "name": name, "intent": intent})
    return sha256(canonical).hexdigest()


def find(turn: Turn, effect: str) -> EffectData | None:
    return turn.ledger.effects.get(effect) if turn.ledger else None


def is_full(turn: Turn) -> bool:
    return turn.ledger is not None and len(turn.ledger.effects) >= turn.plan.limits.effects_per_run


def enter(turn: Turn, effect: str, name: str | None) -> EffectData:
    """A blank entry, in place of any void one with this id. The caller gives it its status by `move`."""
    entries = turn.open_ledger().effects
    data = EffectData(len(entries), name, "expired", turn.now)
    if old := entries.get(effect):
        data.order, data.leaves, data.claimed_at = old.order, old.leaves, old.claimed_at
    entries[effect] = data
    return data


def note(turn: Turn, effect: str, data: EffectData, reason: str) -> EffectRecord:
    record = EffectRecord(
        effect=effect, name=data.name, status=data.status, intent_hash=data.intent_hash, reason=reason, key=data.key
    )
    turn.records.append(record)
    turn.touched += (f"effect/{effect}",)
    return record


def move(turn: Turn, effect: str, data: EffectData, status: EffectStatus, reason: str) -> EffectRecord:
    run = turn.run
    record = note(turn, effect, data, reason)
    record.status = status
    if command := _OPEN_WHILE.get(data.status):
        actions.clear(turn, command, effect, status)
    if data.status == "planned":
        waits.end_approval(turn, effect)
    run.unsettled += (status in UNSETTLED) - (data.status in UNSETTLED)
    data.status, data.since_at = status, turn.now
    data.needs_operator &= status == "human_review"
    if status not in UNSENT:
        data.due_at = None
    if key := data.full_key:
        turn.keyed += ((key, effect),)
    if run.forget_at is not None:
        # A late word on an effect must not be followed at once by forgetting it.
        run.forget_at = max(run.forget_at, turn.now + turn.plan.scope.remember_effects)
    return record


def tell(turn: Turn, type_: ActionType, command: str, effect: str, data: EffectData, reason: str) -> ActionRecord:
    parameters = {"effect": effect, "name": data.name, "intent": data.intent, "intent_hash": data.intent_hash}
    record = actions.built_in(turn, type_, command, reason, parameters)
    if spec := turn.plan.scope.effects.get(data.name or ""):
        record.owner, record.runbook = spec.owner or record.owner, spec.runbook or record.runbook
    if command == _OPEN_WHILE.get(data.status):
        actions.keep_open(turn, record, effect)
    return record


def tell_planner(turn: Turn, command: str, effect: str, data: EffectData, reason: str, note: str | None = None) -> None:
    """Sends what became of an approval to the agent that planned the effect, so that any process can go on with it."""
    if not (data.notify or any(wait.effect is None for wait in turn.run.waits)):
        return  # It is asking the gate itself, and may not know this type of action.
    record = tell(turn, "decision", command, effect, data, reason)
    record.target = data.planned_by
    record.parameters |= {"status": data.status, "note": note}


def label(effect: str, data: EffectData) -> str:
    return f"{data.name} {effect}" if data.name else f"effect {effect}"


def doubt(turn: Turn, effect: str, data: EffectData, reason: str) -> None:
    """Nobody knows whether it happened."""
    move(turn, effect, data, "unknown", reason)
    data.reconciliations = 0
    _reconcile(turn, effect, data)


def call_a_person(turn: Turn, effect: str, data: EffectData, reason: str, advice: str = SETTLE_IT) -> EffectRecord:
    record = move(turn, effect, data, "human_review", reason)
    tell(turn, "alert", "human_review", effect, data, f"{label(effect, data)} needs a person: {reason}. {advice}")
    return record


def expire_if_due(turn: Turn, effect: str, data: EffectData, passed_at: int) -> None:
    if data.status in UNSENT and data.due_at is not None and data.due_at <= passed_at:
        lacking = "approved" if data.status == "planned" else "sent"
        reason = f"it was not {lacking} within {format_duration(data.due_at - (data.planned_at or 0))} of being planned"
        move(turn, effect, data, "expired", reason)
        tell(turn, "alert", "approval_expired", effect, data, f"{label(effect, data)} expired: {reason}")
        tell_planner(turn, "expired", effect, data, f"{label(effect, data)} expired: {reason}")


def pass_time(turn: Turn) -> None:
    passed_at = turn.run.passed_at
    for effect, data in turn.ledger.effects.items() if turn.ledger else ():
        while data.due_at is not None and data.due_at <= passed_at:
            if data.status == "sent":
                doubt(turn, effect, data, f"no receipt came within {format_duration(data.due_at - data.since_at)}")
            elif data.status == "reconciling":
                _reconcile(turn, effect, data)
            else:
                expire_if_due(turn, effect, data, passed_at)


def expire_unsent(turn: Turn) -> None:
    for effect, data in turn.ledger.effects.items() if turn.ledger else ():
        if data.status in UNSENT:
            move(turn, effect, data, "expired", "the run ended before it was sent")


def stop_timers(turn: Turn) -> None:
    for effect, data in turn.ledger.effects.items() if turn.ledger else ():
        data.due_at = None
        turn.touched += (f"effect/{effect}",)


def _reconcile(turn: Turn, effect: str, data: EffectData) -> None:
    spec = turn.plan.scope.effects.get(data.name or "")
    reconcile = spec.reconcile if spec else None
    if reconcile is None or data.reconciliations >= reconcile.attempts:
        asked = f", even after asking {data.reconciliations} time(s)" if data.reconciliations else ""
        call_a_person(turn, effect, data, f"it was sent, and its outcome is unknown{asked}")
        return
    if data.status != "reconciling":
        move(turn, effect, data, "reconciling", f"{reconcile.target or 'an agent'} is asked what became of it")
    data.reconciliations += 1
    data.due_at = turn.now + reconcile.wait
    turn.touched += (f"effect/{effect}",)
    reason = f"the outcome of {label(effect, data)} is unknown: look it up, and report confirmed or not_committed"
    record = tell(turn, "reconcile", "reconcile", effect, data, reason)
    record.target, record.attempt, record.parameters["send"] = reconcile.target, data.reconciliations, data.leaves
