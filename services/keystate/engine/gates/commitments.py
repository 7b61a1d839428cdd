"""Promises between agents. Only those that are not fulfilled are kept."""

from typing import Literal

from keystate.engine.run import CommitmentData
from keystate.engine.turn import Outgrown, Turn
from keystate.messages.events import CommitmentEvent
from keystate.messages.records import CommitmentRecord
from keystate.messages.times import format_time

MOST_OPEN = 2000


def note(turn: Turn, event: CommitmentEvent) -> None:
    kept = turn.run.commitments
    old = kept.get(event.commitment) or CommitmentData("promised", event.agent, None, None)
    due_at = event.due if event.due_in is None else turn.time_of(event.time) + event.due_in
    data = CommitmentData(
        "partial" if event.status == "partial" else "promised",
        old.agent,
        event.to or old.to,
        old.due_at if due_at is None else due_at,
    )
    if event.status == "fulfilled":
        kept.pop(event.commitment, None)
    else:
        kept[event.commitment] = data
    if len(kept) > MOST_OPEN:
        raise Outgrown(f"it has more than {MOST_OPEN} commitments that are not fulfilled")
    _record(turn, event.commitment, event.status, data)


def pass_time(turn: Turn) -> None:
    for name, data in turn.run.commitments.items():
        if data.status == "promised" and data.due_at is not None and data.due_at <= turn.run.passed_at:
            data.status = "overdue"
            _record(turn, name, "overdue", data)


def _record(
    turn: Turn, name: str, status: Literal["promised", "fulfilled", "partial", "overdue"], data: CommitmentData
) -> None:
    due = None if data.due_at is None else format_time(data.due_at)
    turn.records.append(CommitmentRecord(commitment=name, status=status, agent=data.agent, to=data.to, due=due))
