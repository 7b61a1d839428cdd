"""A run, for an agent that blocks."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeVar

from keystate.messages.records import EffectStatus
from keystate.messages.standing import Handoff, RunStanding
from keystate.sdk.durations import Duration
from keystate.sdk.runs import current
from keystate.sdk.runs.base_run import Authority, BaseRun
from keystate.sdk.runs.effects import Effect
from keystate.sdk.runs.inbox import Start, in_a_thread
from keystate.sdk.runs.mirror import Action
from keystate.sdk.transport.waiting import BLOCKING, block

T = TypeVar("T")


class Run(BaseRun):
    """One agent's hold on a run. Threads may share it."""

    def __enter__(self) -> Self:
        current.enter(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._leave(error)

    def checkpoint(self, timeout: Duration | None = None) -> None:
        """Lets the handlers deal with what the reports so far have caused, and waits while the run is paused.

        Raises `Aborted` if the run was, and `TimeoutError` if it is still paused after `timeout`.
        """
        block(self._checkpoint(timeout, BLOCKING))

    def actions(self, wait: Duration = 0) -> list[Action]:
        """This agent's open actions that no handler is for, each given once. It waits up to `wait` for the first."""
        return block(self._actions(wait, BLOCKING))

    def standing(self) -> RunStanding | None:
        """The run's status, with reasons; None if keystate has not heard of it."""
        return block(self._standing(BLOCKING))

    def handoff(
        self,
        edge: str,
        payload: Any = None,
        *,
        context: Mapping[str, Any] | None = None,
        invariants: Mapping[str, Any] | None = None,
        contract_version: int | None = None,
        authority: Authority | None = None,
    ) -> None:
        """Asks the gate before work is passed along an edge. Raises `Refused` if it is not allowed.

        `authority` limits the effects that the receiver may plan, as in `{"refund": {"amount": 100}}`.
        """
        block(self._handoff(edge, payload, context, invariants, contract_version, authority, BLOCKING))

    def received(self, edge: str) -> Handoff | None:
        """The latest allowed handoff at this edge, as the gate saw it; None if there is none."""
        return block(self._received(edge, BLOCKING))

    def challenge(
        self, claim: str, *, counter_evidence: Any = None, missing_evidence: Any = None, edge: str | None = None
    ) -> None:
        """Disputes a claim of a handoff, by its id. It raises `Refused` without one of the two kinds of evidence."""
        block(
            self._challenge(
                claim, "open", BLOCKING, counter_evidence=counter_evidence, missing_evidence=missing_evidence, edge=edge
            )
        )

    def answer_challenge(self, claim: str, evidence: Any) -> None:
        """Gives evidence for this agent's own claim. The challenge stays open until the challenger accepts that."""
        block(self._challenge(claim, "answered", BLOCKING, evidence=evidence))

    def accept_evidence(self, claim: str, *, note: str | None = None) -> None:
        """Closes this agent's challenge, once the claim's author has answered it."""
        block(self._challenge(claim, "accepted", BLOCKING, note=note))

    def withdraw_claim(self, claim: str, *, note: str | None = None) -> None:
        """Gives up this agent's own claim, which closes every challenge of it."""
        block(self._challenge(claim, "withdrawn", BLOCKING, note=note))

    def plan(
        self,
        name: str,
        id: str,  # noqa: A002
        intent: Any,
        *,
        evidence: Any = None,
        recommendation: Any = None,
    ) -> EffectStatus:
        """Plans an effect without waiting, and gives its status: `planned` while it needs approval, else `authorized`.

        Asking again gives what has become of it. It raises `Refused` if a check fails. `effect` carries it out.
        """
        return block(self._plan(name, id, intent, evidence, recommendation, BLOCKING))

    @contextmanager
    def effect(
        self,
        name: str,
        id: str,  # noqa: A002
        intent: Any,
        *,
        evidence: Any = None,
        recommendation: Any = None,
        wait: Duration | None = None,
    ) -> Iterator[Effect]:
        """Enters its block only if the gate allows it, which it does once for an `id`, even across restarts.

        It waits for approval, up to `wait` if given. Otherwise it raises `AlreadyConfirmed` with the
        receipt, `Unsettled` or another `Refused`. A block that ends without a receipt is reported as unknown.
        """
        ledger = block(self._open_effect(name, id, intent, evidence, recommendation, wait, BLOCKING))
        try:
            yield ledger.effect
        except BaseException as error:
            block(ledger.close(error, BLOCKING))
            raise
        block(ledger.close(None, BLOCKING))

    def _starter(self, handler: Callable[[T], object]) -> Start:
        self._blocking(handler)
        return in_a_thread

    def _blocking(self, handler: Callable[[T], object]) -> Callable[[T], object]:
        if inspect.iscoroutinefunction(handler):
            raise TypeError("An async handler needs a run of an AsyncClient")
        return handler
