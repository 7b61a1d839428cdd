"""A run, for an agent on `asyncio`."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self, TypeVar

from keystate.messages.standing import RunStanding
from keystate.sdk.base_run import BaseRun
from keystate.sdk.durations import Duration
from keystate.sdk.effects import Effect
from keystate.sdk.mirror import Action
from keystate.sdk.transport.offload import offload, on_this_loop

T = TypeVar("T")


class AsyncRun(BaseRun):
    """A `Run` whose waiting methods are awaited, and whose handlers run on the loop that registered them."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._leave(error)

    async def checkpoint(self, timeout: Duration | None = None) -> None:
        """See `Run.checkpoint`."""
        await offload(self._checkpoint(timeout))

    async def actions(self, wait: Duration = 0) -> list[Action]:
        """See `Run.actions`."""
        return await offload(self._actions(wait))

    async def standing(self) -> RunStanding | None:
        """See `Run.standing`."""
        return await offload(self._standing)

    async def handoff(
        self,
        edge: str,
        payload: Any = None,
        *,
        context: Mapping[str, Any] | None = None,
        invariants: Mapping[str, Any] | None = None,
        contract_version: int | None = None,
    ) -> None:
        """See `Run.handoff`."""
        await offload(self._handoff(edge, payload, context, invariants, contract_version))

    @asynccontextmanager
    async def effect(
        self,
        name: str,
        id: str,  # noqa: A002
        intent: Any,
        *,
        evidence: Any = None,
        recommendation: Any = None,
        wait: Duration | None = None,
    ) -> AsyncIterator[Effect]:
        """See `Run.effect`."""
        ledger, ask = self._effect(name, id, intent, evidence, recommendation, wait)
        effect = await offload(ask, undo=ledger.abandon)
        failure: BaseException | None = None
        try:
            yield effect
        except BaseException as error:
            failure = error
            raise
        finally:
            await offload(lambda _: ledger.close(failure))

    def _blocking(self, handler: Callable[[T], object]) -> Callable[[T], object]:
        return on_this_loop(handler)
