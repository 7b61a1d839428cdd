"""Challenges of the claims in a handoff's context. Only the right party can close one."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from keystate.engine.gates import checks
from keystate.engine.storage.ledger import ChallengeData
from keystate.engine.turn import Turn
from keystate.engine.values import is_blank, same, shortened, shown, signature
from keystate.messages.events import ChallengeEvent
from keystate.messages.records import ChallengeRecord, GateRecord
from keystate.messages.standing import ChallengeStanding, Handoff
from keystate.messages.times import format_time

MOST_CHALLENGES = 200
_LONGEST_NOTE = 2000
_WHO_MAY = {
    "answered": "the claim's author can answer",
    "withdrawn": "the claim's author can withdraw it",
    "accepted": "the challenger can accept the author's evidence",
    "upheld": "an operator who is neither the author nor the challenger can rule",
    "dismissed": "an operator who is neither the author nor the challenger can rule",
}


def objections(turn: Turn, event: ChallengeEvent) -> Iterator[str]:
    yield from checks.not_live(turn)
    if not event.agent:
        yield "a challenge must name its agent"
    elif turn.run.phase == "live":
        yield from _against_opening(turn, event) if event.status == "open" else _against_reply(turn, event)


def conclude(turn: Turn, event: ChallengeEvent, answer: GateRecord) -> None:
    answer.claim = event.claim
    if not (answer.allowed and event.agent):
        return
    note = event.note and shortened(event.note, _LONGEST_NOTE)
    if event.status != "open":
        for number, old in _open_to(turn, event).items():
            answered = event.status == "answered"
            evidence, closed_by = (event.evidence, None) if answered else (old.evidence, event.agent)
            changed = replace(old, status=event.status, evidence=evidence, closed_by=closed_by, note=note)
            _store(turn, event, number, changed).evidence = event.evidence
    elif found := _find_claim(turn, event):
        handoff, statement = found
        challenge = ChallengeStanding(
            claim=event.claim,
            status="open",
            edge=handoff.edge,
            statement=statement if len(signature(statement)) <= turn.plan.limits.value_bytes else shown(statement),
            author=handoff.agent,
            challenger=event.agent,
            since=format_time(turn.now),
            counter_evidence=event.counter_evidence,
            missing_evidence=event.missing_evidence,
            note=note,
        )
        record = _store(turn, event, _number_for(turn, event, handoff), challenge)
        record.statement = challenge.statement
        record.counter_evidence, record.missing_evidence = event.counter_evidence, event.missing_evidence


def _against_opening(turn: Turn, event: ChallengeEvent) -> Iterator[str]:
    if is_blank(event.counter_evidence) and is_blank(event.missing_evidence):
        yield "a challenge needs counter_evidence, or the missing_evidence that the author would have to show"
    if (found := _find_claim(turn, event)) is None:
        known = shortened(", ".join(dict.fromkeys(name for each in _handoffs(turn) for name in _claims(each))), 200)
        place = f"the latest handoff at {event.edge} has no" if event.edge else "no edge's latest handoff has a"
        yield f"{place} claim with the id {shown(event.claim)}. The run's claims are: {known or 'none'}"
    elif found[0].agent == event.agent:
        yield f"{event.agent} made this claim, and cannot challenge it"
    elif _number_for(turn, event, found[0]) >= MOST_CHALLENGES:
        yield f"the run already has {MOST_CHALLENGES} challenges, which is the limit"


def _against_reply(turn: Turn, event: ChallengeEvent) -> Iterator[str]:
    if not _open_on(turn, event):
        yield f"no challenge of {shown(event.claim)} is open"
    elif not (own := _open_to(turn, event)):
        yield f"only {_WHO_MAY[event.status]}"
    elif event.status == "answered" and is_blank(event.evidence):
        yield "an answer needs evidence"
    elif event.status == "accepted" and any(each.status != "answered" for each in own.values()):
        yield "the author has not answered with evidence yet"


def _all(turn: Turn) -> dict[int, ChallengeStanding]:
    return {data.order: data.challenge for data in (turn.ledger.challenges or {}).values()} if turn.ledger else {}


def _open_on(turn: Turn, event: ChallengeEvent) -> dict[int, ChallengeStanding]:
    return {
        number: each
        for number, each in _all(turn).items()
        if each.is_open and each.claim == event.claim and event.edge in (None, each.edge)
    }


def _open_to(turn: Turn, event: ChallengeEvent) -> dict[int, ChallengeStanding]:
    """The open challenges that this agent may give this status."""

    def may(challenge: ChallengeStanding) -> bool:
        if event.status in ("upheld", "dismissed"):
            return event.agent not in (challenge.author, challenge.challenger)
        return event.agent == (challenge.challenger if event.status == "accepted" else challenge.author)

    return {number: each for number, each in _open_on(turn, event).items() if may(each)}


def _number_for(turn: Turn, event: ChallengeEvent, handoff: Handoff) -> int:
    """Challenging a claim again, as after an answer that does not convince, takes the place of the open challenge."""
    for number, each in _all(turn).items():
        if each.is_open and (each.claim, each.challenger, each.author) == (event.claim, event.agent, handoff.agent):
            return number
    return len(_all(turn))


def _store(turn: Turn, event: ChallengeEvent, number: int, challenge: ChallengeStanding) -> ChallengeRecord:
    ledger = turn.open_ledger()
    ledger.challenges = (ledger.challenges or {}) | {str(number): ChallengeData(number, challenge)}
    turn.touched += (f"challenge/{number}",)
    turn.run.open_challenges = len(ledger.open_challenges())
    record = ChallengeRecord(
        claim=challenge.claim,
        status=challenge.status,
        edge=challenge.edge,
        author=challenge.author,
        challenger=challenge.challenger,
        agent=event.agent,
        note=event.note,
    )
    turn.records.append(record)
    return record


def _handoffs(turn: Turn) -> list[Handoff]:
    return [data.handoff for data in (turn.ledger.handoffs or {}).values()] if turn.ledger else []


def _find_claim(turn: Turn, event: ChallengeEvent) -> tuple[Handoff, Any] | None:
    """The latest claim with this id, after the handoff that first made it: passing a claim on makes no author."""
    having = [(each, claims[event.claim]) for each in _handoffs(turn) if event.claim in (claims := _claims(each))]
    named = [claim for each, claim in having if event.edge in (None, each.edge)]
    return next(found for found in having if same(found[1], named[-1])) if named else None


def _claims(handoff: Handoff) -> dict[str, Any]:
    """`claims` is a list of objects that have an `id`, or a map from ids."""
    claims = handoff.context.get("claims")
    if not isinstance(claims, list):
        return claims if isinstance(claims, dict) else {}
    return {str(each["id"]): each for each in claims if isinstance(each, dict) and type(each.get("id")) in (str, int)}
