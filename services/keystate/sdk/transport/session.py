"""What all the runs of one client share: the way to keystate, the buffers, the ids and the clock."""

import atexit
import itertools
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol, TypeVar
from weakref import WeakSet

from keystate.sdk.errors import Unreachable
from keystate.sdk.transport.follower import Follower
from keystate.sdk.transport.link import Json, Link, LinkError, RunKey, Sink, Stop
from keystate.sdk.transport.outbox import Outbox, Stats
from keystate.sdk.transport.waiting import Workers
from keystate.sdk.values import encode

T = TypeVar("T")
_UNBOUNDED = sys.maxsize
_REQUESTS_AT_ONCE = 8


class Member(Protocol):
    def close(self) -> None: ...
    def forked(self) -> None: ...


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Session:
    def __init__(
        self,
        link: Link,
        kafka: Sink | None = None,
        *,
        timeout: float,
        patience: float,
        buffer: int,
        exit_timeout: float,
        clock: Callable[[], int] = wall_clock,
    ) -> None:
        self.link = link
        self.kafka = kafka
        self.timeout = timeout
        self.patience = patience
        self.exit_timeout = exit_timeout
        self.clock = clock
        self.reports = Outbox(kafka or link, buffer, timeout, self._sending)
        self.direct = Outbox(link, _UNBOUNDED, timeout, self._sending)
        """For what no flood of reports may push out, and Kafka may not carry: late receipts and human verdicts."""
        self.members: WeakSet[Member] = WeakSet()
        self._latest = 0
        self._begin()
        _sessions.add(self)

    def _sending(self) -> None:
        """An outbox's thread holds this method, so a client that nobody kept is still there to be flushed at exit."""
        _close_with_worker()

    def _begin(self) -> None:
        self.follower = Follower(self)
        self.workers = Workers(_REQUESTS_AT_ONCE, "keystate-call")
        """They make the requests of async runs."""
        self._prefix = os.urandom(9).hex()
        self._count = itertools.count()

    def line(self, event: Json) -> bytes:
        """Stamps an event once: every later attempt sends these same bytes, and keystate knows them by their id."""
        # The engine ignores a report that is older than the one before, so a clock that is set back must not show.
        now = self.clock()
        if now > self._latest:
            self._latest = now
        event["time"] = self._latest
        event["id"] = f"{self._prefix}-{next(self._count)}"
        return encode(event)

    def persist(self, request: Callable[[float], T], stop: Stop, deadline: float | None = None) -> T:
        """Repeats a request, which is given the seconds left, until it is answered or it is time to give up."""
        deadline = deadline or time.monotonic() + self.timeout
        failures = 0
        while True:
            try:
                return request(deadline - time.monotonic())
            except LinkError as error:
                failures += 1
                pause = error.pause(failures)
                if not error.passing or time.monotonic() + pause >= deadline or stop.wait(pause):
                    raise Unreachable(f"keystate could not be asked: {error}") from None

    def records(
        self,
        after: Mapping[RunKey, int],
        kinds: Sequence[str],
        stop: Stop,
        deadline: float | None = None,
        wait: float = 0,
    ) -> dict[RunKey, list[Json]]:
        """All the later records of those runs that have any."""
        found: dict[RunKey, list[Json]] = {}
        after, more = dict(after), True
        while more:
            page = partial(self.link.records, after, kinds, 0 if found else wait, stop)
            records, more = self.persist(page, stop, deadline)
            for record in records:
                key = record["scope"], record["run"]
                found.setdefault(key, []).append(record)
                after[key] = record["seq"]
        return found

    def flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        return self.direct.flush(timeout) & self.reports.flush(max(deadline - time.monotonic(), 0))

    def close(self, deadline: float | None = None) -> None:
        deadline = deadline or time.monotonic() + self.exit_timeout
        _sessions.discard(self)
        for member in list(self.members):
            member.close()
        for outbox in (self.direct, self.reports):
            outbox.close(max(deadline - time.monotonic(), 0))
        self.link.close()
        if self.kafka:
            self.kafka.close()

    @property
    def stats(self) -> Stats:
        one, other = self.reports.stats, self.direct.stats
        return Stats(
            delivered=one.delivered + other.delivered,
            waiting=one.waiting + other.waiting,
            dropped=one.dropped + other.dropped,
            rejected=one.rejected + other.rejected,
        )

    def forked(self) -> None:
        self._begin()
        for outbox in (self.reports, self.direct):
            outbox.reset()
            outbox.sink.forked()
        for member in list(self.members):
            member.forked()


_sessions: WeakSet[Session] = WeakSet()
_finalised_in: set[int] = set()


def _close_all() -> None:
    now = time.monotonic()
    for session in list(_sessions):
        session.close(now + session.exit_timeout)


def _close_with_worker() -> None:
    """A `multiprocessing` worker leaves without running `atexit`, but it does run that package's finalisers."""
    processes = sys.modules.get("multiprocessing")
    if processes and processes.parent_process() and os.getpid() not in _finalised_in:
        from multiprocessing.util import Finalize

        _finalised_in.add(os.getpid())
        Finalize(None, _close_all, exitpriority=0)


def _after_fork() -> None:
    for session in list(_sessions):
        session.forked()


atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
