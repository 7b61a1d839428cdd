"""An effect as its reviewer reads it in a terminal."""

import json
import shlex
from collections.abc import Iterator

from keystate.cli import ledger
from keystate.cli.ledger import Json
from keystate.engine.values import shortened

_LONGEST_CALL_VALUE = 160


def lines(detail: Json) -> Iterator[str]:
    """Takes the answer of an effect's route. Warnings come last, next to the question that follows them."""
    yield from _case(detail["scope"], detail["run"], detail["effect"], detail["standing"])
    if detail["calls"]:
        everything = shlex.join(["keystate", "calls", "--full", "--", detail["scope"], detail["run"]])
        which = f"The last {len(detail['calls'])} calls" if detail["more_calls"] else "Calls"
        yield from ("", f"{which} before it was planned (in full: {everything})")
        for call in detail["calls"]:
            yield from _call(call)
    if refused := detail["standing"]["refused_receipts"]:
        yield from ("", "Receipts that were refused")
        for each in refused:
            yield f"  {each['time']}  from {each['agent'] or 'an agent'}"
            yield from ledger.labelled({"receipt": each["receipt"], "why": each["reason"]}, 4, as_json=["receipt"])
    if detail["same_key"]:
        more = detail["same_key_total"] - len(detail["same_key"])
        yield from ("", f"Other effects with the same key{f' ({more} more not shown)' if more else ''}")
        for row in detail["same_key"]:
            yield f"  {row['effect']}, of run {row['run']}, is {row['status']} since {row['since']}"
            yield from ledger.labelled({"intent": row["intent"]}, 4, as_json=["intent"])
    if detail["open_challenges"]:
        yield from ("", "Open challenges")
        for challenge in detail["open_challenges"]:
            yield from ledger.challenge_lines(challenge, 2)


def _call(call: Json) -> Iterator[str]:
    name = f"{'model ' if call['type'] == 'model' else ''}{call['name'] or 'unnamed'}"
    yield f"  {call['time']}  {name}" + (f", by {call['agent']}" if "agent" in call else "")
    parts = {"in": "input", "out": "output", "error": "error"}
    texts = {label: json.dumps(call[part], ensure_ascii=False) for label, part in parts.items() if part in call}
    yield from ledger.labelled({label: shortened(text, _LONGEST_CALL_VALUE) for label, text in texts.items()}, 4)


def _case(scope: str, run: str, effect: str, standing: Json) -> Iterator[str]:
    evidence = standing.get("evidence") or {}
    withheld = standing.get("withheld")
    reviews = [_review(review) for review in standing.get("reviews", ())]
    needed = standing.get("reviews_needed", 0)
    states = {name: _state(state) for name, state in evidence.get("states", {}).items()}
    yield f"{standing['name'] or 'effect'} {effect}, of run {run} in {scope}, is {standing['status']}"
    about = {
        "intent": standing["intent"],
        "facts": evidence.get("facts"),
        "invariants": evidence.get("invariants") or None,
        "states": states or None,
        "recommendation": "hidden until it is approved or rejected (blind review)"
        if withheld
        else standing.get("recommendation"),
        "planned by": standing["planned_by"],
        "expires": standing.get("expires_at"),
        "approvers": ", ".join(standing.get("approvers", ())) or None,
        "reviews": "; ".join([f"{len(reviews)} of {needed}", *reviews]) if reviews or needed > 1 else None,
        "key": standing.get("key"),
        "receipt": standing.get("receipt"),
        "intent hash": standing["intent_hash"],
        "evidence hash": standing.get("evidence_hash"),
    }
    yield from ledger.labelled(about, as_json=("intent", "facts", "receipt"))


def _state(state: Json) -> object:
    return state["status"] if state.get("value") is None else [state["status"], state["value"]]


def _review(review: Json) -> str:
    note = f" ({review['note']})" if review.get("note") else ""
    return f"{review['agent']} {'approved' if review['decision'] == 'approve' else 'rejected'}{note}"
