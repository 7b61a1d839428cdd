"""What each role may do, and which events a token may send under which name."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from keystate.api.access.callers import Permission
from keystate.messages.events import (
    ApprovalEvent,
    ChallengeEvent,
    ControlEvent,
    EffectEvent,
    Event,
    StartEvent,
    Validation,
    VerdictEvent,
)
from keystate.registry.tokens.model import ANY_AGENT, Role, Token

P = Permission
_VIEWING = frozenset({P.FOLLOW, P.READ, P.MONITOR})
PERMISSIONS: Mapping[Role, frozenset[Permission]] = {
    Role.AGENT: frozenset({P.SEND, P.REPORT, P.FOLLOW}),
    Role.VIEWER: _VIEWING,
    Role.OPERATOR: _VIEWING | {P.SEND, P.CONTROL, P.SETTLE, P.JUDGE},
    Role.APPROVER: _VIEWING | {P.SEND, P.APPROVE, P.JUDGE},
    Role.ADMIN: frozenset(Permission),
}
_DEEDS = {
    P.SEND: "send events",
    P.FOLLOW: "read a run",
    P.READ: "read across runs",
    P.MONITOR: "read the metrics",
    P.REPORT: "report an agent's work",
    P.CONTROL: "control a run",
    P.SETTLE: "settle an effect",
    P.APPROVE: "decide on an approval",
    P.JUDGE: "give a human verdict",
}
_JUDGED_APART = frozenset({ControlEvent, ApprovalEvent, VerdictEvent, EffectEvent, ChallengeEvent})
# Otherwise an agent could free the id of a payment that a person is still looking into, and send it again.
_ONLY_OUTSIDE_REVIEW = Validation(
    validator="access",
    passed=False,
    reason="an effect in human review can be settled as not committed only by an operator",
)
_BY_OPERATOR = Validation(validator="access", passed=True)


def lacking(name: str, role: Role, permission: Permission) -> str:
    *others, last = (each.value for each in Role if permission in PERMISSIONS[each])
    return f"{name} has the role {role}, and may not {_DEEDS[permission]}. That takes {', '.join(others)} or {last}"


class Holder:
    """The caller who has shown a token."""

    __slots__ = ("_granted", "_may_report", "_people", "_speaks_for", "name", "scopes", "token")

    def __init__(self, token: Token, people: Collection[str]) -> None:
        """`people` are the names of the tokens that are not agents'."""
        self.token = token
        self.name = token.name
        self.scopes = None if token.scopes is None else frozenset(token.scopes)
        self._granted = PERMISSIONS[token.role]
        self._may_report = P.REPORT in self._granted
        # With a second name, someone who may approve could plan an effect and then decide on it.
        self._speaks_for = frozenset(token.speaks_for if token.role is Role.AGENT else ())
        self._people = people

    def may(self, permission: Permission) -> bool:
        return permission in self._granted

    def why_not(self, permission: Permission) -> str | None:
        return None if permission in self._granted else lacking(self.name, self.token.role, permission)

    def admit(self, event: Event) -> Event | str:
        if self.scopes is not None and event.scope not in self.scopes:
            return f"the token of {self.name} is not for the scope {event.scope!r}. It is for {_listed(self.scopes)}"
        parent = event.parent if type(event) is StartEvent else None
        if parent and self.scopes is not None and parent.scope not in self.scopes:
            # A child's end is a step of its parent, with a cost.
            refusal = f"the token of {self.name} is not for the parent's scope {parent.scope!r}"
            return f"{refusal}. It is for {_listed(self.scopes)}"
        if (type(event) in _JUDGED_APART or not self._may_report) and (reason := self._against_kind(event)):
            return reason
        if type(event) is EffectEvent and event.status in ("confirmed", "not_committed"):
            # Only the engine knows for certain whether it is in review, and heeds this only then.
            verdict = _BY_OPERATOR if self.may(P.SETTLE) else _ONLY_OUTSIDE_REVIEW
            event = replace(event, validations=(*event.validations, verdict))
        if event.agent is None:
            return replace(event, agent=self.name)
        return event if event.agent == self.name else self._against_name(event.agent) or event

    def _against_kind(self, event: Event) -> str | None:
        match event:
            case ControlEvent():
                return self.why_not(P.CONTROL)
            case ApprovalEvent():
                return self.why_not(P.APPROVE)
            case VerdictEvent(judge="human"):
                return self.why_not(P.JUDGE)
            case EffectEvent(status="confirmed" | "not_committed"):
                return None if self._may_report else self.why_not(P.SETTLE)
            case ChallengeEvent(status="upheld" | "dismissed"):
                return self.why_not(P.CONTROL)
            case ChallengeEvent(status="open" | "accepted") if self.may(P.JUDGE):
                return None
        return self.why_not(P.REPORT)

    def _against_name(self, claimed: str) -> str | None:
        listed = claimed in self._speaks_for or ANY_AGENT in self._speaks_for
        if listed and claimed not in self._people:
            return None
        refusal = f"the token of {self.name} may not speak for {claimed!r}"
        if self.token.role is not Role.AGENT:
            return f"{refusal}. Leave `agent` out: the token says who you are"
        if claimed in self._people:
            return f"{refusal}, which is the name of a token that is not an agent's"
        return f"{refusal}. Leave `agent` out, or use a token that was created with --speaks-for"


def _listed(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:10]) + (" and more" if len(names) > 10 else "")
