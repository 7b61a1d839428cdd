"""The gate between two agents."""

from collections.abc import Iterator

from keystate.engine.calls import loops
from keystate.engine.calls.steps import note_caller
from keystate.engine.gates import checks
from keystate.engine.turn import Turn
from keystate.engine.values import is_blank, same, shown
from keystate.messages.events import HandoffEvent
from keystate.messages.records import GateRecord, Refusal
from keystate.messages.times import format_time
from keystate.rules.model import Edge


def objections(turn: Turn, event: HandoffEvent) -> Iterator[str]:
    yield from checks.may_not_act(turn)
    edge = turn.plan.scope.edges.get(event.edge)
    if edge is None:
        yield f"the scope declares no edge {shown(event.edge)}"
    if edge is None or turn.run.phase != "live":
        return
    yield from checks.unpinned(turn)
    yield from _changed_invariants(turn, event)
    if edge.sender and event.agent and event.agent != edge.sender:
        yield f"{edge.id} starts at {edge.sender}, not at {event.agent}"
    yield from _broken_contract(turn, edge, event)
    context = event.context or {}
    yield from (f"the context lacks its {part}" for part in edge.context if is_blank(context.get(part)))
    yield from (f"{before} must be passed first" for before in edge.after if before not in turn.run.edges_passed)
    if edge.checks:
        yield from checks.failed_checks(checks.facts_by_the_clock(turn), edge.checks, event.payload, context)
    yield from checks.failed_validations(turn, edge.validators, event.validations)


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


def _changed_invariants(turn: Turn, event: HandoffEvent) -> Iterator[str]:
    pinned = turn.run.invariants
    for name, value in (event.invariants or {}).items():
        if name not in pinned:
            yield f"the invariant {shown(name)} was never pinned"
        elif not same(value, pinned[name]):
            yield f"the invariant {name} is pinned to {shown(pinned[name])}, not {shown(value)}"


def _broken_contract(turn: Turn, edge: Edge, event: HandoffEvent) -> Iterator[str]:
    version, schema = event.contract_version, edge.schema
    if version is not None and version != edge.contract_version:
        if (old := edge.deprecated.get(version)) is None:
            yield f"contract version {version} is not accepted: use version {edge.contract_version}"
        elif turn.now > old.until:
            yield f"contract version {version} ended at {format_time(old.until)}: use version {edge.contract_version}"
        else:
            schema = old.schema or schema
    yield from checks.misfit("payload", schema, event.payload)
