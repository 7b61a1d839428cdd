"""The gate between two agents."""

from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from typing import Any

from keystate.engine.calls import loops
from keystate.engine.calls.steps import note_caller
from keystate.engine.facts import RunFacts
from keystate.engine.gates import authority, checks
from keystate.engine.storage.ledger import HandoffData
from keystate.engine.turn import Turn
from keystate.engine.values import is_blank, same, shown, signature
from keystate.messages.events import HandoffEvent
from keystate.messages.records import GateRecord, Refusal
from keystate.messages.standing import Handoff
from keystate.messages.times import format_time
from keystate.rules.model import Edge, Expression, Scope


def objections(turn: Turn, event: HandoffEvent) -> Iterator[str]:
    yield from checks.may_not_act(turn)
    edge = turn.plan.scope.edges.get(event.edge)
    if edge is None:
        yield f"the scope declares no edge {shown(event.edge)}"
    if edge is None or turn.run.phase != "live":
        return
    yield from checks.unpinned(turn, turn.plan.scope)
    yield from _changed_invariants(turn, event)
    yield from _broken_terms(turn, edge, event, turn.now, turn.plan.scope)
    yield from checks.failed_validations(turn, edge.validators, event.validations)


def under_other_rules(facts: RunFacts, scope: Scope, event: HandoffEvent, today: int) -> list[str]:
    """Why this scope's edge would refuse a handoff of the run, whose states stay as its own rules have judged them.

    Validators are left out, and so are checks that read what those rules lack: `unjudged_checks` gives these.
    """
    turn = facts.turn
    if (edge := scope.edges.get(event.edge)) is None:
        return [f"the scope declares no edge {shown(event.edge)}"]
    unjudged = unjudged_checks(turn.plan.scope, scope, edge)
    edge = replace(edge, checks=tuple(check for check in edge.checks if check not in unjudged))
    return [*checks.unpinned(turn, scope), *_broken_terms(turn, edge, event, today, scope)]


def unjudged_checks(old: Scope, new: Scope, edge: Edge) -> list[Expression]:
    lacking = (new.states.keys() - old.states.keys()) | (new.stages.keys() - old.stages.keys())
    return [check for check in edge.checks if any(name in lacking for name, _ in check.reads)]


def _broken_terms(turn: Turn, edge: Edge, event: HandoffEvent, today: int, scope: Scope) -> Iterator[str]:
    """All that the edge itself asks, but for its validators. `today` says which deprecated versions have ended."""
    if edge.sender and event.agent and event.agent != edge.sender:
        yield f"{edge.id} starts at {edge.sender}, not at {event.agent}"
    yield from _broken_contract(edge, event, today)
    context = event.context or {}
    yield from (f"the context lacks its {part}" for part in edge.context if is_blank(context.get(part)))
    yield from (f"{before} must be passed first" for before in edge.after if before not in turn.run.edges_passed)
    if edge.checks:
        yield from checks.failed_checks(checks.facts_by_the_clock(turn), edge.checks, event.payload, context)
    yield from authority.against_grant(turn, scope, edge, event)


def conclude(turn: Turn, event: HandoffEvent, answer: GateRecord) -> None:
    """Completes the answer, and lets the run remember it."""
    run, edge = turn.run, turn.plan.scope.edges.get(event.edge)
    answer.edge, answer.contract_version = event.edge, event.contract_version
    if edge is not None and not answer.allowed:
        answer.owner, answer.runbook = edge.owner, edge.runbook
    if run.phase != "live":
        return
    if run.paused_at is None and (watching := turn.plan.breakers_of("edge", event.edge, None)):
        turn.counted = watching, not answer.allowed, event.time
    sender = event.agent or (edge.sender if edge else None)
    if sender:
        run.agent(sender).refused = not answer.allowed
    if turn.plan.detects_loops and answer.allowed:
        loops.note_handoff(turn, event, sender)
    if not answer.allowed:
        run.refusal = Refusal(edge=event.edge, reasons=list(answer.reasons), owner=answer.owner, runbook=answer.runbook)
    elif edge is not None:
        if edge.id not in run.edges_passed:
            run.edges_passed += (edge.id,)
        if edge.receiver:
            note_caller(run.agent(edge.receiver), sender)
        authority.note_grant(turn, edge, event)
        answer.authority, answer.handoff_hash = event.authority, _enter(turn, edge, event, sender).hash


def _enter(turn: Turn, edge: Edge, event: HandoffEvent, sender: str | None) -> Handoff:
    terms: dict[str, Any] = {
        "edge": edge.id,
        "payload": event.payload,
        "context": event.context or {},
        "authority": event.authority,
        "invariants": turn.run.invariants,
    }
    handoff = Handoff(
        **terms,
        agent=sender,
        time=format_time(turn.now),
        contract_version=edge.contract_version if event.contract_version is None else event.contract_version,
        hash=sha256(signature(terms)).hexdigest(),
    )
    ledger = turn.open_ledger()
    others = {name: data for name, data in (ledger.handoffs or {}).items() if name != edge.id}
    ledger.handoffs = others | {edge.id: HandoffData(turn.run.seq + len(turn.records), handoff)}
    turn.touched += (f"handoff/{edge.id}",)
    return handoff


def _changed_invariants(turn: Turn, event: HandoffEvent) -> Iterator[str]:
    pinned = turn.run.invariants
    for name, value in (event.invariants or {}).items():
        if name not in pinned:
            yield f"the invariant {shown(name)} was never pinned"
        elif not same(value, pinned[name]):
            yield f"the invariant {name} is pinned to {shown(pinned[name])}, not {shown(value)}"


def _broken_contract(edge: Edge, event: HandoffEvent, today: int) -> Iterator[str]:
    version, schema = event.contract_version, edge.schema
    if version is not None and version != edge.contract_version:
        if (old := edge.deprecated.get(version)) is None:
            yield f"contract version {version} is not accepted: use version {edge.contract_version}"
        elif today > old.until:
            yield f"contract version {version} ended at {format_time(old.until)}: use version {edge.contract_version}"
        else:
            schema = old.schema or schema
    yield from checks.misfit("payload", schema, event.payload)
