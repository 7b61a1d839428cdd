"""Who is working on a run, and whether an operator's command is about the pause that they saw."""

from keystate.engine.turn import Turn
from keystate.messages.events import ControlEvent
from keystate.messages.records import IgnoredRecord, RunRecord


def claim(turn: Turn, event: ControlEvent) -> None:
    run, before = turn.run, turn.run.claimed_by
    run.claimed_by = event.agent or "an operator"
    for data in run.policies.values():
        data.claimed = bool(data.open)
    reason = None if before in (None, run.claimed_by) else f"it was taken over from {before}"
    turn.records.append(RunRecord(status="claimed", agent=event.agent, note=event.note, reason=reason))


def release(turn: Turn, event: ControlEvent) -> None:
    run, before = turn.run, turn.run.claimed_by
    if before is None:
        turn.records.append(IgnoredRecord(reason="not_claimed", detail="there is nothing to release: it has no claim"))
        return
    run.claimed_by = None
    for name, data in run.policies.items():
        policy = turn.plan.scope.policies.get(name)
        if data.claimed and policy and policy.type == "takeover":
            # Its wait may have run out under the claim, and handing a run back must not abort it on the spot.
            data.wait_ends = turn.now + policy.wait
        data.claimed = False
    reason = None if before == (event.agent or "an operator") else f"it was claimed by {before}"
    turn.records.append(RunRecord(status="released", agent=event.agent, note=event.note, reason=reason))


def refuse_outdated(turn: Turn) -> None:
    detail = "the run was paused again since you last saw it. Look at it again"
    turn.records.append(IgnoredRecord(reason="paused_again", detail=detail))
