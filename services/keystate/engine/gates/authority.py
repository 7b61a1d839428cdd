"""Authority: the effects that a handoff lets its receiver plan. Along a chain of handoffs it can only narrow."""

from collections.abc import Iterator, Mapping
from typing import Any

from keystate.engine.run import Run
from keystate.engine.turn import Turn
from keystate.engine.values import is_number, shown
from keystate.messages.events import HandoffEvent
from keystate.rules.model import Edge, Scope

Authority = Mapping[str, Mapping[str, float] | None]
"""By effect, the upper limit of each field of the intent. A nested field is named as in `price.amount`."""

_EXAMPLE = '{"refund": {"amount": 100}}'


def against_grant(turn: Turn, scope: Scope, edge: Edge, event: HandoffEvent) -> Iterator[str]:
    sender, grant = event.agent or edge.sender, event.authority
    if grant is None:
        if edge.needs_authority:
            yield f"{edge.id} requires authority, such as {_EXAMPLE}, or {{}} to grant none"
    elif edge.receiver is None:
        yield f"{edge.id} has no `to`, so there is no agent to grant authority to"
    elif sender is None:
        yield "a handoff with authority must name its agent"
    elif faults := list(_malformed(scope, grant)):
        yield from faults
    elif (own := _held_by(turn.run, scope, sender)) is not None:
        for name, limits in grant.items():
            if name not in own:
                yield f"{sender} holds no authority for {name}, so it cannot grant any"
            for field, most in (own.get(name) or {}).items():
                if (given := (limits or {}).get(field)) is None or given > most:
                    asked = "no limit" if given is None else shown(given)
                    yield f"{sender} holds {name} up to {field} {shown(most)}, and cannot grant {asked}"


def note_grant(turn: Turn, edge: Edge, event: HandoffEvent) -> None:
    if event.authority is not None and edge.receiver:
        turn.run.authority = (turn.run.authority or {}) | {edge.receiver: event.authority}


def against_effect(turn: Turn, agent: str | None, name: str, intent: Any) -> Iterator[str]:
    if agent is None:
        if turn.run.authority or any(edge.needs_authority for edge in turn.plan.scope.edges.values()):
            yield "authority limits the agents of this run, so a plan must name its agent"
    elif (own := _held_by(turn.run, turn.plan.scope, agent)) is not None:
        if name not in own:
            yield f"{agent} holds no authority for {name}: a handoff must grant it"
        for field, most in (own.get(name) or {}).items():
            if not is_number(value := _field(intent, field)) or value > most:
                found = shown(value) if is_number(value) else f"{shown(value)}, which is not a number"
                yield f"{agent} holds {name} up to {field} {shown(most)}, and the intent has {found}"


def _held_by(run: Run, scope: Scope, agent: str) -> Authority | None:
    """None if nothing limits the agent."""
    if run.authority and agent in run.authority:
        return run.authority[agent]
    edges = scope.edges
    for edge in edges.values():
        # An edge that comes after one of the agent's own leads back to it, and must not keep it from starting.
        if edge.needs_authority and edge.receiver == agent and all(edges[it].sender != agent for it in edge.after):
            return {}
    return None


def _malformed(scope: Scope, grant: Mapping[str, Any]) -> Iterator[str]:
    for name, limits in grant.items():
        if name not in scope.effects:
            yield f"the authority names {shown(name)}, and the scope declares no such effect"
        elif limits is not None and not (isinstance(limits, dict) and all(map(is_number, limits.values()))):
            yield f"the authority for {name} must give a number for each field, as in {_EXAMPLE}"


def _field(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value
