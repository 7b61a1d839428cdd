"""Gives every handoff, effect event, approval and challenge its answer, and the same one when it asks again."""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from keystate.engine.gates import approvals, challenges, checks, effect_gate, effects, handoffs, once, receipts
from keystate.engine.run import forget_oldest
from keystate.engine.storage.ledger import REMEMBERED_IDS, Answer, id_hash
from keystate.engine.turn import Turn
from keystate.engine.values import shortened, signature
from keystate.messages.events import ApprovalEvent, ChallengeEvent, EffectEvent, GateEvent, HandoffEvent
from keystate.messages.records import GateRecord

MOST_REASONS = 50
_GATES: Mapping[type, Any] = {
    HandoffEvent: handoffs,
    EffectEvent: effect_gate,
    ApprovalEvent: approvals,
    ChallengeEvent: challenges,
}
"""Each has `objections`, which changes nothing, and `conclude`."""


def answer(turn: Turn, event: GateEvent) -> None:
    turn.savepoint()  # An answer counts only if the whole turn succeeds.
    if turn.passing < turn.now - 1 and turn.ledger:
        # Timers wait during an outage, but no approval may outlast its time at a gate.
        for effect, data in turn.ledger.effects.items():
            effects.expire_if_due(turn, effect, data, turn.now - 1)
    _answer(turn, event)
    if isinstance(event, EffectEvent):
        once.spend_claim(turn, event)


def _answer(turn: Turn, event: GateEvent) -> None:
    if event.id is None:
        _decide(turn, event, _objections(turn, event))
        return
    # A resent approval must not decide on what a later attempt has planned.
    key = event.id if isinstance(event, ApprovalEvent) else turn.run.key(event.id)
    ledger, digest, content = turn.open_ledger(), id_hash(key), _content(event)
    first = ledger.answers.get(digest.hex())
    if first is not None and first.content == content:
        if first.record.allowed and (dangers := list(_no_longer_safe(turn, event))):
            _decide(turn, event, dangers)
        else:
            turn.records.append(replace(first.record, replayed=True))
    elif first is not None or digest in ledger.ids:
        _decide(turn, event, [f"the id {event.id} was already used for other content: give each event its own"])
    else:
        record = _decide(turn, event, _objections(turn, event))
        turn.touched += ledger.ids.add(digest)
        ledger.answers[digest.hex()] = Answer(turn.run.seq, content, replace(record, evidence=None))
        turn.touched += (f"answer/{digest.hex()}",)
        if dropped := forget_oldest(ledger.answers, REMEMBERED_IDS):
            turn.touched += (f"answer/{dropped}",)


def refuse(turn: Turn, event: GateEvent, reason: str) -> None:
    """Answers without looking at anything that could fail."""
    record = _record(turn, event, [reason])
    if isinstance(event, HandoffEvent):
        record.edge = event.edge
    elif isinstance(event, ChallengeEvent):
        record.claim = event.claim
    else:
        record.effect = event.effect


def _objections(turn: Turn, event: GateEvent) -> Iterator[str]:
    yield from _GATES[type(event)].objections(turn, event)


def _decide(turn: Turn, event: GateEvent, objections: Iterable[str]) -> GateRecord:
    """A refusal is concluded too: even under a spent id, a receipt for what was not allowed must reach a person."""
    record = _record(turn, event, objections)
    _GATES[type(event)].conclude(turn, event, record)
    return record


def _record(turn: Turn, event: GateEvent, objections: Iterable[str]) -> GateRecord:
    reasons = [shortened(reason, 1000) for reason in objections]
    if len(reasons) > MOST_REASONS:
        reasons[MOST_REASONS - 1 :] = [f"and {len(reasons) - MOST_REASONS + 1} more"]
    run = turn.run
    if not reasons and not isinstance(event, ChallengeEvent):
        run.denied = False
    elif reasons and _is_the_runs_fault(turn, event):
        run.denied, run.denials = True, run.denials + 1
        run.refusal = None  # The latest refusal is now this one, which a handoff goes on to note.
    gate: Any = event.__struct_config__.tag
    record = GateRecord(gate=gate, allowed=not reasons, reasons=tuple(reasons), agent=event.agent)
    turn.records.append(record)
    return record


def _is_the_runs_fault(turn: Turn, event: GateEvent) -> bool:
    """A policy can pause a run for its refusals, so a person's mistake or an outage must not count among them."""
    if isinstance(event, HandoffEvent | ChallengeEvent):
        return isinstance(event, HandoffEvent)
    data = effects.find(turn, event.effect)
    if isinstance(event, ApprovalEvent):
        return data is not None and event.agent is not None and event.agent == data.planned_by
    if once.failed_to_claim(event, turn.now):
        return False
    settles = data is not None and data.status == "human_review" and event.status in ("confirmed", "not_committed")
    return not (data and settles and receipts.is_from_operator(turn, event, data))


def _no_longer_safe(turn: Turn, event: GateEvent) -> Iterator[str]:
    """Permission to act is repeated only while acting on it can do no harm."""
    if isinstance(event, HandoffEvent):
        yield from checks.may_not_act(turn)
    elif isinstance(event, EffectEvent) and event.status == "sent":
        yield from checks.may_not_act(turn)
        data = effects.find(turn, event.effect)
        if data is None or data.status != "sent" or data.sent_by != event.id:
            yield f"this permission has lapsed: {event.effect} is now {data.status if data else 'forgotten'}"
        elif data.due_at is not None and data.due_at < turn.now:
            yield f"this permission has lapsed: the receipt of {event.effect} is overdue"


def _content(event: GateEvent) -> bytes:
    """Times and validators' verdicts differ from one sending to the next."""
    return sha256(signature(to_builtins(replace(event, time=None, received=0, validations=())))).digest()[:16]
