"""The gate before the outside world: what an agent may claim of an effect, and what follows from it."""

from collections.abc import Iterator, Mapping

from msgspec import UNSET

from keystate.engine.gates import approvals, checks, effects
from keystate.engine.storage.ledger import UNSETTLED, EffectData
from keystate.engine.turn import Turn
from keystate.engine.values import is_blank, same, shown
from keystate.messages.events import EffectClaim, EffectEvent
from keystate.messages.records import GateRecord

ALLOWED_FROM: Mapping[EffectClaim, frozenset[str | None]] = {
    "planned": frozenset({None, "expired", "not_committed"}),
    "sent": frozenset({"authorized"}),
    "confirmed": UNSETTLED,
    "not_committed": UNSETTLED,
    "unknown": frozenset({"sent"}),
}
_STANDING = {
    None: "was never planned",
    "planned": "still waits for approval",
    "human_review": "is in human review",
    "not_committed": "was reported as not committed",
}


def objections(turn: Turn, event: EffectEvent) -> Iterator[str]:
    data = effects.find(turn, event.effect)
    status = data.status if data else None
    if status not in ALLOWED_FROM[event.status]:
        standing = _STANDING.get(status) or f"is {'already ' if status in ('sent', 'confirmed') else ''}{status}"
        yield f"{event.effect} {standing}, so it cannot be {event.status} now"
    if event.status in ("not_committed", "unknown") and data and event.send not in (None, data.leaves):
        yield f"this speaks of send {event.send} of {event.effect}, but the latest is send {data.leaves}: look that up"
    if event.status == "planned":
        yield from _against_plan(turn, event, data)
    elif event.status == "sent":
        yield from _against_sending(turn, event, data)
    elif event.status == "not_committed" and status == "human_review":
        # Only here is the status certain, so the API says beforehand whether the sender may overrule a review.
        yield from checks.failed_validations(turn, (), event.validations)
    elif event.status == "confirmed" and is_blank(event.receipt):
        yield "a confirmation needs a receipt"
    elif event.status == "confirmed" and data and status == "confirmed" and not same(event.receipt, data.receipt):
        yield f"it was confirmed with another receipt, {shown(data.receipt)}: check that it did not happen twice"


def conclude(turn: Turn, event: EffectEvent, answer: GateRecord) -> None:
    """Carries out an allowed claim, and completes the answer."""
    data = effects.find(turn, event.effect)
    if answer.allowed and event.status == "planned":
        _plan(turn, event)
    elif answer.allowed and data:
        _advance(turn, event, data)
    elif event.status == "confirmed" and not is_blank(event.receipt):
        _stray_receipt(turn, event, data)
    answer.claim = event.status
    approvals.tell_standing(turn, event.effect, event.name, answer)


def _against_plan(turn: Turn, event: EffectEvent, data: EffectData | None) -> Iterator[str]:
    yield from checks.not_live(turn)
    if data is None and _is_full(turn):
        yield f"the run already has {turn.plan.limits.effects_per_run} effects, which is the limit"
    spec = turn.plan.scope.effects.get(event.name or "")
    if spec is None:
        yield f"the scope declares no effect {shown(event.name)}" if event.name else "a plan needs the effect's name"
    if event.intent is UNSET or event.intent is None:
        yield "a plan needs an intent"
    elif spec is not None and turn.run.phase == "live":
        if _hash_of(turn, event, spec.id) is None:
            yield "the intent cannot be hashed: send integers past 2^53 as text"
        yield from checks.unpinned(turn)
        yield from checks.misfit("intent", spec.schema, event.intent)
        if spec.checks:
            yield from checks.failed_checks(checks.facts_by_the_clock(turn, event.effect), spec.checks, event.intent)
        yield from checks.failed_validations(turn, spec.validators, event.validations)


