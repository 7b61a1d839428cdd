"""All that a run can do without waiting for keystate, which is the same for sync and async agents."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal, Self, TypeVar, cast, get_args, overload

import msgspec
from msgspec import UNSET

from keystate.calls import from_json, is_interrupt, read_usage
from keystate.messages.events import ChallengeStatus
from keystate.messages.records import EffectStatus
from keystate.messages.standing import Handoff, RunStanding
from keystate.sdk.durations import Duration, reported, seconds
from keystate.sdk.errors import ApprovalPending, KeystateError
from keystate.sdk.runs import current, probes
from keystate.sdk.runs.effects import Effect, Ledger, refusal
from keystate.sdk.runs.inbox import Handler, Inbox, Start
from keystate.sdk.runs.mirror import Action
from keystate.sdk.runs.tools import Failure, decorate, result_of, step_error
from keystate.sdk.transport.link import Json, Stop
from keystate.sdk.transport.sampling import Sampler
from keystate.sdk.transport.waiting import Waiter
from keystate.sdk.values import abridged, encode, exact

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
OnAction = TypeVar("OnAction", bound=Callable[[Action], object])
OnEffect = TypeVar("OnEffect", bound=Callable[[Effect], object])
Heard = Literal["retry", "downgrade", "takeover", "pause", "resume", "abort", "mode", "decision"]
Authority = Mapping[str, Mapping[str, float]]
INTERRUPTED = "The agent was interrupted."


class BaseRun(ABC):
    def __init__(self, inbox: Inbox, agent: str | None, *, owned: bool = False) -> None:
        self._inbox = inbox
        self._channel = inbox.channel
        self._agent = agent
        self._owned = owned
        self._ended = False
        self._parent: BaseRun | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}(scope={self.scope!r}, id={self.id!r}, agent={self._agent!r})"

    @property
    def scope(self) -> str:
        return self._channel.scope

    @property
    def id(self) -> str:
        return self._channel.run

    @property
    def agent(self) -> str | None:
        return self._agent

    @property
    def mode(self) -> str:
        """`normal`, or the latest mode that a checkpoint or a handler has heard of."""
        return self._channel.mirror.mode

    def as_agent(self, agent: str) -> Self:
        """The same run, for another agent of this process to speak and listen as."""
        return type(self)(self._inbox, agent)

    def child(
        self,
        scope: str,
        id: str | None = None,  # noqa: A002
        *,
        agent: str | None = None,
        invariants: Mapping[str, Any] | None = None,
        labels: Mapping[str, Any] | None = None,
    ) -> Self:
        """Starts a run within this one. It is paused and aborted with this run, and its end is a step of this run."""
        child = type(self)(self._inbox.of_run(scope, run_id(id)), agent or self._agent, owned=True)
        child._parent = self
        self._channel.go_on(child._awaited())
        child._start(invariants=invariants, labels=labels, again=True, parent={"scope": self.scope, "run": self.id})
        return child

    def suspend(self, reason: str | None = None, *, until: Duration | datetime | None = None) -> None:
        """Says that the run waits, as for a user's reply. Its time stands still, and its `with` block leaves it open.

        The wait lasts until `proceed`, the run's next `start`, or `until`, which is 7 days by default.
        """
        self._channel.suspend(reason, self._agent, None if until is None else _due(until))

    def proceed(self) -> None:
        """Ends this agent's waits."""
        channel = self._channel
        channel.waits.clear()
        channel.tell({"type": "wait", "status": "over"}, channel.owner if channel.is_owned else self._agent)

    def report(self, state: str, value: Any, confidence: float | None = None) -> None:
        """Reports a key state. It never blocks or raises."""
        event = {"state": state, "value": value}
        if confidence is not None:
            event["confidence"] = confidence
        self._channel.tell(event, self._agent, False)

    def reporter(
        self, state: str, *, ttl: Duration | None, streak: int, every: Duration | None = None
    ) -> Callable[..., None]:
        """A `report(value, confidence=None)` for a busy state, which sends only changes, or a sample `every` so often.

        `ttl` is the state's own, and `streak` how many readings in a row its hysteresis needs.
        """
        sampler = Sampler(_optional(ttl), streak, _optional(every))
        lock = threading.RLock()

        def report(value: Any, confidence: float | None = None) -> None:
            with lock:
                now, epoch = self._channel.session.clock(), self._channel.stages_entered
                if sampler.wants(encode((value, confidence)), now, epoch):
                    self.report(state, value, confidence)

        return report

    def vote(self, state: str, samples: Iterable[T], *, key: Callable[[T], object] | None = None) -> T:
        """Gives the most common sample, and reports the share that agreed."""
        vote = probes.majority(samples, key=key)
        self.report(state, vote.agreement)
        return vote.winner

    def probe_drift(
        self, state: str, task: str, restated: str, *, similarity: Callable[[str, str], float] = probes.similarity
    ) -> float:
        """Reports, and gives, how alike the task and the agent's own account of it are."""
        alike = similarity(task, restated)
        self.report(state, alike)
        return alike

    def step(
        self,
        name: str,
        *,
        input: Any = UNSET,  # noqa: A002
        output: Any = UNSET,
        error: Failure | None = None,
        cost: float | None = None,
        caller: str | None = None,
        version: str | None = None,
        duration: Duration | None = None,
        group: str | None = None,
    ) -> None:
        """Reports one call of a tool. A large input or output is sent as its hash.

        An output in a framework's envelope is unwrapped. A call that was only interrupted is reported when it resumes.
        Steps that run side by side share a `group`, so that the success of one does not hide the failure of another.
        """
        result = result_of(output, envelopes_only=True)
        if result.interrupted or (isinstance(error, BaseException) and is_interrupt(error)):
            return
        event = _given(type="step", cost=cost, caller=caller, version=version, group=group) | {"name": name}
        if input is not UNSET:
            event["input"] = abridged(from_json(input) if isinstance(input, str) and input[:1] == "{" else input)
        self._tell_call(event, result.output, result.error if error is None else error, duration)

    def model_call(
        self,
        model: str | None = None,
        *,
        provider: str | None = None,
        usage: Any = None,
        input_tokens: int | None = None,
        cached_tokens: int | None = None,
        output_tokens: int | None = None,
        duration: Duration | None = None,
        finish_reason: str | None = None,
        output: Any = UNSET,
        error: Failure | None = None,
        cost: float | None = None,
    ) -> None:
        """Reports one call of a model, which is not a step. Without a `cost`, keystate prices it.

        Give the provider's own `usage` object, or the counts. `input_tokens` includes the cached ones.
        """
        event = _given(type="model", model=model, provider=provider, finish_reason=finish_reason, cost=cost)
        event |= read_usage(usage)
        event |= _given(input_tokens=input_tokens, cached_tokens=cached_tokens, output_tokens=output_tokens)
        self._tell_call(event, output, error, duration)

    @overload
    def tool(
        self,
        function: F,
        /,
        *,
        name: str | None = ...,
        check: Callable[[Any], object] | None = ...,
        may_be_empty: bool = ...,
    ) -> F: ...
    @overload
    def tool(
        self, /, *, name: str | None = ..., check: Callable[[Any], object] | None = ..., may_be_empty: bool = ...
    ) -> Callable[[F], F]: ...
    def tool(
        self,
        function: Any = None,
        /,
        *,
        name: str | None = None,
        check: Callable[[Any], object] | None = None,
        may_be_empty: bool = False,
    ) -> Any:
        """Wraps a function, sync or async, so that each call is a step.

        It raises `BadResult` if the result is empty, or if `check` raises or returns False.
        """
        return decorate(lambda: self, function, name, check, may_be_empty)

    @contextmanager
    def stage(self, stage: str) -> Iterator[None]:
        """Starts or reopens a stage. It is done when the block ends without an exception."""
        self._channel.stages_entered += 1
        self._tell("stage", stage=stage, status="started")
        yield
        self._tell("stage", stage=stage, status="done")

    def skip(self, stage: str) -> None:
        """Skips a stage, so that its states are not expected."""
        self._tell("stage", stage=stage, status="skipped")

    def promise(self, commitment: str, *, due: Duration | datetime, to: str | None = None) -> None:
        """Commits to something by a time, or within a duration."""
        self._tell("commitment", commitment=commitment, status="promised", due=_due(due), to=to)

    def fulfil(self, commitment: str, *, partial: bool = False) -> None:
        """Says that a promise was kept, wholly or in part."""
        self._tell("commitment", commitment=commitment, status="partial" if partial else "fulfilled")

    def verdict(self, passed: bool, *, judge: Literal["machine", "human"] = "machine", note: str | None = None) -> None:
        """Judges the run's result, even after its end."""
        event = _given(type="verdict", judge=judge, passed=passed, note=note)
        session = self._channel.session
        if judge == "human" and session.kafka:
            session.direct.put(self._channel.line(event, self._agent), vital=True)
        else:
            self._channel.tell(event, self._agent)

    def end(self, outcome: Literal["success", "failure"] = "success") -> None:
        """Ends a run that has no `with` block."""
        self._ended = True
        self._channel.is_owned = False
        self._tell("end", outcome=outcome)
        self._inbox.ended()

    def on(self, type: Heard, *, command: str | None = None) -> Callable[[OnAction], OnAction]:  # noqa: A002
        """Registers a handler of this agent's actions, which is called once for each.

        A retry or downgrade is then acknowledged as done, or as failed if the handler raised or returned False.
        """
        if type not in get_args(Heard):
            raise ValueError(f"Agents hear no {type!r} actions. Use one of: {', '.join(get_args(Heard))}")

        def wants(action: Action) -> bool:
            return action.type == type and command in (None, action.command)

        def register(handler: OnAction) -> OnAction:
            self._inbox.add(Handler(self, wants, handler, self._starter(handler)))
            return handler

        return register

    def reconciler(self, name: str) -> Callable[[OnEffect], OnEffect]:
        """Registers a function that finds out whether such an effect happened. If it cannot tell, it says nothing."""
        channel = self._channel

        def wants(action: Action) -> bool:
            # While the call is still on its way, the other side would truthfully say that it has not happened.
            about = action.parameters
            acting = list(channel.acting.values())
            return action.type == "reconcile" and about.get("name") == name and about["effect"] not in acting

        def register(handler: OnEffect) -> OnEffect:
            find_out = self._blocking(handler)

            def reconcile(action: Action) -> None:
                Ledger.to_reconcile(channel, self._agent, action).reconcile(find_out)

            self._inbox.add(Handler(self, wants, reconcile, outlives_run=True))
            return handler

        return register

    def ack(self, action: Action, *, done: bool = True, note: str | None = None) -> None:
        """Answers a retry or downgrade that `actions` gave. Other actions need no answer."""
        self._inbox.ack(action, self._agent, done, note)

    @abstractmethod
    def _starter(self, handler: Callable[[T], object]) -> Start:
        """What sets the handler going, from any thread."""

    @abstractmethod
    def _blocking(self, handler: Callable[[T], object]) -> Callable[[T], object]:
        """The handler as a function that any thread can call."""

    def _tell(self, kind: str, **fields: Any) -> None:
        self._channel.tell(_given(type=kind, **fields), self._agent)

    def _tell_call(self, event: Json, output: Any, error: Failure | None, duration: Duration | None) -> None:
        if output is not UNSET:
            event["output"] = abridged(output)
        event |= _given(error=None if error is None else step_error(error), duration=reported(duration))
        self._channel.tell(event, self._agent, False)

    def _leave(self, error: BaseException | None) -> None:
        current.leave(self)
        stopped_by = _stopped_by(error)
        self._finish(stopped_by or error)
        if stopped_by:
            raise stopped_by from None

    def _start(self, **fields: Any) -> None:
        channel = self._channel
        channel.is_owned, channel.owner, channel.mirror.held = True, self._agent, False
        channel.waits.clear()
        channel.planned.clear()
        self._tell("start", **fields)

    def _finish(self, error: BaseException | None) -> None:
        """Work that is only interrupted, paused or waiting ends nothing: the run's next process may take it up."""
        channel = self._channel
        if not self._owned:
            self._inbox.remove(self)
            return
        if channel.mirror.held or (error is not None and not isinstance(error, Exception)):
            self._inbox.close()
        elif self._ended or channel.mirror.outcome in ("success", "aborted"):
            self._inbox.ended()
        elif is_interrupt(error) if error else (channel.waits or channel.planned):
            if error or not channel.waits:
                needs_approval = isinstance(error, ApprovalPending | None)
                self.suspend("An effect needs approval." if needs_approval else INTERRUPTED)
            if self._parent:
                self._parent.suspend(self._awaited())
            self._inbox.close()
        else:
            self.end("failure" if error else "success")
        channel.is_owned = False

    def _awaited(self) -> str:
        return f"Its child {self.scope}/{self.id} is waiting."

    async def _plan(
        self, name: str, effect: str, intent: Any, evidence: Any, recommendation: Any, waiter: Waiter
    ) -> EffectStatus:
        session, ledger = self._channel.session, Ledger(self._channel, self._agent, name, str(effect), intent)
        plan = partial(ledger.plan, _review(evidence, recommendation), time.monotonic() + session.timeout)
        return await waiter.call(session.workers, plan)

    async def _handoff(
        self,
        edge: str,
        payload: Any,
        context: Mapping[str, Any] | None,
        invariants: Mapping[str, Any] | None,
        contract_version: int | None,
        authority: Authority | None,
        waiter: Waiter,
    ) -> None:
        terms = _given(payload=payload, context=context, invariants=invariants, contract_version=contract_version)
        event = {"type": "handoff", "edge": edge, **exact(terms | _given(authority=authority), "A handoff")}
        await self._pass_gate(f"Handoff {edge!r}", event, waiter)

    async def _received(self, edge: str, waiter: Waiter) -> Handoff | None:
        session = self._channel.session
        ask = partial(session.persist, partial(session.link.received, self.scope, self.id, edge))
        return cast(Handoff | None, msgspec.convert(await waiter.call(session.workers, ask), Handoff | None))

    async def _challenge(self, claim: str, status: ChallengeStatus, waiter: Waiter, **fields: Any) -> None:
        event = {"type": "challenge", "claim": claim, "status": status, **exact(_given(**fields), "A challenge")}
        await self._pass_gate(f"The challenge of {claim!r} ({status})", event, waiter)

    async def _pass_gate(self, what: str, event: Json, waiter: Waiter) -> None:
        session = self._channel.session
        ask = partial(self._channel.ask, event, self._agent, deadline=time.monotonic() + session.timeout)
        gate = await waiter.call(session.workers, ask)
        if not gate["allowed"]:
            raise refusal(what, gate)

    async def _open_effect(
        self,
        name: str,
        effect: str,
        intent: Any,
        evidence: Any,
        recommendation: Any,
        wait: Duration | None,
        waiter: Waiter,
    ) -> Ledger:
        ledger = Ledger(self._channel, self._agent, name, str(effect), intent)
        await ledger.open(_review(evidence, recommendation), _optional(wait), waiter)
        return ledger

    async def _checkpoint(self, timeout: Duration | None, waiter: Waiter) -> None:
        await self._inbox.checkpoint(_optional(timeout), waiter)

    async def _actions(self, wait: Duration, waiter: Waiter) -> list[Action]:
        return await self._inbox.take(self._agent, seconds(wait), waiter)

    async def _standing(self, waiter: Waiter) -> RunStanding | None:
        session = self._channel.session

        def ask(stop: Stop) -> Json | None:
            session.flush(session.timeout)
            return self._channel.standing(stop)

        return cast(RunStanding | None, msgspec.convert(await waiter.call(session.workers, ask), RunStanding | None))


def run_id(given: str | None) -> str:
    return os.urandom(8).hex() if given is None else str(given)


def _due(due: Duration | datetime) -> float | str:
    if isinstance(due, datetime):
        return due.astimezone().isoformat()
    return due.total_seconds() if isinstance(due, timedelta) else due


def _stopped_by(error: BaseException | None) -> BaseException | None:
    """What an adapter raised to stop the agent, if its framework has wrapped that in an error of its own."""
    cause = error and error.__cause__
    for _ in range(5):
        if isinstance(cause, KeystateError) and cause._from_adapter:
            return cause
        cause = cause and cause.__cause__
    return None


def _review(evidence: Any, recommendation: Any) -> Json:
    review = _given(evidence=evidence, recommendation=recommendation)
    return cast(Json, exact(review, "An effect's evidence", is_judged=False))


def _given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _optional(duration: Duration | None) -> float | None:
    return None if duration is None else seconds(duration)
