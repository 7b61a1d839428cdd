"""The terms that gates have in common. Each check gives its reasons for a refusal."""

from collections.abc import Iterator, Sequence
from typing import Any

from keystate.engine.explain.conditions import values_read
from keystate.engine.facts import RunFacts
from keystate.engine.states import aggregator, computed
from keystate.engine.storage.snapshot import copy_of
from keystate.engine.turn import Cache, Turn
from keystate.engine.values import same
from keystate.messages.events import Validation
from keystate.rules.model import Expression, Scope, Validator, ValueSchema


def facts_by_the_clock(turn: Turn, own_effect: str | None = None) -> RunFacts:
    """The run as it stands this instant. Timers stop for an outage or a wait, but a gate must not trust stale data."""
    plan = turn.plan
    scratch = Turn(plan, turn.name, copy_of(turn.run), turn.ledger, Cache(plan.everything), turn.now, turn.now - 1)
    scratch.run.fresh_from = 0
    scratch.run.pass_time(scratch.passing)
    for commitment in scratch.run.commitments.values():
        if (
            not turn.run.waits
            and commitment.status == "promised"
            and commitment.due_at is not None
            and commitment.due_at < turn.now
        ):
            commitment.status = "overdue"
    for name, node in plan.states.items():
        # A state shows its last count until the next report, though the votes behind it may have expired.
        if node.spec.combine and (data := scratch.run.states[name]).observation:
            data.observation.short |= not computed.quorum_of(scratch, node, data)
    aggregator.update(scratch)
    scratch.own_effect = own_effect
    return RunFacts(scratch)


def not_live(turn: Turn) -> Iterator[str]:
    if turn.run.phase != "live":
        yield "the run is quarantined" if turn.run.phase == "quarantined" else "the run has ended"


def may_not_act(turn: Turn) -> Iterator[str]:
    yield from not_live(turn)
    if turn.run.paused_at is not None:
        yield "the run is paused"


def unpinned(turn: Turn, scope: Scope) -> Iterator[str]:
    for name in scope.invariants:
        if turn.run.invariants.get(name) is None:
            yield f"the invariant {name} is not pinned: the run's first start event must give it"


def misfit(what: str, schema: ValueSchema | None, value: Any) -> Iterator[str]:
    for objection in schema.objections(value) if schema else ():
        yield f"the {what} breaks its schema: {objection}"


def failed_checks(facts: RunFacts, checks: Sequence[Expression], *given: Any) -> Iterator[str]:
    for check in checks:
        if (result := check.evaluate(facts, *given)) is not True:
            values = values_read(facts.turn, facts, check)
            verdict = "is false" if result is False else "cannot be computed"
            yield f"the check {check.text} {verdict}{f' ({values})' if values else ''}"


def failed_validations(turn: Turn, validators: Sequence[Validator], verdicts: Sequence[Validation]) -> Iterator[str]:
    for verdict in verdicts:
        if not verdict.passed:
            yield f"{verdict.validator} refused{f': {verdict.reason}' if verdict.reason else ''}"
        elif verdict.invariants is not None and not same(verdict.invariants, turn.run.invariants):
            yield f"{verdict.validator} judged before the run's invariants were known: ask again under a new id"
    for validator in validators:
        if all(verdict.validator != validator.name for verdict in verdicts):
            yield f"{validator.name} gave no verdict"
