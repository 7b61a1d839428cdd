"""Who is asking, and what they may do."""

from collections.abc import Collection
from enum import StrEnum
from typing import Protocol

from keystate.messages.events import Event


class Permission(StrEnum):
    SEND = "send"
    """Send events. `Caller.admit` then decides on each one."""
    FOLLOW = "follow"
    """Read one run: its standing, records and actions."""
    READ = "read"
    """Read across runs: lists, rules, rejections and objectives."""
    MONITOR = "monitor"
    """Read the metrics."""
    REPORT = "report"
    """Send an agent's events."""
    CONTROL = "control"
    """Claim, release, pause, resume and abort runs."""
    SETTLE = "settle"
    """Say what became of an effect, even in human review."""
    APPROVE = "approve"
    JUDGE = "judge"
    """Give human verdicts."""


class Caller(Protocol):
    @property
    def name(self) -> str | None: ...

    @property
    def scopes(self) -> Collection[str] | None:
        """The scopes that it may see; None for all."""

    def may(self, permission: Permission) -> bool: ...

    def why_not(self, permission: Permission) -> str | None: ...

    def admit(self, event: Event) -> Event | str:
        """The event under this caller's name, or why they may not send it."""


class Anyone:
    """The caller of a server that has no sign-in."""

    name: str | None = None
    scopes: Collection[str] | None = None

    def may(self, permission: Permission) -> bool:
        return True

    def why_not(self, permission: Permission) -> str | None:
        return None

    def admit(self, event: Event) -> Event | str:
        return event


ANYONE = Anyone()


class SignIn(Protocol):
    """Both methods raise `ApiError` to turn the request away."""

    @property
    def required(self) -> bool: ...

    def authenticate(self, authorization: str | None, peer: str = "") -> Caller:
        """From a request's `Authorization` header and its address to its caller. It counts as one request."""

    def confirm(self, caller: Caller, events: int | None = None) -> None:
        """That someone who was let in earlier still would be; with `events`, also that they may send so many now."""


class NoSignIn:
    required = False

    def authenticate(self, authorization: str | None, peer: str = "") -> Caller:
        return ANYONE

    def confirm(self, caller: Caller, events: int | None = None) -> None:
        return None
