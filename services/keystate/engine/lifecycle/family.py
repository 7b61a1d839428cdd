"""Parents and children. They can be on different partitions, so each tells the other only through the log."""

from typing import Any, Literal

from msgspec.structs import replace

from keystate.engine.calls import steps
from keystate.engine.policies.actions import action_id, run_identity
from keystate.engine.run import Family, Run
from keystate.engine.turn import Turn
from keystate.engine.values import shortened
from keystate.messages.events import ControlEvent, RunRef
from keystate.messages.log import ChildDetached, ChildEnded, ChildStarted, Derived, FromParent
from keystate.messages.records import ChildRecord, Outcome, PinnedRecord, Spend

MOST_CHILDREN = 2000
"""That have not ended."""
DEEPEST = 20


def of(run: Run) -> Family:
    if run.family is None:
        run.family = Family()
    return run.family


def record_pins(turn: Turn, reason: str | None = None) -> None:
    run = turn.run
    parent = run.family.parent if run.family else None
    turn.records.append(PinnedRecord(invariants=run.invariants, labels=run.labels, parent=parent, reason=reason))


def tell_start(turn: Turn) -> None:
    if turn.run.family and (parent := turn.run.family.parent):
        _send(turn, ChildStarted, parent, child=_own(turn), attempt=turn.run.attempt)


def tell_end(turn: Turn, outcome: Outcome, reason: str | None, by: ControlEvent | None) -> None:
    run, family = turn.run, turn.run.family
    if family is None:
        return
    if outcome == "aborted":
        tell_children(turn, "abort", by)
    elif run.paused_at is not None:
        tell_children(turn, "ended")
    if family.parent:
        spend, family.reported = run.spend().plus(family.reported or Spend(), -1), run.spend()
        facts = {"outcome": outcome, "reason": reason and shortened(reason, 500), "attempt": run.attempt}
        _send(
            turn, ChildEnded, family.parent, child=_own(turn), spend=spend, duration=turn.now - run.started_at, **facts
        )


def tell_children(
    turn: Turn, command: Literal["pause", "resume", "abort", "ended"], by: ControlEvent | None = None
) -> None:
    agent, note = (by.agent, by.note and shortened(by.note, 2000)) if by else (None, None)
    for child in turn.run.family.children.values() if turn.run.family else ():
        _send(turn, FromParent, child, parent=_own(turn), command=command, agent=agent, note=note)


def link(turn: Turn, entry: FromParent) -> None:
    """Ancestors are passed down, so a cycle shows however its runs race: one of them finds itself among its own."""
    family, own = of(turn.run), _own(turn)
    if entry.command == "detach":
        problem = entry.note
    elif own in entry.ancestors:
        problem = "that would make a cycle"
    elif len(entry.ancestors) >= DEEPEST:
        problem = f"a run can have at most {DEEPEST} ancestors"
    else:
        family.ancestors = entry.ancestors
        for child in family.children.values():
            _link(turn, child)
        return
    family.parent, family.ancestors = None, ()
    record_pins(turn, f"{entry.parent} cannot be its parent: {problem}")
    if entry.command == "link":
        _send(turn, ChildDetached, entry.parent, child=own, reason=problem)
        for child in family.children.values():
            _link(turn, child)


def child_started(turn: Turn, entry: ChildStarted) -> None:
    run, child, own = turn.run, entry.child, _own(turn)
    children = of(run).children
    if len(children) >= MOST_CHILDREN:
        problem = f"a run can have at most {MOST_CHILDREN:,} children at a time"
        turn.records.append(ChildRecord(child=child, status="detached", reason=problem))
        _send(turn, FromParent, child, parent=own, command="detach", note=problem)
        return
    of(run).batches += not children
    children[str(child)] = child
    turn.records.append(ChildRecord(child=child, status="started", attempt=entry.attempt))
    _link(turn, child)
    if run.outcome == "aborted" or run.paused_at is not None:
        _send(turn, FromParent, child, parent=own, command="abort" if run.outcome else "pause")


def child_detached(turn: Turn, entry: ChildDetached) -> None:
    of(turn.run).children.pop(str(entry.child), None)
    turn.records.append(ChildRecord(child=entry.child, status="detached", reason=entry.reason))


def child_ended(turn: Turn, entry: ChildEnded) -> None:
    run, spend = turn.run, entry.spend
    of(run).children.pop(str(entry.child), None)
    turn.records.append(
        ChildRecord(
            child=entry.child,
            status="ended",
            attempt=entry.attempt,
            outcome=entry.outcome,
            reason=entry.reason,
            cost=spend.cost,
            tokens=spend.tokens,
        )
    )
    run.inherited = spend.plus(run.inherited or Spend())
    if run.phase == "live":
        steps.count(turn, replace(entry.as_step(), group=f"children/{of(run).batches}"))
        spend = replace(spend, cost=0.0)
    steps.add_spend(run, spend)


def _link(turn: Turn, child: RunRef) -> None:
    family = of(turn.run)
    ancestors = (family.parent, *family.ancestors) if family.parent else ()
    _send(turn, FromParent, child, parent=_own(turn), command="link", ancestors=ancestors)


def _own(turn: Turn) -> RunRef:
    return RunRef(scope=turn.plan.scope.name, run=turn.name)


def _send(turn: Turn, kind: type[Derived], to: RunRef, **fields: Any) -> None:
    run = turn.run
    run.derived += 1
    entry_id = action_id(*run_identity(turn), run.seq, run.derived, turn.now)
    turn.derived += (kind(scope=to.scope, run=to.run, id=entry_id, **fields),)
