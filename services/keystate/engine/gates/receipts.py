"""Receipts: which ones confirm an effect, and what becomes of those that do not."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from msgspec import UNSET

from keystate.engine.facts import RunFacts
from keystate.engine.gates import checks, effects, once
from keystate.engine.storage.ledger import UNSETTLED, EffectData
from keystate.engine.turn import Turn
from keystate.engine.values import is_blank, same, shortened, shown, signature
from keystate.messages.events import EffectEvent
from keystate.messages.limits import KIB
from keystate.messages.standing import RefusedReceipt
from keystate.messages.times import format_time

_MOST_KEPT = 10
_LARGEST_KEPT = 16 * KIB
"""So that they all fit in one stored value. The record has the whole of a larger one."""


def objections(turn: Turn, event: EffectEvent, data: EffectData | None) -> Iterator[str]:
    if is_blank(event.receipt):
        yield "a confirmation needs a receipt"
    elif data is None:
        return
    elif data.status == "confirmed":
        if not same(event.receipt, data.receipt):
            yield f"it was confirmed with another receipt, {shown(data.receipt)}: check that it did not happen twice"
    elif data.needs_operator and not is_from_operator(turn, event, data):
        yield f"{event.effect} has a receipt that was refused, so only an operator can settle it"
    elif not event.overrule:
        yield from _faults(turn, event, data)
    elif not is_from_operator(turn, event, data) or is_blank(event.note):
        yield "only an operator can overrule the checks of a receipt, and must give a note"


def is_from_operator(turn: Turn, event: EffectEvent, data: EffectData) -> bool:
    """The API says so from the sender's token. Without tokens it is anyone named who has no part in the effect."""
    for verdict in event.validations:
        if verdict.validator == "access":
            return verdict.passed
    spec = turn.plan.scope.effects.get(data.name or "")
    if event.agent in (None, data.planned_by, data.sender, spec.reconcile.target if spec and spec.reconcile else None):
        return False
    return event.overrule or not any(_repeats(event, old) and old.agent == event.agent for old in data.refused_receipts)


def accept(turn: Turn, event: EffectEvent, data: EffectData) -> None:
    if data.refused_receipts and data.receipt is not None and not same(event.receipt, data.receipt):
        _remember(turn, data, data.receipt, None, f"{event.agent} settled it with another receipt")
    data.receipt = event.receipt


def follow_refusal(turn: Turn, event: EffectEvent, data: EffectData | None) -> None:
    """The receipt may be the only sign of a payment that was wrong, made twice, or made without permission."""
    if data is None or not (data.status in UNSETTLED or data.status == "confirmed"):
        _never_sent(turn, event, data)
    elif any(_repeats(event, old) for old in data.refused_receipts):
        return
    elif data.status == "confirmed" or data.needs_operator:
        if not same(event.receipt, data.receipt):
            first = data.refused_receipts[-1].receipt if data.receipt is None else data.receipt
            both = f"it has two receipts, {shown(first)} and {shown(event.receipt)}"
            _keep(turn, event, data, both, "Find out whether it happened twice, then settle it")
            data.needs_operator = True
    elif faults := "; ".join(_faults(turn, event, data)):
        _keep(turn, event, data, shortened(f"its receipt was refused: {faults}", 1000))
        data.needs_operator = _is_for_something_else(turn, event, data)


def _is_for_something_else(turn: Turn, event: EffectEvent, data: EffectData) -> bool:
    """A well-formed receipt for another amount is a sign of a wrong payment. "I promise" is a sign of nothing."""
    spec = turn.plan.scope.effects.get(data.name or "")
    if not (spec and spec.receipt) or any(checks.misfit("receipt", spec.receipt.schema, event.receipt)):
        return False
    return any(check.evaluate(RunFacts(turn), event.receipt, data.intent) is False for check in spec.receipt.checks)


def _repeats(event: EffectEvent, old: RefusedReceipt) -> bool:
    return same(_as_kept(event.receipt), old.receipt)


def _faults(turn: Turn, event: EffectEvent, data: EffectData) -> Iterator[str]:
    spec = turn.plan.scope.effects.get(data.name or "")
    if spec and spec.receipt:
        yield from checks.misfit("receipt", spec.receipt.schema, event.receipt)
        yield from checks.failed_checks(RunFacts(turn), spec.receipt.checks, event.receipt, data.intent)


def _keep(turn: Turn, event: EffectEvent, data: EffectData, reason: str, advice: str = effects.SETTLE_IT) -> None:
    _remember(turn, data, event.receipt, event.agent, reason)
    if data.status == "human_review":
        record = effects.note(turn, event.effect, data, reason)  # People have been called already.
    else:
        record = effects.call_a_person(turn, event.effect, data, reason, advice)
    record.agent, record.receipt = event.agent, event.receipt


def _remember(turn: Turn, data: EffectData, receipt: Any, agent: str | None, reason: str) -> None:
    """Once a person has seen it, the same receipt calls nobody again."""
    refused = RefusedReceipt(receipt=_as_kept(receipt), agent=agent, time=format_time(turn.now), reason=reason)
    data.refused_receipts = (*data.refused_receipts, refused)[-_MOST_KEPT:]


def _as_kept(receipt: Any) -> Any:
    text = signature(receipt)
    return receipt if len(text) <= _LARGEST_KEPT else f"{shown(receipt)} (SHA-256 {sha256(text).hexdigest()})"


def _never_sent(turn: Turn, event: EffectEvent, data: EffectData | None) -> None:
    reason = f"a receipt came, though sending was not allowed: it was {data.status if data else 'never planned'}"
    if data is None:
        if effects.is_full(turn):
            stray = EffectData(0, event.name, "expired", turn.now)
            effects.tell(turn, "alert", "human_review", event.effect, stray, f"{event.effect}: {reason}")
            return
        data = effects.enter(turn, event.effect, event.name)
        data.intent = None if event.intent is UNSET else event.intent
        if spec := turn.plan.scope.effects.get(event.name or ""):
            data.key = once.key_of(spec, data.intent, turn.run.invariants)
    record = effects.call_a_person(turn, event.effect, data, reason)
    record.agent = event.agent
    record.receipt = data.receipt = event.receipt
