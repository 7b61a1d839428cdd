"""Who is asking, and what they may do."""

from collections.abc import Callable, Collection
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


class Caller(Protocol):
    @property
    def name(self) -> str | None: ...

    @property
    def scopes(self) -> Collection[str] | None:
        """The scopes that it may see; None for all."""

    def may(self, permission: Permission) -> bool: ...

    def admit(self, event: Event) -> str | None:
        """Why this caller may not send the event, if so. It may set the event's `agent`."""


class Anyone:
    """The caller of a server that has no sign-in."""

    name: str | None = None
    scopes: Collection[str] | None = None

    def may(self, permission: Permission) -> bool:
        return True

    def admit(self, event: Event) -> str | None:
        return None


ANYONE = Anyone()

Authenticate = Callable[[str | None], Caller]
"""From a request's `Authorization` header to its caller. It raises `ApiError` to turn the request away."""


def admit_anyone(_authorization: str | None) -> Caller:
    return ANYONE
