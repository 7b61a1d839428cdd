"""keystate's SDK: what an agent imports. Its names load on first use, so the server and the CLI never pay for them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keystate.messages.records import ActionRecord as Action
    from keystate.sdk.async_run import AsyncRun
    from keystate.sdk.client import AsyncClient, Client
    from keystate.sdk.effects import Effect
    from keystate.sdk.errors import (
        Aborted,
        AlreadyConfirmed,
        BadResult,
        KeystateError,
        Refused,
        StepFailed,
        Unreachable,
        Unsettled,
    )
    from keystate.sdk.probes import Vote, majority, similarity
    from keystate.sdk.run import Run
    from keystate.sdk.transport.outbox import Stats

__all__ = [
    "Aborted",
    "Action",
    "AlreadyConfirmed",
    "AsyncClient",
    "AsyncRun",
    "BadResult",
    "Client",
    "Effect",
    "KeystateError",
    "Refused",
    "Run",
    "Stats",
    "StepFailed",
    "Unreachable",
    "Unsettled",
    "Vote",
    "majority",
    "similarity",
]

_HOMES = {
    "Action": "mirror",
    "AsyncClient": "client",
    "AsyncRun": "async_run",
    "Client": "client",
    "Effect": "effects",
    "Run": "run",
    "Stats": "transport.outbox",
    "Vote": "probes",
    "majority": "probes",
    "similarity": "probes",
}

if not TYPE_CHECKING:  # A type checker would take any misspelt name for a lazy one.

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'keystate' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"keystate.sdk.{_HOMES.get(name, 'errors')}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
