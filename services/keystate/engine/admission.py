"""Whether an event fits the rules at all."""

from collections.abc import Collection
from difflib import get_close_matches

from keystate.engine.values import shortened
from keystate.messages.events import AckEvent, Event, StageEvent, StartEvent, StateEvent
from keystate.messages.log import Derived
from keystate.rules.model import Scope


def objection(scope: Scope | None, event: Event | Derived) -> str | None:
    if scope is None:
        return f"there is no scope {_quoted(event.scope)}. Check its spelling, and that its rules are loaded"
    if type(event) is StateEvent:
        state = scope.states.get(event.state) or scope.states.get(scope.former_names.get(event.state, ""))
        if state is None:
            return _unknown(scope, "state", event.state, scope.states)
        if state.derive:
            return f"{state.id} is derived from other values, and cannot be reported"
        if state.producers and event.agent not in state.producers:
            producers = " or ".join(state.producers)
            if event.agent is not None:
                return f"{state.id} is reported by {producers}, not by {_quoted(event.agent)}"
            if state.combine:
                # A nameless report could stand in for a voter who never spoke.
                return f"{state.id} combines the values of several agents. Set `agent` to {producers}"
    elif type(event) is StageEvent and event.stage not in scope.stages:
        return _unknown(scope, "stage", event.stage, scope.stages)
    elif type(event) is AckEvent and event.action is None and event.policy not in scope.policies:
        return _unknown(scope, "policy", event.policy or "", scope.policies)
    elif (
        type(event) is StartEvent and event.parent and (event.parent.scope, event.parent.run) == (scope.name, event.run)
    ):
        return "a run cannot be its own parent. Give the child an id of its own"
    return None


def _unknown(scope: Scope, what: str, name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, known, n=1)
    hint = f"Did you mean '{close[0]}'?" if close else f"It has: {shortened(', '.join(known), 200) or 'none'}"
    return f"scope {scope.name} has no {what} {_quoted(name)}. {hint}"


def _quoted(name: str) -> str:
    return repr(shortened(name, 100))
