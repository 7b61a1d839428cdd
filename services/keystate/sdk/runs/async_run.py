"""A run, for an agent on `asyncio`."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self, TypeVar

from keystate.messages.records import EffectStatus
from keystate.messages.standing import Handoff, RunStanding
from keystate.sdk.durations import Duration
from keystate.sdk.runs import current
from keystate.sdk.runs.base_run import Authority, BaseRun
from keystate.sdk.runs.effects import Effect
from keystate.sdk.runs.inbox import Start
from keystate.sdk.runs.mirror import Action
from keystate.sdk.transport.waiting import ON_LOOP, resolved

T = TypeVar("T")


class AsyncRun(BaseRun):
    """A `Run` whose waiting methods are awaited, and whose handlers run on the loop that registered them."""

    async def __aenter__(self) -> Self:
        current.enter(self)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._leave(error)

    async def checkpoint(self, timeout: Duration | None = None) -> None:
        """See `Run.checkpoint`."""
        await self._checkpoint(timeout, ON_LOOP)

    async def actions(self, wait: Duration = 0) -> list[Action]:
        """See `Run.actions`."""
        return await self._actions(wait, ON_LOOP)

    async def standing(self) -> RunStanding | None:
        """See `Run.standing`."""
        return await self._standing(ON_LOOP)

    async def handoff(
        self,
        edge: str,
        payload: Any = None,
        *,
        context: Mapping[str, Any] | None = None,
        invariants: Mapping[str, Any] | None = None,
        contract_version: int | None = None,
        authority: Authority | None = None,
    ) -> None:
        """See `Run.handoff`."""
        await self._handoff(edge, payload, context, invariants, contract_version, authority, ON_LOOP)

    async def received(self, edge: str) -> Handoff | None:
        """See `Run.received`."""
        return await self._received(edge, ON_LOOP)

    async def challenge(
        self, claim: str, *, counter_evidence: Any = None, missing_evidence: Any = None, edge: str | None = None
    ) -> None:
        """See `Run.challenge`."""
        await self._challenge(
            claim, "open", ON_LOOP, counter_evidence=counter_evidence, missing_evidence=missing_evidence, edge=edge
        )

    async def answer_challenge(self, claim: str, evidence: Any) -> None:
        """See `Run.answer_challenge`."""
        await self._challenge(claim, "answered", ON_LOOP, evidence=evidence)

    async def accept_evidence(self, claim: str, *, note: str | None = None) -> None:
        """See `Run.accept_evidence`."""
        await self._challenge(claim, "accepted", ON_LOOP, note=note)

    async def withdraw_claim(self, claim: str, *, note: str | None = None) -> None:
        """See `Run.withdraw_claim`."""
        await self._challenge(claim, "withdrawn", ON_LOOP, note=note)

    async def plan(
        self,
        name: str,
        id: str,  # noqa: A002
        intent: Any,
        *,
        evidence: Any = None,
        recommendation: Any = None,
    ) -> EffectStatus:
        """See `Run.plan`."""
        return await self._plan(name, id, intent, evidence, recommendation, ON_LOOP)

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
        ledger = await self._open_effect(name, id, intent, evidence, recommendation, wait, ON_LOOP)
        failure: BaseException | None = None
        try:
            yield ledger.effect
        except BaseException as error:
            failure = error
            raise
        finally:
            await ledger.close(failure, ON_LOOP)

    def _starter(self, handler: Callable[[T], object]) -> Start:
        import asyncio

        loop = asyncio.get_running_loop()
        return lambda work: asyncio.run_coroutine_threadsafe(work, loop)

    def _blocking(self, handler: Callable[[T], object]) -> Callable[[T], object]:
        start = self._starter(handler)

        async def call(argument: T) -> None:
            await resolved(handler(argument))

        return lambda argument: start(call(argument)).result()
