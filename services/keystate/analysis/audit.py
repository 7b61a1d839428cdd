"""A run's audit trail: who asked for, approved, sent and confirmed what, and whether its records are intact.

Records are taken as parsed JSON, not as their types: a field that was added or damaged must reach the hash.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from keystate.messages.chain import follows

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Entry:
    seq: int
    time: str
    agent: str | None
    text: str
    details: Json = field(default_factory=dict)


def trail(records: Iterable[Json]) -> list[Entry]:
    """What happened at the run's gates, and what people did to the run."""
    entries = []
    for record in records:
        tell = _TELLERS.get(str(record.get("kind")))
        if tell and (told := tell(record)):
            text, details = told
            given = {name: value for name, value in details.items() if value not in (None, {}, [])}
            entries.append(Entry(record["seq"], str(record.get("time")), record.get("agent"), text, given))
    return entries


def faults(records: Sequence[Json], latest: int | None = None, anchors: Iterable[str] = ()) -> list[str]:
    """What is wrong with the chain. `latest` is the run's own count of records; an anchor is a hash kept elsewhere."""
    found: list[str] = []
    lives = _lives(records)
    for number, life in enumerate(lives, 1):
        prefix = f"in run {number} of {len(lives)} under this id, " if len(lives) > 1 else ""
        found += [prefix + fault for fault in (*_disorder(life), *_breaks(life))]
        if (
            life is not lives[-1]
            and not has_ended(life)
            and any(record.get("kind") not in _UNSTARTED for record in life)
        ):
            found.append(f"{prefix}the records stop before its end")
    last = max((record["seq"] for record in lives[-1]), default=0)
    if latest is not None and last < latest:
        found.append(f"{_missing(last + 1, latest)} from the end")
    hashes = [record.get("hash") for record in records]
    found += [f"no record has the hash {anchor}" for anchor in anchors if anchor not in hashes]
    return found


def has_ended(records: Iterable[Json]) -> bool:
    """Whether its latest attempt has."""
    marks = [r["status"] for r in records if r.get("kind") == "run" and r.get("status") in ("started", "ended")]
    return marks[-1:] == ["ended"]


def _lives(records: Sequence[Json]) -> list[list[Json]]:
    """Once a run is forgotten its id is free again, and the next run under it counts from 1."""
    lives: list[list[Json]] = [[]]
    first = None
    for record in records:
        if record["seq"] == 1:
            if first is not None and record != first:
                lives.append([])
            first = record
        lives[-1].append(record)
    return lives


def _disorder(life: Sequence[Json]) -> Iterator[str]:
    seen = {record["seq"] for record in life[:1]}
    for before, record in pairwise(life):
        if record["seq"] in seen:
            yield f"record {record['seq']} is there twice"
        elif record["seq"] < before["seq"]:
            yield f"record {record['seq']} is out of order: it stands after record {before['seq']}"
        seen.add(record["seq"])


def _breaks(life: Sequence[Json]) -> Iterator[str]:
    previous: Json = {"seq": 0}
    for record in sorted({record["seq"]: record for record in life}.values(), key=lambda record: record["seq"]):
        seq = record["seq"]
        if seq > previous["seq"] + 1:
            yield f"{_missing(previous['seq'] + 1, seq - 1)}, so record {seq} cannot be checked"
        elif not follows(str(previous.get("hash") or ""), record):
            yield f"record {seq} was changed" + (f", or record {seq - 1} was replaced" if seq > 1 else "")
        previous = record


def _missing(first: int, last: int) -> str:
    return f"record {first} is missing" if first == last else f"records {first} to {last} are missing"


_UNSTARTED = ("verdict", "child")
"""The records that a run can have without having started."""

_CHALLENGE_DEEDS = {
    "open": "challenged",
    "answered": "gave evidence for",
    "withdrawn": "withdrew",
    "accepted": "accepted the evidence for",
    "upheld": "ruled against",
    "dismissed": "ruled for",
}

Told = tuple[str, Json] | None


def _pick(record: Json, *names: str) -> Json:
    return {name: record.get(name) for name in names}


def _of_run(record: Json) -> Told:
    text = f"the run {'was ' if record.get('status') not in ('started', 'ended') else ''}{record.get('status')}"
    if record.get("attempt"):
        text += f" (attempt {record['attempt']})"
    if record.get("outcome"):
        text += f": {record['outcome']}, {'verified' if record.get('verified') else 'not verified'}"
    return text, _pick(record, "reason", "note")


def _of_pinned(record: Json) -> Told:
    if record.get("invariants"):
        return "the invariants were pinned", _pick(record, "invariants", "parent")
    return ("the parent was named", _pick(record, "parent")) if record.get("parent") else None


def _of_gate(record: Json) -> Told:
    gate, claim, effect = record.get("gate"), record.get("claim"), record.get("effect")
    if record.get("replayed"):
        return None
    if not record.get("allowed"):
        asked = f"handoff at {record.get('edge')}" if gate == "handoff" else f"`{claim}` for {effect}"
        asked = f"challenge event for the claim {claim}" if gate == "challenge" else asked
        return f"REFUSED: {asked}", _pick(record, "reasons", "held_by")
    if gate == "handoff":
        granted = {"authority": "none"} if record.get("authority") == {} else _pick(record, "authority")
        return f"handed off at {record.get('edge')}", _pick(record, "contract_version", "handoff_hash") | granted
    if gate != "approval":
        return None  # The record of the effect or the challenge follows.
    review = record["review"] if isinstance(record.get("review"), dict) else {}
    text = (
        f"{'approved' if claim == 'approve' else 'rejected'} {effect}, {review.get('seconds')} s after it was planned"
    )
    return text, {"note": review.get("note"), **_pick(record, "evidence", "intent_hash", "evidence_hash")}


def _of_effect(record: Json) -> Told:
    text = f"{record.get('name') or 'effect'} {record.get('effect')} is {record.get('status')}: {record.get('reason')}"
    details = _pick(record, "intent", "recommendation", "receipt", "note")
    earlier = record.get("earlier_reviews")
    for review in earlier if isinstance(earlier, list) else ():
        if isinstance(review, dict):
            details[f"note of {review.get('agent')}"] = review.get("note")
    if record.get("intent") is not None or record.get("status") == "sent":
        details |= _pick(record, "intent_hash", "key")
    return text, details


def _of_challenge(record: Json) -> Told:
    deed = _CHALLENGE_DEEDS.get(str(record.get("status")), record.get("status"))
    text = f"{deed} the claim {record.get('claim')} of {record.get('author') or 'its sender'} at {record.get('edge')}"
    if record.get("agent") != record.get("challenger"):
        text += f", which {record.get('challenger')} challenged"
    return text, _pick(record, "statement", "counter_evidence", "missing_evidence", "evidence", "note")


_TELLERS = {"run": _of_run, "pinned": _of_pinned, "gate": _of_gate, "effect": _of_effect, "challenge": _of_challenge}
