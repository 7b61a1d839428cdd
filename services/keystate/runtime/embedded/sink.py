"""Runs the commit step on the event loop: groups the requests that wait, keeps the clock going, and publishes.

The commit blocks the loop. That is what forms the groups, since requests pile up in their sockets meanwhile, and it
spares each commit a hand-over between threads, which under load costs more than the disk does.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence

from keystate.api.clock import now
from keystate.api.ports import Batch, Health, Unavailable
from keystate.messages.records import Record
from keystate.messages.times import SECOND, format_time
from keystate.rules.model import Scope
from keystate.runtime.embedded.committer import Committer, Rules
from keystate.runtime.embedded.database import explain
from keystate.runtime.embedded.metrics import CommitMetrics
from keystate.runtime.embedded.store import Commit, Store

log = logging.getLogger(__name__)

SHORTEST_SLEEP = 2
"""In milliseconds. Timers that are due closer together than this share a commit."""
SHORTEST_PAUSE = 0.25
PULSE = 0.025
"""The seconds between looks at whether the loop has stood still."""


class GroupCommit:
    def __init__(
        self, committer: Committer, store: Store, publish: Callable[[Commit], None], metrics: CommitMetrics, gap: int
    ) -> None:
        self._committer = committer
        self._store = store
        self._publish = publish
        self._metrics = metrics
        self._heartbeat = min(SECOND, gap // 4) / SECOND
        self._loop = asyncio.get_running_loop()
        self._waiting: list[tuple[Batch, asyncio.Future[Sequence[Record]]]] = []
        self._rules: Rules | None = None
        self._alarm: asyncio.TimerHandle | None = None
        self._pulse: asyncio.TimerHandle | None = None
        self._next_beat = 0.0
        self._paused_until = 0.0
        self._problem: str | None = None
        self._draining = False
        self._set_back = False
        # These two are as of the last commit. After a failed one, the engine's own are ahead of what was saved.
        self.clock = committer.partition.clock
        self.scopes: Mapping[str, Scope] = committer.partition.scopes

    async def submit(self, batch: Batch, *, wait: bool) -> Sequence[Record]:
        if not self._waiting:
            self._loop.call_soon(self._flush)
        done: asyncio.Future[Sequence[Record]] = self._loop.create_future()
        self._waiting.append((batch, done))
        return await done

    async def catch_up(self, scope: str, run: str) -> None:
        """The view is written in the same commit as the log."""

    def load(self, rules: Rules) -> None:
        """Commits the rules now, or else with the first commit that succeeds. The first call starts the clock."""
        self._rules = rules
        if self._pulse is None:
            self._keep_pulse()
        self._flush()

    def drain(self) -> None:
        """Stops the clock: agents can no longer be heard, so their silence means nothing."""
        self._draining = True
        self._committer.close_door()
        self._set_alarm()

    def health(self) -> Health:
        partition = self._committer.partition
        problem = "the server is shutting down" if self._draining else self._problem
        return Health(
            ready=problem is None,
            problem=problem,
            clock=format_time(self.clock),
            blind=partition.blind,
            blind_until=format_time(partition.blind_until) if partition.blind and partition.blind_until else None,
        )

    def _keep_pulse(self) -> None:
        self._committer.pulse()
        if not self._draining:
            self._pulse = self._loop.call_later(PULSE, self._keep_pulse)

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        caused = self._commit([batch for batch, _ in waiting]) if time.monotonic() >= self._paused_until else None
        for index, (_, done) in enumerate(waiting):
            if done.cancelled():
                continue
            if caused is None:
                done.set_exception(Unavailable(self._problem))
            else:
                done.set_result(caused[index])
        self._set_alarm()

    def _commit(self, batches: Sequence[Batch]) -> list[list[Record]] | None:
        started = time.monotonic()
        if beat := started >= self._next_beat:
            self._next_beat = started + self._heartbeat
        try:
            if self._problem:
                # A heartbeat can fit on a disk that has no room for events. If it went through, timers would fire
                # on agents who cannot be heard.
                self._store.probe()
            commit, caused = self._committer.commit(batches, self._rules, objectives=beat)
        except Exception as error:  # noqa: BLE001 - whatever it was, senders must hear that nothing was stored.
            self._note_failure(error)
            # A further try may restore the engine first, which must not take up all of the loop's time.
            self._paused_until = time.monotonic() + max(SHORTEST_PAUSE, time.monotonic() - started)
            return None
        self._metrics.seconds.observe(time.monotonic() - started)
        self._note_success(commit)
        try:
            self._publish(commit)
        except Exception:
            log.exception("could not publish a commit; its actions stay in the outbox")
        return caused

    def _note_success(self, commit: Commit) -> None:
        if self._rules or self._problem:
            self.scopes = self._committer.partition.scopes
        self._rules, self.clock = None, commit.received
        if self._problem:
            self._problem = None
            log.info("commits succeed again")
        set_back = self.clock > now() + SECOND
        if set_back and not self._set_back:
            log.warning("the system clock went back; timers wait for it", extra={"until": format_time(self.clock)})
        self._set_back = set_back

    def _note_failure(self, error: Exception) -> None:
        self._metrics.failures.inc()
        ours = not isinstance(error, sqlite3.Error)
        problem = "nothing can be stored: " + ("see the server's log" if ours else str(error))
        if problem != self._problem:
            cause = explain(self._store.path, error) if isinstance(error, sqlite3.Error) else repr(error)
            log.error("a commit failed; events get 503 until one succeeds", extra={"cause": cause}, exc_info=ours)
        self._problem = problem

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        if self._draining:
            return
        if self._problem:
            delay = self._paused_until - time.monotonic()
        else:
            delay = self._next_beat - time.monotonic()
            if (wake := self._committer.partition.next_wake) is not None:
                delay = min(delay, (wake + 1 - now()) / SECOND)
        self._alarm = self._loop.call_later(max(delay, SHORTEST_SLEEP / SECOND), self._flush)
