"""What a validator's answer means. Each gives its objections, so none means that it passed."""

from collections.abc import Mapping

LONGEST_REASON = 1000


class Unjudged(Exception):
    """The validator could not answer, so the gate refuses. The text is shown to the sender, and holds no secret."""


def objections_in(answer: object) -> list[str]:
    """Only a clear yes passes: true, or an empty list of objections."""
    if isinstance(answer, bool):
        return [] if answer else ["it said no"]
    if isinstance(answer, str):
        return [answer or "it said no"]
    if isinstance(answer, list | tuple | set | frozenset):
        return [_text(objection) for objection in answer]
    if isinstance(answer, Mapping) and isinstance(answer.get("allow"), bool):
        return [] if answer["allow"] else objections_in(answer.get("reasons") or False) or ["it said no"]
    given = "nothing" if answer is None else f"a value of type {type(answer).__name__}"
    raise Unjudged(f"it gave {given}, and must give true, false, a reason or a list of reasons")


def reason_of(objections: list[str]) -> str | None:
    """One text that can be logged, or None if there is no objection."""
    if not objections:
        return None
    reason = "; ".join(objections).encode(errors="backslashreplace").decode()
    return reason if len(reason) <= LONGEST_REASON else f"{reason[: LONGEST_REASON - 1]}…"


def _text(objection: object) -> str:
    return str(objection.get("msg", objection) if isinstance(objection, Mapping) else objection)
