"""How a run's actions reach its agents: by handlers, by asking, and at checkpoints."""

import logging
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from keystate.sdk.errors import Aborted
from keystate.sdk.runs.current import inside
from keystate.sdk.runs.mirror import INSTRUCTIONS, Action
from keystate.sdk.transport.channel import Channel
from keystate.sdk.transport.waiting import Waiter, Workers, block, resolved
from keystate.sdk.values import describe

if TYPE_CHECKING:
    from keystate.sdk.adapting.supervisor import Memory
    from keystate.sdk.runs.base_run import BaseRun

log = logging.getLogger("keystate")

START_ANEW = "Give new work a new id, or keep a run open between its turns with `run.suspend()`"

_handling: ContextVar[bool] = ContextVar("keystate_handling", default=False)

Start = Callable[[Coroutine[Any, Any, None]], Future[None]]


def in_a_thread(work: Coroutine[Any, Any, None]) -> Future[None]:
    """Of its own: a handler may wait hours for a person, and would starve a shared pool."""
    return Workers(1, "keystate-handler").submit(lambda: block(work))


@dataclass(frozen=True, slots=True)
class Handler:
    owner: "BaseRun"
    wants: Callable[[Action], bool]
    call: Callable[[Action], object]
    start: Start = in_a_thread
    outlives_run: bool = False


