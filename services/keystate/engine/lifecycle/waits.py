"""A run that waits for a user or an approval. Its time stands still, and what it hears is judged as usual."""

from collections.abc import Sequence

from keystate.engine.run import NEVER, UNKNOWN, Wait
from keystate.engine.storage.ledger import EffectData
from keystate.engine.turn import Outgrown, Turn
from keystate.engine.values import shortened
from keystate.messages.events import WaitEvent
from keystate.messages.records import IgnoredRecord, WaitRecord
from keystate.messages.times import DAY, format_time

DEFAULT_LENGTH = 7 * DAY
MOST_OPEN = 2000
_LONGEST = 3650 * DAY


def note(turn: Turn, event: WaitEvent) -> None:
    reason = shortened(event.reason, 200) if event.reason else None
    if event.status == "started":
        length = DEFAULT_LENGTH if event.until_in is None else event.until_in
        until_at = turn.time_of(event.time) + length if event.until is None else event.until
        _begin(turn, Wait(event.agent, reason, turn.now, min(max(until_at, turn.now), turn.now + _LONGEST)))
        return
    own = _of_agent(turn, event.agent)
    # With only one to choose from, the reason may as well say how the wait ended.
    if over := [wait for wait in own if reason in (None, wait.reason) or len(own) == 1]:
        _end(turn, over)
    else:
        others = "; ".join(_in_words(wait) for wait in turn.run.waits)
        detail = f"no wait has this agent and reason. Open: {others}" if others else "the run is not waiting"
        turn.records.append(IgnoredRecord(reason="not_waiting", detail=shortened(detail, 500)))


def begin_approval(turn: Turn, effect: str, data: EffectData, reason: str) -> None:
    _begin(turn, Wait(data.planned_by, reason, turn.now, data.due_at or turn.now, effect))


def end_approval(turn: Turn, effect: str | None = None) -> None:
    """Without an effect: of all of them, because the run is evidently working on."""
    if turn.run.waits:
        turn.run.heard_at = turn.now  # After an expiry, the agent must have time to hear of it.
        _end(turn, [wait for wait in turn.run.waits if wait.effect is not None and effect in (None, wait.effect)])


def end_on_start(turn: Turn, agent: str | None) -> None:
    _end(turn, _of_agent(turn, agent))


def pass_time(turn: Turn) -> None:
    _end(turn, [wait for wait in turn.run.waits if wait.until_at <= turn.run.passed_at], timed_out=True)


def _of_agent(turn: Turn, agent: str | None) -> list[Wait]:
    return [wait for wait in turn.run.waits if wait.effect is None and (agent is None or wait.agent in (None, agent))]


def _begin(turn: Turn, wait: Wait) -> None:
    run = turn.run
    others = []
    for old in run.waits:
        if (old.agent, old.reason, old.effect) == (wait.agent, wait.reason, wait.effect):
            wait.since_at = old.since_at
        else:
            others.append(old)
    if len(others) >= MOST_OPEN:
        raise Outgrown(f"it has more than {MOST_OPEN} waits that are not over")
    if not run.waits:
        run.waiting_at = turn.now
    run.waits = (*others, wait)
    reschedule(turn)
    until = format_time(wait.until_at)
    turn.records.append(
        WaitRecord(
            status="started", agent=wait.agent, reason=wait.reason, until=until, effect=wait.effect, waiting=True
        )
    )


def _end(turn: Turn, over: Sequence[Wait], *, timed_out: bool = False) -> None:
    if not over:
        return
    run = turn.run
    run.waits = tuple(wait for wait in run.waits if wait not in over)
    turn.records += [
        WaitRecord(
            status="over",
            agent=wait.agent,
            reason=wait.reason,
            effect=wait.effect,
            timed_out=timed_out,
            waiting=bool(run.waits),
        )
        for wait in over
    ]
    reschedule(turn)
    if run.waits:
        return
    began = run.waiting_at or 0
    run.waiting_at = None
    run.restart_clock(began, turn.now)
    for name, state in run.states.items():
        if state.blocked_until is not None:
            state.blocked_until = turn.now + (turn.plan.scope.states[name].ttl or 0)
    for commitment in run.commitments.values():
        if commitment.status == "promised" and commitment.due_at is not None:
            commitment.due_at += turn.now - began


def reschedule(turn: Turn) -> None:
    """For when a wait, or a pause by the parent, begins or ends. Nothing goes stale during either.

    Afterwards each state has a whole ttl, or it could go stale before its agent is back at work.
    """
    run = turn.run
    run.fresh_from = NEVER if run.waits or (run.family and run.family.paused_by_parent) else turn.now
    turn.cache.marked = turn.plan.everything
    turn.cache.timer_at = turn.cache.slack_at = UNKNOWN


def _in_words(wait: Wait) -> str:
    return f"{wait.agent or 'the run'} waits{f' for {wait.reason}' if wait.reason else ''}"
