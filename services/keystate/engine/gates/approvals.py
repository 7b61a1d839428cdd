"""People's decisions on planned effects, bound to the intent and to the evidence that they were shown."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from keystate.engine.facts import RunFacts
from keystate.engine.gates import checks, effects
from keystate.engine.lifecycle import waits
from keystate.engine.storage.ledger import EffectData
from keystate.engine.turn import Turn
from keystate.engine.values import shown, signature
from keystate.messages.events import ApprovalEvent, EffectEvent
from keystate.messages.records import EffectRecord, GateRecord, Review
from keystate.messages.times import SECOND, format_duration, format_time
from keystate.rules.model import Approval

_LONGEST_EVIDENT_VALUE = 1024


def is_needed(approval: Approval, facts: RunFacts, intent: Any) -> bool:
    return approval.when is None or approval.when.evaluate(facts, intent) is not False


def ask(turn: Turn, event: EffectEvent, data: EffectData, approval: Approval, facts: RunFacts) -> EffectRecord:
    """Freezes what reviewers will see, and calls them."""
    data.evidence = _evidence(event, facts)
    data.evidence_hash = sha256(signature(data.evidence)).hexdigest()
    data.recommendation, data.blind = event.recommendation, approval.blind
    # The time of planning is part of the draw, so that an agent cannot pick an id that escapes a second review.
    draw = int.from_bytes(sha256(f"{data.intent_hash} {turn.now}".encode()).digest()[:4]) / 2**32
    data.reviews_needed = 2 if draw < approval.second_review else 1
    data.due_at = turn.now + approval.expires

    whom = " or ".join(approval.approvers) or "a person"
    twice = ", and a second review," if data.reviews_needed > 1 else ""
    needs = f"needs the approval of {whom}{twice} within {format_duration(approval.expires)}"
    record = effects.move(turn, event.effect, data, "planned", f"it {needs}")
    record.evidence_hash = data.evidence_hash
    record.recommendation = None if data.blind else data.recommendation
    reason = f"{effects.label(event.effect, data)} {needs}: {shown(data.intent)}"
    effects.tell(turn, "alert", "approval_needed", event.effect, data, reason)
    waits.begin_approval(turn, event.effect, data, f"the approval of {effects.label(event.effect, data)}")
    return record


def approvers(turn: Turn, data: EffectData) -> tuple[str, ...]:
    spec = turn.plan.scope.effects.get(data.name or "")
    return spec.approval.approvers if spec and spec.approval else ()


def objections(turn: Turn, event: ApprovalEvent) -> Iterator[str]:
    yield from checks.not_live(turn)
    data = effects.find(turn, event.effect)
    if data is None or data.status != "planned":
        yield f"{event.effect} {f'is {data.status}' if data else 'was never planned'}, and waits for no decision"
        return
    if event.intent_hash != data.intent_hash:
        yield "the intent_hash is not that of the planned intent: look at the effect again"
    if event.evidence_hash is not None and event.evidence_hash != data.evidence_hash:
        yield "the evidence_hash is not that of the effect's evidence: look at the effect again"
    if not event.agent:
        yield "a decision must name its agent"
    elif event.agent == data.planned_by:
        yield f"{event.agent} planned this effect, and cannot decide on it"
    elif (allowed := approvers(turn, data)) and event.agent not in allowed:
        yield f"{event.agent} is not among its approvers: {', '.join(allowed)}"
    elif any(review.agent == event.agent for review in data.reviews):
        yield f"{event.agent} has decided already: the second review needs another person"
    yield from checks.failed_validations(turn, (), event.validations)


def conclude(turn: Turn, event: ApprovalEvent, answer: GateRecord) -> None:
    """Counts an allowed decision, and completes the answer."""
    if answer.allowed and event.agent and (data := effects.find(turn, event.effect)):
        seconds = (turn.now - (data.planned_at or 0)) / SECOND
        answer.evidence = data.evidence
        review = Review(
            agent=event.agent, decision=event.decision, time=format_time(turn.now), seconds=seconds, note=event.note
        )
        data.reviews.append(review)
        answer.review = shown_reviews(data)[-1]
        turn.touched += (f"effect/{event.effect}",)
        if _is_decided(data):
            _decide(turn, event, data)
    answer.claim = event.decision
    tell_standing(turn, event.effect, None, answer)


def tell_standing(turn: Turn, effect: str, name: str | None, answer: GateRecord) -> None:
    answer.effect = effect
    if data := effects.find(turn, effect):
        answer.status, answer.intent_hash, answer.evidence_hash = data.status, data.intent_hash, data.evidence_hash
        answer.wait, name = data.status == "planned", data.name
    if not answer.allowed and (spec := turn.plan.scope.effects.get(name or "")):
        answer.owner, answer.runbook = spec.owner, spec.runbook


def withholds(data: EffectData) -> bool:
    """A plan that expired undecided can be planned again, so only a decision ends the secrecy of a blind review."""
    return data.blind and not _is_decided(data)


def shown_reviews(data: EffectData) -> list[Review]:
    """What records and standings may hold. A record reaches every stream and export, and its hash forbids edits."""
    return [replace(review, note=None) for review in data.reviews] if withholds(data) else data.reviews


def _is_decided(data: EffectData) -> bool:
    return bool(data.reviews) and (data.reviews[-1].decision == "reject" or len(data.reviews) >= data.reviews_needed)


def _decide(turn: Turn, event: ApprovalEvent, data: EffectData) -> None:
    past = {"approve": "approved", "reject": "rejected"}
    reason = " and ".join(f"{past[review.decision]} by {review.agent}" for review in data.reviews)
    record = effects.move(turn, event.effect, data, "authorized" if event.decision == "approve" else "denied", reason)
    record.agent, record.note, record.evidence_hash = event.agent, event.note, data.evidence_hash
    if data.blind:
        record.recommendation = data.recommendation
        record.earlier_reviews = tuple(review for review in data.reviews[:-1] if review.note)
    told = f"{effects.label(event.effect, data)} was {reason}{f': {event.note}' if event.note else ''}"
    effects.tell_planner(turn, past[event.decision], event.effect, data, told, event.note)


def _evidence(event: EffectEvent, facts: RunFacts) -> dict[str, Any]:
    run = facts.turn.run
    states = {}
    for state, data in run.states.items():
        value = facts.state(state, "value")
        brief = value if len(signature(value)) <= _LONGEST_EVIDENT_VALUE else shown(value)
        states[state] = {"status": data.status, "value": brief}
    evidence = {"intent": event.intent, "facts": event.evidence, "invariants": run.invariants, "states": states}
    if disputed := facts.turn.ledger.open_challenges() if facts.turn.ledger else ():
        evidence["open_challenges"] = [{"claim": each.claim, "challenger": each.challenger} for each in disputed]
    return evidence
