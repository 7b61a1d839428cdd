"""One call of a tool by a framework: its step and, for an effect, its way through the gate."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, TypeVar

from keystate.calls import Result, is_interrupt
from keystate.sdk.adapting.advice import refusal_text
from keystate.sdk.durations import Duration
from keystate.sdk.errors import Aborted, AlreadyConfirmed, ApprovalPending, Refused
from keystate.sdk.runs.base_run import BaseRun
from keystate.sdk.runs.current import begin_call
from keystate.sdk.runs.effects import Effect, Ledger
from keystate.sdk.runs.tools import begin_step, result_of
from keystate.sdk.transport.waiting import Waiter, resolved
from keystate.sdk.values import exact, is_empty

T = TypeVar("T")
BEFORE_MODEL, BEFORE_TOOL = "model", "tool"
"""The two checkpoints of a turn."""

# What a framework says when it has turned a call down before the tool's own code began.
_NEVER_RAN = "|".join(
    (
        r"Error invoking tool '{0}' with kwargs",  # LangChain
        r"ModelBehaviorError: Invalid JSON input for tool {0}\b",  # OpenAI Agents
        r"Invoking `{0}\(\)` failed (?:as the following mandatory|due to argument validation)",  # ADK
        r"This tool call is rejected\.",  # ADK
        r"Error executing tool {0}: \d+ validation errors? for \w+Arguments",  # MCP
    )
)


@dataclass(frozen=True, slots=True)
class Answer:
    """What the model gets in place of the tool's result: an earlier receipt, or why the call was refused."""

    receipt: Any = None
    refusal: str | None = None


class ToolCall:
    def __init__(self, run: BaseRun, name: str, arguments: Any, group: str | None, waiter: Waiter) -> None:
        self.run = run
        self.name = name
        self.effect: Effect | None = None
        self.answer: Answer | None = None
        """If there is one, the tool must not run."""
        self.is_over = False
        self.is_reported_elsewhere = False
        self._arguments = arguments
        self._group = group
        self._waiter = waiter
        self._ledger: Ledger | None = None
        self._time()

    async def pass_gate(self, effect: str, wait: Duration | None) -> None:
        try:
            self._ledger = await self.run._open_effect(
                effect, self._effect_id(), self._arguments, None, None, wait, self._waiter
            )
        except (Aborted, Refused) as refusal:
            if isinstance(refusal, Aborted) or self._stops_agent(refusal):
                refusal._from_adapter = True
                raise
            self._answer_with(refusal)
        else:
            self.effect = self._ledger.effect
            self._time()

    async def make(
        self, invoke: Callable[[], Any], reply: Callable[[Answer], T], read: Callable[[Any], Result] = result_of
    ) -> T:
        """The whole call, for a framework that lets an adapter wrap it."""
        if not self.answer:
            begin_call(self)
            try:
                result: T = await resolved(invoke())
            except BaseException as error:
                await self.raised(error)
                if not self.answer:
                    raise
            else:
                await self.returned(read(result))
                return result
        return reply(self.answer)

    async def returned(self, result: Result, receipt: Any = None) -> None:
        self.is_over = True
        if not (result.interrupted or self.is_reported_elsewhere):
            channel = self.run._channel
            with channel.session.follower.looking_ahead(channel, BEFORE_MODEL):
                self._report(**result.fields())
        if self.effect and self.effect.receipt is None:
            if result.interrupted:
                self.effect.not_committed("it waits for a confirmation")
            elif not result.error and not is_empty(result.output) and not self.effect._claim:
                self.effect.confirm(result.output if receipt is None else receipt)
        await self._close(RuntimeError(result.error.get("message", "")) if result.error else None)

    async def raised(self, error: BaseException) -> None:
        """Sets `answer` if the tool only passed on what a gate of its own had said."""
        self.is_over = True
        if isinstance(error, Refused) and not self._stops_agent(error):
            self._answer_with(error, report=not self.is_reported_elsewhere)
        elif isinstance(error, Aborted | Refused):
            error._from_adapter = True
        elif isinstance(error, Exception) and not is_interrupt(error) and not self.is_reported_elsewhere:
            self._report(error=error)
        await self._close(error)

    async def _close(self, error: BaseException | None) -> None:
        if ledger := self._ledger:
            never_ran = re.compile(_NEVER_RAN.format(re.escape(self.name)))
            if error and any(map(never_ran.match, (str(error), f"{type(error).__name__}: {error}"))):
                ledger.effect.not_committed(str(error)[:1000])
            await ledger.close(error, self._waiter)

    def _stops_agent(self, refusal: Refused) -> bool:
        return isinstance(refusal, ApprovalPending) or self.run._channel.mirror.held

    def _answer_with(self, refusal: Refused, report: bool = True) -> None:
        self.is_over = True
        if isinstance(refusal, AlreadyConfirmed):
            self.answer, step = Answer(refusal.receipt), {"output": refusal.receipt}
        else:
            self.answer, step = Answer(refusal=refusal_text(refusal)), {"error": refusal}
        if report:
            self._report(**step)

    def _time(self) -> None:
        self._report = begin_step(self.run, self.name, self._arguments, self._group)

    def _effect_id(self) -> str:
        """The same for the same arguments, since a model that repeats a call gives it a new id."""
        import rfc8785

        try:
            arguments = rfc8785.dumps(exact(self._arguments, "An effect's intent"))
        except (TypeError, ValueError) as error:
            raise Refused(f"The arguments of {self.name} cannot be judged: {error}") from None
        return f"{self.name}-{sha256(arguments).hexdigest()[:16]}"