class Inbox:
    def __init__(self, channel: Channel, of_run: Callable[[str, str], "Inbox"]) -> None:
        self.channel = channel
        self.of_run = of_run
        """Gives the inbox of another run of this client."""
        self._has_warned = False
        self._handled = 0
        """How many actions the handlers have finished with."""
        self.memory: Memory | None = None
        """What the adapters keep between the run's turns."""
        self._mirror = channel.mirror
        self._begin()
        channel.session.members.add(self)

    def _begin(self) -> None:
        self._handlers: list[Handler] = []
        self._busy: Future[None] | None = None
        """Set while a handler runs: those of one run take turns."""
        self.channel.on_news = None

    def forked(self) -> None:
        """The parent goes on running the handlers, so the child must not."""
        self.channel.forked()
        self._begin()

    def add(self, handler: Handler) -> None:
        self._keep(lambda _: True, handler)
        self.channel.session.follower.refresh(self.channel)

    def remove(self, owner: object) -> None:
        self._keep(lambda handler: handler.owner is not owner)

    def ended(self) -> None:
        """Only a reconciler has work after the end."""
        self._keep(lambda handler: handler.outlives_run)
        if self._handlers:
            self.channel.session.follower.refresh(self.channel)

    def close(self) -> None:
        self._keep(lambda _: False)

    async def checkpoint(self, timeout: float | None, waiter: Waiter, purpose: str | None = None) -> None:
        channel = self.channel
        deadline = None if timeout is None else time.monotonic() + timeout
        handled = None
        # A handler's own reports and its ack can bring the next attempt or a takeover, so look again after each.
        while handled != self._handled:
            handled = self._handled
            await channel.session.follower.look(channel, waiter, purpose)
            await self._handlers_done(waiter)
            if self._mirror.paused:
                await self._resumed(deadline, waiter)
                await self._handlers_done(waiter)
        if self._mirror.outcome == "aborted":
            raise Aborted(f"Run {channel.run!r} was aborted: {self._mirror.abort_reason or 'no reason was given'}")
        if self.is_over() and not self._has_warned:
            self._has_warned = True
            log.warning("Run %r has already succeeded, so its events are ignored. %s", channel.run, START_ANEW)

    async def _resumed(self, deadline: float | None, waiter: Waiter) -> None:
        channel = self.channel
        with channel.session.follower.watching(channel):
            while (news := channel.news()) and self._mirror.paused:
                self._mirror.held = True
                left = None if deadline is None else deadline - time.monotonic()
                if left is not None and left <= 0:
                    raise TimeoutError(f"Run {channel.run!r} is still paused")
                await waiter.wait(news, left)

    def is_over(self) -> bool:
        """Whether this process is working on a run that no `start` can reopen."""
        return self.channel.is_owned and self._mirror.outcome == "success"

    async def take(self, agent: str | None, wait: float, waiter: Waiter) -> list[Action]:
        deadline = time.monotonic() + wait
        follower = self.channel.session.follower
        await follower.look(self.channel, waiter)
        while True:
            news = self.channel.news()
            actions = self.take_unclaimed(agent, lambda action: True)
            left = deadline - time.monotonic()
            if actions or left <= 0:
                return actions
            with follower.watching(self.channel):
                await waiter.wait(news, left)

    def unclaimed(self, agent: str | None) -> list[Action]:
        """The open actions that no handler is for."""
        with self.channel.lock:
            return [
                action
                for action in self._mirror.untaken(agent)
                if not any(self._claims(handler, action) for handler in self._handlers)
            ]

    def take_unclaimed(self, agent: str | None, wants: Callable[[Action], bool]) -> list[Action]:
        with self.channel.lock:
            actions = list(filter(wants, self.unclaimed(agent)))
            for action in actions:
                self._mirror.take(action, agent)
            return actions

    def give_back(self, action: Action) -> None:
        with self.channel.lock:
            self._mirror.give_back(action)

    def ack(self, action: Action, agent: str | None, done: bool, note: str | None) -> None:
        if action.type in INSTRUCTIONS:
            status = "done" if done else "failed"
            self.channel.tell({"type": "ack", "action": action.id, "status": status, "note": note}, agent)

    def _keep(self, kept: Callable[[Handler], bool], *added: Handler) -> None:
        with self.channel.lock:
            self._handlers = [*filter(kept, self._handlers), *added]
            self.channel.on_news = self._dispatch if self._handlers else None
            self._follow()

    def _follow(self) -> None:
        follower = self.channel.session.follower
        # An outcome may be that of the attempt before the one that this process has just started.
        if self._handlers and (self._mirror.unsettled or not self._mirror.outcome or self.channel.is_owned):
            follower.watch(self, self.channel)
        else:
            follower.unwatch(self)

    async def _handlers_done(self, waiter: Waiter) -> None:
        while not _handling.get() and (busy := self._dispatch()):
            await waiter.wait(busy, None)

    def _dispatch(self, _: object = None) -> Future[None] | None:
        """Starts the next handler, unless one is running. Gives the end of the one that runs."""
        with self.channel.lock:
            if self._busy and self._busy.done():
                self._busy = None
            while self._handlers and not self._busy and (work := self._next()):
                action, handlers = work
                handling = self._handle(action, handlers)
                try:
                    self._busy = handlers[0].start(handling)
                except RuntimeError as error:  # Its loop has closed, or no thread can be started.
                    handling.close()
                    self._failed(action, handlers[0], error)
                else:
                    self._busy.add_done_callback(self._dispatch)
            self._follow()
            return self._busy

    def _next(self) -> tuple[Action, list[Handler]] | None:
        offers = [
            (action, handler)
            for handler in self._handlers
            for action in self._mirror.untaken(handler.owner.agent)
            if handler.wants(action)
        ]
        if not offers:
            return None
        first, taker = min(offers, key=lambda offer: offer[0].seq or 0)
        agent = taker.owner.agent
        self._mirror.take(first, agent)
        return first, [handler for action, handler in offers if action is first and handler.owner.agent == agent]

    async def _handle(self, action: Action, handlers: list[Handler]) -> None:
        _handling.set(True)
        done = True
        try:
            for handler in handlers:
                with inside(handler.owner):
                    done &= await resolved(handler.call(action)) is not False
        except Aborted:
            return
        except Exception as error:  # noqa: BLE001 - it is logged, and keystate is told.
            self._failed(action, handlers[0], error)
        else:
            self.ack(action, handlers[0].owner.agent, done, None)
        self._handled += 1

    def _failed(self, action: Action, handler: Handler, error: Exception) -> None:
        log.error("The handler of the %s action %s failed", action.type, action.id, exc_info=error)
        self.ack(action, handler.owner.agent, False, describe(error))

    @staticmethod
    def _claims(handler: Handler, action: Action) -> bool:
        agent = handler.owner.agent
        return handler.wants(action) and (agent is None or action.reaches(agent))