def _against_sending(turn: Turn, event: EffectEvent, data: EffectData | None) -> Iterator[str]:
    yield from checks.may_not_act(turn)
    if data is None or data.name is None or data.intent_hash is None:
        return
    if event.intent is UNSET:
        yield "leave to send needs the intent"
    elif _hash_of(turn, event, event.name or data.name) != data.intent_hash:
        yield f"this is not what was planned, which is {data.name} with the intent {shown(data.intent)}"
    if (spec := turn.plan.scope.effects.get(data.name)) is None:
        yield f"the scope no longer declares the effect {data.name}"
    elif spec.checks and turn.run.phase == "live":
        yield from checks.failed_checks(checks.facts_by_the_clock(turn, event.effect), spec.checks, data.intent)
    yield from checks.failed_validations(turn, (), event.validations)


def _plan(turn: Turn, event: EffectEvent) -> None:
    spec = turn.plan.scope.effects[event.name or ""]
    facts = checks.facts_by_the_clock(turn, event.effect) if spec.approval else None
    data = effects.enter(turn, event.effect, spec.id)
    data.planned_at, data.planned_by, data.notify = turn.now, event.agent, event.notify
    data.intent, data.intent_hash = event.intent, _hash_of(turn, event, spec.id)
    if spec.approval and facts and approvals.is_needed(spec.approval, facts, event.intent):
        record = approvals.ask(turn, event, data, spec.approval, facts)
    else:
        record = effects.move(turn, event.effect, data, "authorized", "it needs no approval")
    record.agent, record.intent, record.note = event.agent, event.intent, event.note


def _advance(turn: Turn, event: EffectEvent, data: EffectData) -> None:
    who = event.agent or "an agent"
    if event.status == "unknown":
        note = f": {event.note}" if event.note else ""
        effects.doubt(turn, event.effect, data, f"{who} does not know whether it happened{note}")
        return
    if event.status == "sent":
        record = effects.move(turn, event.effect, data, "sent", f"{who} has leave to send it")
        data.sent_by, data.leaves = event.id, data.leaves + 1
        data.due_at = turn.now + turn.plan.scope.effects[data.name or ""].receipt_within
    elif event.status == "confirmed":
        record = effects.move(turn, event.effect, data, "confirmed", f"{who} has its receipt")
        record.receipt = data.receipt = event.receipt
    else:
        record = effects.move(turn, event.effect, data, "not_committed", f"{who} found that it did not happen")
    record.agent, record.note = event.agent, event.note


def _stray_receipt(turn: Turn, event: EffectEvent, data: EffectData | None) -> None:
    """Something happened that should not have."""
    if data and data.status == "confirmed" and data.leaves > 1 and not same(event.receipt, data.receipt):
        receipts = f"{shown(data.receipt)} and {shown(event.receipt)}"
        twice = f"{effects.label(event.effect, data)} was sent again and has two receipts, {receipts}: undo one of them"
        effects.tell(turn, "alert", "human_review", event.effect, data, twice)
    if data and (data.status in UNSETTLED or data.status == "confirmed"):
        return
    reason = f"a receipt came, though it had no leave to be sent: it was {data.status if data else 'never planned'}"
    if data is None:
        if _is_full(turn):
            stray = EffectData(0, event.name, "expired", turn.now)
            effects.tell(turn, "alert", "human_review", event.effect, stray, f"{event.effect}: {reason}")
            return
        data = effects.enter(turn, event.effect, event.name)
        data.intent = None if event.intent is UNSET else event.intent
    record = effects.call_a_person(turn, event.effect, data, reason)
    record.agent = event.agent
    record.receipt = data.receipt = event.receipt


def _hash_of(turn: Turn, event: EffectEvent, name: str) -> str | None:
    try:
        return effects.intent_hash(turn.plan.scope.name, turn.name, event.effect, name, event.intent)
    except ValueError:
        return None


def _is_full(turn: Turn) -> bool:
    return turn.ledger is not None and len(turn.ledger.effects) >= turn.plan.limits.effects_per_run
