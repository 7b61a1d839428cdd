"""What the names in an expression can stand for."""

from collections.abc import Collection
from dataclasses import dataclass

from keystate.rules.expressions.syntax import CONSTANTS
from keystate.rules.model import MODEL_MEMBERS, RUN_MEMBERS, STAGE_MEMBERS, STATE_MEMBERS, STEP_MEMBERS
from keystate.rules.problems import closest, quoted, suggestion

MAPS = ("invariants", "labels")
RESERVED = ("run", "step", *MAPS)
EFFECT_MEMBERS = ("name", "status", "intent")
READING = ("value", "confidence")
HANDOFF = ("payload", "context")
INTENT = ("intent",)
RECEIPT = ("receipt", "intent")
_HOMES = {
    **dict.fromkeys(READING, "in a state's criteria and score. Name the state, as in `quality.{name}`"),
    **dict.fromkeys(HANDOFF, "in an edge's checks"),
    **dict.fromkeys(INTENT, "in an effect's checks and approval"),
    "receipt": "in the checks under an effect's `receipt`",
}


@dataclass(frozen=True, slots=True)
class Vocabulary:
    """What a scope declares."""

    states: Collection[str] = ()
    stages: Collection[str] = ()
    forecasts: Collection[str] = ()
    """The states that have a `forecast`."""
    breakers: Collection[str] = ()

    def means_breakers(self, name: str) -> bool:
        """`breakers` is not reserved, since released scopes may have a state or a stage of this name."""
        return name == "breakers" and name not in self.states and name not in self.stages

    def members(self, name: str) -> tuple[str, ...] | None:
        if name in ("run", "step"):
            return RUN_MEMBERS if name == "run" else STEP_MEMBERS
        if name in self.states or name in self.stages:
            return STATE_MEMBERS if name in self.states else STAGE_MEMBERS
        # It is not reserved, since released scopes may have a state or a stage of this name.
        return MODEL_MEMBERS if name == "model" else None

    def unknown(self, name: str, local: Collection[str], *, has_member: bool) -> str:
        """The error for a name that stands for nothing."""
        if name in _HOMES:
            return f"'{name}' is only known {_HOMES[name].format(name=name)}"
        if name == "breakers":
            return f"name a breaker and its member, as in `breakers.{next(iter(self.breakers), 'NAME')}.open`"
        known = [*local, *self.states, *self.stages, *RESERVED, "model", *(["breakers"] if self.breakers else [])]
        if has_member:
            return f"no state or stage named {quoted(name)}. {suggestion(name, known)}"
        if closest(name, [*known, *CONSTANTS]):
            return f"unknown name {quoted(name)}. {suggestion(name, [*known, *CONSTANTS])}"
        return f"unknown name {quoted(name)}. If it is a text, put quotes around it. {suggestion(name, known)}"
