"""`once_per`: one sending for a key in the whole scope.

An effect holds its key from `sent` until it is `not_committed` or its run is forgotten. Whether another effect holds
it is a fact from outside the run, so it comes as a verdict that is logged with the `sent` event.
"""

from collections.abc import Iterator, Mapping
from typing import Any, cast
from unicodedata import normalize

from msgspec import Struct
from msgspec.structs import replace

from keystate.engine.storage.ledger import EffectData
from keystate.engine.storage.slots import ScopeRuns
from keystate.engine.turn import Turn
from keystate.engine.values import shown
from keystate.messages.chain import sorted_json
from keystate.messages.events import EffectEvent, Validation
from keystate.messages.times import SECOND, format_time
from keystate.rules.model import Effect, Facts, FunctionHung

VALIDATOR = "once_per"
LONGEST_KEY = 512
CLAIM_LASTS = 5 * SECOND
"""A cluster's claim counts only if its event is logged within this time. After it, an unused claim can be taken."""


class _Invariants(Struct):
    """All the facts that a key can read."""

    pinned: Mapping[str, Any]

    def invariants(self) -> Mapping[str, Any]:
        return self.pinned


def key_of(spec: Effect, intent: Any, invariants: Mapping[str, Any]) -> str | None:
    """None if the effect has no `once_per`, or this intent gives no usable key."""
    try:
        values = [part.evaluate(cast(Facts, _Invariants(invariants)), intent) for part in spec.once_per]
    except FunctionHung:
        return None
    parts = [_as_text(item) for value in values for item in (value if type(value) is list and value else [value])]
    if not parts or not all(parts):
        return None
    key = parts[0] if len(parts) == 1 else sorted_json(parts).decode()
    return key if len(key) <= LONGEST_KEY else None


def _as_text(value: Any) -> str:
    """17, 17.0, "17" and " 17 " are one order. Case and leading zeros are kept, since many ids differ only in them."""
    if type(value) is float and value.is_integer():
        value = int(value)
    return normalize("NFC", str(value).strip()) if type(value) in (str, int, float) else ""


def granted(key: str, claimed_at: int | None = None) -> Validation:
    return Validation(validator=VALIDATOR, passed=True, key=key, claimed_at=claimed_at)


def refused(key: str, reason: str, held_by: str | None = None) -> Validation:
    return Validation(validator=VALIDATOR, passed=False, key=key, reason=reason, held_by=held_by)


def held(key: str, run: str, effect: str, data: EffectData) -> Validation:
    standing = f"{effect} is {data.status} since {format_time(data.since_at)}"
    return refused(key, f"the run {run} holds the key {shown(data.key)}: its {data.name} {standing}", run)


def with_verdict(group: ScopeRuns, event: EffectEvent, now: int) -> EffectEvent:
    """A logged verdict on the same key stands."""
    slot = group.slots.get(event.run) if event.status == "sent" else None
    data = slot.ledger.effects.get(event.effect) if slot and slot.ledger else None
    spec = group.plan.scope.effects.get(data.name or "") if data else None
    if not (slot and data and spec) or (own := key_of(spec, data.intent, slot.run.invariants)) is None:
        return event
    key = f"{spec.id}/{own}"
    if verdict_on(event, key):
        return event
    verdict = granted(key)
    for run, effect in group.keys.get(key, ()):
        holder = group.slots[run]
        forgotten = holder.run.forget_at is not None and holder.run.forget_at < now and not holder.run.unsettled
        if holder.ledger and not forgotten and (run, effect) != (event.run, event.effect):
            verdict = held(key, run, effect, holder.ledger.effects[effect])
    return replace(event, validations=(*event.validations, verdict))


def verdict_on(event: EffectEvent, key: str) -> Validation | None:
    return next((verdict for verdict in event.validations if verdict.key == key), None)


def missing_key(turn: Turn, spec: Effect, intent: Any) -> Iterator[str]:
    if spec.once_per and key_of(spec, intent, turn.run.invariants) is None:
        parts = " and ".join(part.text for part in spec.once_per)
        yield f"once_per has no key: {parts} must be a number, or a text of 1 to {LONGEST_KEY} characters"


def objections(turn: Turn, spec: Effect, event: EffectEvent, data: EffectData) -> Iterator[str]:
    """To sending it."""
    if (key := key_of(spec, data.intent, turn.run.invariants)) is None:
        yield from missing_key(turn, spec, data.intent)
    elif (verdict := verdict_on(event, f"{spec.id}/{key}")) is None:
        yield f"the once_per key {shown(key)} was not claimed: ask again under a new id"
    elif not verdict.passed:
        yield f"once_per refused: {verdict.reason}"
    elif verdict.claimed_at is not None and is_spent(verdict.claimed_at, data, turn.now):
        yield f"the claim of the once_per key {shown(key)} ran out before the gate saw it: ask again under a new id"


def failed_to_claim(event: EffectEvent, now: int) -> bool:
    """keystate could not claim the key, or not in time, though no other run is known to hold it."""
    return any(
        verdict.held_by is None and (not verdict.passed or is_spent(verdict.claimed_at or now, None, now))
        for verdict in event.validations
        if verdict.key is not None
    )


def is_spent(claimed_at: int, data: EffectData | None, clock: int) -> bool:
    """No event can be allowed on this claim any more. The API frees keys by the same test that the gate refuses by."""
    return clock > claimed_at + CLAIM_LASTS or (data is not None and data.claimed_at >= claimed_at)


def spend_claim(turn: Turn, event: EffectEvent) -> None:
    """Whatever the answer was, so that a refused send frees the key at once."""
    data = turn.ledger.effects.get(event.effect) if turn.ledger else None
    for verdict in event.validations:
        if data and verdict.claimed_at is not None and verdict.claimed_at > data.claimed_at:
            data.claimed_at = verdict.claimed_at
            turn.touched += (f"effect/{event.effect}",)


def index(group: ScopeRuns, turn: Turn) -> None:
    for key, effect in turn.keyed:
        data = turn.ledger.effects.get(effect) if turn.ledger else None
        group.index_key(key, turn.name, effect, held=data is not None and data.holds(key))
