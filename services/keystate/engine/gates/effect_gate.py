"""The gate before the outside world: what an agent may claim of an effect, and what follows from it."""

from collections.abc import Iterator, Mapping

from msgspec import UNSET

from keystate.engine.gates import approvals, authority, checks, effects, once, receipts
from keystate.engine.storage.ledger import UNSETTLED, EffectData
from keystate.engine.turn import Turn
from keystate.engine.values import is_blank, shown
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
    elif event.status == "not_committed" and data and data.refused_receipts and status == "human_review":
        if not receipts.is_from_operator(turn, event, data):
            yield f"a receipt came for {event.effect}, so only an operator can say that it did not happen"
    elif event.status == "not_committed" and status == "human_review":
        # Only here is the status certain, so the API says beforehand whether the sender may overrule a review.
        yield from checks.failed_validations(turn, (), event.validations)
    elif event.status == "confirmed":
        yield from receipts.objections(turn, event, data)


def conclude(turn: Turn, event: EffectEvent, answer: GateRecord) -> None:
    """Carries out an allowed claim, and completes the answer."""
    data = effects.find(turn, event.effect)
    if answer.allowed and event.status == "planned":
        _plan(turn, event)
    elif answer.allowed and data:
        _advance(turn, event, data)
    elif event.status == "confirmed" and not is_blank(event.receipt):
        receipts.follow_refusal(turn, event, data)
    elif event.status == "sent":
        answer.held_by = next((verdict.held_by for verdict in event.validations if verdict.held_by), None)
    answer.claim = event.status
    approvals.tell_standing(turn, event.effect, event.name, answer)


def _against_plan(turn: Turn, event: EffectEvent, data: EffectData | None) -> Iterator[str]:
    yield from checks.not_live(turn)
    if data is None and effects.is_full(turn):
        yield f"the run already has {turn.plan.limits.effects_per_run} effects, which is the limit"
    spec = turn.plan.scope.effects.get(event.name or "")
    if spec is None:
        yield f"the scope declares no effect {shown(event.name)}" if event.name else "a plan needs the effect's name"
    if event.intent is UNSET or event.intent is None:
        yield "a plan needs an intent"
    elif spec is not None and turn.run.phase == "live":
        if _hash_of(turn, event, spec.id) is None:
            yield "the intent cannot be hashed: send integers past 2^53 as text"
        yield from checks.unpinned(turn, turn.plan.scope)
        yield from checks.misfit("intent", spec.schema, event.intent)
        yield from once.missing_key(turn, spec, event.intent)
        yield from authority.against_effect(turn, event.agent, spec.id, event.intent)
        if spec.checks:
            yield from checks.failed_checks(checks.facts_by_the_clock(turn, event.effect), spec.checks, event.intent)
        yield from checks.failed_validations(turn, spec.validators, event.validations)


def _against_sending(turn: Turn, event: EffectEvent, data: EffectData | None) -> Iterator[str]:
    yield from checks.may_not_act(turn)
    if data is None or data.name is None or data.intent_hash is None:
        return
    intended = event.intent is not UNSET and _hash_of(turn, event, event.name or data.name) == data.intent_hash
    if event.intent is UNSET:
        yield "`sent` needs the intent"
    elif not intended:
        yield f"this is not what was planned, which is {data.name} with the intent {shown(data.intent)}"
    if (spec := turn.plan.scope.effects.get(data.name)) is None:
        yield f"the scope no longer declares the effect {data.name}"
    elif turn.run.phase == "live":
        if spec.checks:
            yield from checks.failed_checks(checks.facts_by_the_clock(turn, event.effect), spec.checks, data.intent)
        for agent in dict.fromkeys((data.planned_by, event.agent or data.planned_by)):
            yield from authority.against_effect(turn, agent, spec.id, data.intent)
        if data.status == "authorized" and intended:
            yield from once.objections(turn, spec, event, data)
    yield from checks.failed_validations(turn, (), [verdict for verdict in event.validations if verdict.key is None])


def _plan(turn: Turn, event: EffectEvent) -> None:
    spec = turn.plan.scope.effects[event.name or ""]
    facts = checks.facts_by_the_clock(turn, event.effect) if spec.approval else None
    data = effects.enter(turn, event.effect, spec.id)
    data.planned_at, data.planned_by, data.notify = turn.now, event.agent, event.notify
    data.intent, data.intent_hash = event.intent, _hash_of(turn, event, spec.id)
    data.key = once.key_of(spec, event.intent, turn.run.invariants)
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
        spec = turn.plan.scope.effects[data.name or ""]
        data.key = once.key_of(spec, data.intent, turn.run.invariants)  # The rules may have changed since the plan.
        record = effects.move(turn, event.effect, data, "sent", f"{who} is allowed to send it")
        data.sent_by, data.sender, data.leaves = event.id, event.agent, data.leaves + 1
        data.due_at = turn.now + spec.receipt_within
    elif event.status == "confirmed":
        reason = f"{who} accepted its receipt without the checks" if event.overrule else f"{who} has its receipt"
        record = effects.move(turn, event.effect, data, "confirmed", reason)
        receipts.accept(turn, event, data)
        record.receipt = event.receipt
    else:
        record = effects.move(turn, event.effect, data, "not_committed", f"{who} found that it did not happen")
    record.agent, record.note = event.agent, event.note


def _hash_of(turn: Turn, event: EffectEvent, name: str) -> str | None:
    try:
        return effects.intent_hash(turn.plan.scope.name, turn.name, event.effect, name, event.intent)
    except ValueError:
        return None
