"""The run, and the tool call, that the running code belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from keystate.sdk.runs.base_run import BaseRun
    from keystate.sdk.runs.effects import Effect


class AdaptedCall(Protocol):
    """A call of a tool that a framework's adapter reports."""

    name: str
    run: "BaseRun"
    effect: "Effect | None"
    is_over: bool


# The stack is in the context, not in the run, because several threads or tasks may be inside one run's block.
_entered: ContextVar[tuple["BaseRun", ...]] = ContextVar("keystate_runs", default=())
_call: ContextVar[tuple[AdaptedCall, "BaseRun | None"] | None] = ContextVar("keystate_call", default=None)


def current_run() -> Any:
    """The `Run` or `AsyncRun` whose `with` block this code is in, or None.

    It is a context variable: tasks inherit it, and so do threads that are started with a copy of the context.
    """
    call = current_call()
    return call.run if call else entered_run()


def current_effect() -> "Effect | None":
    """In a tool that an adapter's `effects` names: the effect that is being carried out."""
    call = current_call()
    return call.effect if call else None


def entered_run() -> "BaseRun | None":
    runs = _entered.get()
    return runs[-1] if runs else None


def current_call() -> AdaptedCall | None:
    call, within = _call.get() or (None, None)
    return call if call and not call.is_over and within is entered_run() else None


def begin_call(call: AdaptedCall) -> None:
    _call.set((call, entered_run()))


def enter(run: "BaseRun") -> None:
    _entered.set((*_entered.get(), run))


def leave(run: "BaseRun") -> None:
    runs = _entered.get()
    if run in runs:
        index = len(runs) - 1 - runs[::-1].index(run)
        _entered.set(runs[:index] + runs[index + 1 :])


@contextmanager
def inside(run: "BaseRun") -> Iterator[None]:
    enter(run)
    try:
        yield
    finally:
        leave(run)
