"""keystate's SDK: what an agent imports. Its names load on first use, so the server and the CLI never pay for them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keystate.messages.records import ActionRecord as Action
    from keystate.messages.standing import Handoff
    from keystate.sdk.client import AsyncClient, Client
    from keystate.sdk.errors import (
        Aborted,
        AlreadyConfirmed,
        AlreadyEnded,
        ApprovalPending,
        BadResult,
        KeystateError,
        Refused,
        StepFailed,
        Unreachable,
        Unsettled,
    )
    from keystate.sdk.runs.async_run import AsyncRun
    from keystate.sdk.runs.current import current_effect, current_run
    from keystate.sdk.runs.effects import Effect
    from keystate.sdk.runs.probes import Vote, majority, similarity
    from keystate.sdk.runs.run import Run
    from keystate.sdk.runs.tools import tool
    from keystate.sdk.transport.outbox import Stats

__all__ = [
    "Aborted",
    "Action",
    "AlreadyConfirmed",
    "AlreadyEnded",
    "ApprovalPending",
    "AsyncClient",
    "AsyncRun",
    "BadResult",
    "Client",
    "Effect",
    "Handoff",
    "KeystateError",
    "Refused",
    "Run",
    "Stats",
    "StepFailed",
    "Unreachable",
    "Unsettled",
    "Vote",
    "current_effect",
    "current_run",
    "majority",
    "similarity",
    "tool",
]

_HOMES = {
    "Action": "runs.mirror",
    "AsyncClient": "client",
    "AsyncRun": "runs.async_run",
    "Client": "client",
    "Effect": "runs.effects",
    "Handoff": "runs.run",
    "Run": "runs.run",
    "Stats": "transport.outbox",
    "Vote": "runs.probes",
    "current_effect": "runs.current",
    "current_run": "runs.current",
    "majority": "runs.probes",
    "similarity": "runs.probes",
    "tool": "runs.tools",
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'keystate' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"keystate.sdk.{_HOMES.get(name, 'errors')}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
