"""How a run's actions reach its agents: by handlers, by asking, and at checkpoints."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass

from keystate.sdk.errors import Aborted, Unreachable
from keystate.sdk.mirror import INSTRUCTIONS, Action
from keystate.sdk.transport.channel import Channel
from keystate.sdk.transport.link import Stop
from keystate.sdk.values import describe

log = logging.getLogger("keystate")

_POLL = 20.0
_handling: ContextVar[bool] = ContextVar("keystate_handling", default=False)


@dataclass(frozen=True, slots=True)
class Handler:
    owner: object
    agent: str | None
    wants: Callable[[Action], bool]
    call: Callable[[Action], object]
    outlives_run: bool = False


class Inbox:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self._mirror = channel.mirror
        self._begin()
        channel.session.members.add(self)

    def _begin(self) -> None:
        self._handlers: list[Handler] = []
        self._turn = threading.Lock()
        """Held while a handler runs: those of one run take turns."""
        self._probing = threading.Lock()
        self._listening: Stop | None = None

    def forked(self) -> None:
        """The parent goes on running the handlers, so the child must not."""
        self.channel.forked()
        self._begin()

    def add(self, handler: Handler) -> None:
        with self.channel.lock:
            self._handlers.append(handler)
            # The old listener may be in a long poll, past an open action that this handler wants.
            self._listen_afresh()

    def remove(self, owner: object) -> None:
        with self.channel.lock:
            self._handlers = [handler for handler in self._handlers if handler.owner is not owner]
            if not self._handlers:
                self.close()

    def ended(self) -> None:
        """Only a reconciler has work after the end."""
        with self.channel.lock:
            self._handlers = [handler for handler in self._handlers if handler.outlives_run]
            if self._handlers:
                self._listen_afresh()
            else:
                self.close()

    def close(self) -> None:
        with self.channel.lock:
            self._handlers = []
            if self._listening:
                self._listening.set()

    def checkpoint(self, timeout: float | None, stop: Stop) -> None:
        deadline = None if timeout is None else time.monotonic() + timeout
        self._look(stop)
        self._run_handlers()
        while self._mirror.paused and not stop.is_set():
            left = _POLL if deadline is None else deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"Run {self.channel.run!r} is still paused")
            self.channel.await_news(min(left, _POLL), stop)
            self._run_handlers()
        if self._mirror.outcome == "aborted":
            raise Aborted(f"Run {self.channel.run!r} was aborted: {self._mirror.abort_reason or 'no reason was given'}")

    def take(self, agent: str | None, wait: float, stop: Stop) -> list[Action]:
        deadline = time.monotonic() + wait
        self._look(stop)
        while not stop.is_set():
            actions = self.take_unclaimed(agent, lambda action: True)
            left = deadline - time.monotonic()
            if actions or left <= 0:
                return actions
            self.channel.await_news(min(left, _POLL), stop)
        return []

    def take_unclaimed(self, agent: str | None, wants: Callable[[Action], bool]) -> list[Action]:
        with self.channel.lock:
            actions = [
                action
                for action in self._mirror.untaken(agent)
                if wants(action) and not any(self._claims(handler, action) for handler in self._handlers)
            ]
            for action in actions:
                self._mirror.take(action, agent)
            return actions

    def ack(self, action: Action, agent: str | None, done: bool, note: str | None) -> None:
        if action.type in INSTRUCTIONS:
            status = "done" if done else "failed"
            self.channel.tell({"type": "ack", "action": action.id, "status": status, "note": note}, agent)

    def _look(self, stop: Stop) -> None:
        """Learns what the reports so far have caused. Once keystate has been slow, that happens in the background."""
        if not self.channel.session.slow:
            self._catch_up(stop)
        elif self._probing.acquire(blocking=False):
            threading.Thread(target=self._probe, name="keystate-probe", daemon=True).start()

    def _catch_up(self, stop: Stop, deadline: float | None = None) -> None:
        session = self.channel.session
        patience = time.monotonic() + session.patience
        try:
            flushed = session.flush(session.patience)
            self.channel.refresh(stop, deadline or patience)
        except Unreachable as error:
            if not session.slow and not stop.is_set():
                log.warning("Checkpoints go by what was last heard, until keystate answers again: %s", error)
            flushed = False
        session.slow = not flushed or time.monotonic() > patience

    def _probe(self) -> None:
        try:
            self._catch_up(Stop(), time.monotonic() + self.channel.session.timeout)
        finally:
            self._probing.release()

    def _listen_afresh(self) -> None:
        if self._listening:
            self._listening.set()
        self._listening = Stop()
        threading.Thread(target=self._listen, args=(self._listening,), name="keystate-listener", daemon=True).start()

    def _listen(self, stop: Stop) -> None:
        self.channel.session.flush(self.channel.session.timeout)
        with suppress(Unreachable):
            self.channel.refresh(stop)
        while not stop.is_set():
            self._run_handlers()
            if self._mirror.outcome and not self._mirror.unsettled:
                return
            self.channel.await_news(_POLL, stop)

    def _run_handlers(self) -> None:
        if _handling.get() or not self._handlers:
            return
        with self._turn:
            token = _handling.set(True)
            try:
                while work := self._next():
                    self._handle(*work)
            finally:
                _handling.reset(token)

    def _next(self) -> tuple[Action, list[Handler]] | None:
        with self.channel.lock:
            offers = [
                (action, handler)
                for handler in self._handlers
                for action in self._mirror.untaken(handler.agent)
                if handler.wants(action)
            ]
            if not offers:
                return None
            first, taker = min(offers, key=lambda offer: offer[0].seq or 0)
            self._mirror.take(first, taker.agent)
            return first, [handler for action, handler in offers if action is first and handler.agent == taker.agent]

    def _handle(self, action: Action, handlers: list[Handler]) -> None:
        done, note = True, None
        try:
            for handler in handlers:
                done &= handler.call(action) is not False
        except Aborted:
            return
        except Exception as error:
            log.exception("The handler of the %s action %s failed", action.type, action.id)
            done, note = False, describe(error)
        self.ack(action, handlers[0].agent, done, note)

    @staticmethod
    def _claims(handler: Handler, action: Action) -> bool:
        return handler.wants(action) and (handler.agent is None or action.reaches(handler.agent))
