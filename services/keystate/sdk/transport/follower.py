"""Keeps the mirrors of a client's runs up to date. However many there are, it uses two threads and two connections."""

import logging
import threading
import time
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from keystate.sdk.errors import Unreachable
from keystate.sdk.runs.mirror import KINDS
from keystate.sdk.transport.link import Query, Stop, records_query
from keystate.sdk.transport.waiting import Waiter, Workers

if TYPE_CHECKING:
    from keystate.sdk.transport.channel import Channel
    from keystate.sdk.transport.session import Session

log = logging.getLogger("keystate")

_POLL = 20.0
_LONGEST_IN_ADDRESS = 300
_PAUSE_A_RUN = 0.0002
"""Between two long polls. Each costs the server a look at every run that it names."""
_LONGEST_HANDOVER = 0.001
"""The sending thread gets the GIL only once the agent's thread waits, so that one waits until the request is out."""
_FRESH = 0.01
"""For so many seconds, an answer to `looking_ahead` serves in place of a new one."""


@dataclass(frozen=True, slots=True)
class Ahead:
    """A look that was begun before it was needed."""

    query: Query
    purpose: str


class Follower:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._lock = threading.RLock()
        self._slow = False
        """keystate last failed to answer within `patience`, so checkpoints do not wait for it."""
        self._reader = Workers(1, "keystate-reader")
        self._round: tuple[set[Channel], Future[None]] | None = None
        """The runs for the next read. Those that ask while one is on its way share the next."""
        self._listener = Workers(1, "keystate-listener")
        self._watched: dict[object, Channel] = {}
        self._polled: set[Channel] = set()
        self._poll: Stop | None = None

    @contextmanager
    def looking_ahead(self, channel: "Channel", purpose: str) -> Iterator[None]:
        """Sends the block's report at once, so that keystate judges it while the framework gets to its next call.

        Only a `look` with the same `purpose` uses the answer.
        """
        self._session.reports.expect_flush()
        yield
        query = self._ask(channel)
        channel.ahead = Ahead(query, purpose) if query else None
        if query:
            query.sent.wait(_LONGEST_HANDOVER)

    async def look(self, channel: "Channel", waiter: Waiter, purpose: str | None = None) -> None:
        """Learns what the reports so far have caused. Once keystate has been slow, that happens in the background."""
        began = time.monotonic()
        deadline = began + self._session.patience
        ahead, channel.ahead = channel.ahead, None
        usable = ahead and ahead.purpose == purpose and self._session.reports.is_latest(ahead.query)
        if query := ahead.query if ahead and usable else self._ask(channel):
            await self._wait(query.answer, deadline, waiter)
            if query.answer.done() and (answer := query.answer.result()) and answer[1] >= began - _FRESH:
                channel.learn(answer[0])
                return
        await self._wait(self.refresh(channel), deadline, waiter)

    def _ask(self, channel: "Channel") -> Query | None:
        """With the events that are waiting, if they can leave now. The query travels in their address."""
        session = self._session
        too_long = len(channel.scope) + len(channel.run) > _LONGEST_IN_ADDRESS
        if self._slow or too_long or session.kafka or session.direct.stats.waiting:
            return None
        query = Query(records_query({(channel.scope, channel.run): channel.mirror.seq}, KINDS))
        return query if session.reports.send_with(query) else None

    async def _wait(self, done: Future[Any], deadline: float, waiter: Waiter) -> None:
        if not self._slow:
            await waiter.wait(done, max(deadline - time.monotonic(), 0))
            if not done.done():
                self._note_slow(self._session.reports.failure or "it took longer than `patience`")

    def refresh(self, channel: "Channel") -> Future[None]:
        with self._lock:
            self._round = self._round or (set(), self._reader.submit(self._read_round))
            self._round[0].add(channel)
            return self._round[1]

    def watch(self, key: object, channel: "Channel") -> None:
        """From now until `unwatch(key)`, the run's actions are heard as they happen."""
        with self._lock:
            self._watched[key] = channel
            if self._poll is None:
                self._poll = Stop()
                self._listener.submit(self._listen)
            elif channel not in self._polled:
                self._poll.set()

    def unwatch(self, key: object) -> None:
        with self._lock:
            if self._watched.pop(key, None) and not self._watched and self._poll:
                self._poll.set()

    @contextmanager
    def watching(self, channel: "Channel") -> Iterator[None]:
        self.watch(key := object(), channel)
        try:
            yield
        finally:
            self.unwatch(key)

    def _read_round(self) -> None:
        with self._lock:
            channels, self._round = self._round[0] if self._round else (), None
        session = self._session
        patience = time.monotonic() + session.patience
        flushed = session.flush(session.patience)
        try:
            self._read(channels, 0, Stop())
        except Unreachable as error:
            self._note_slow(str(error))
        else:
            if flushed and time.monotonic() <= patience:
                self._slow = False

    def _note_slow(self, why: str) -> None:
        if not self._slow:
            self._slow = True
            log.warning("Checkpoints use the last known status until keystate answers again: %s", why)

    def _listen(self) -> None:
        while True:
            with self._lock:
                channels = self._polled = set(self._watched.values())
                stop = self._poll = Stop()
                if not channels:
                    self._poll = None
                    return
            began = time.monotonic()
            try:
                heard = self._read(channels, _POLL, stop)
            except Unreachable:
                heard = False
                stop.wait(1)
            except Exception:  # If this thread died, no run of the client would hear of a resume again.
                heard = False
                log.exception("The actions of %d runs could not be read", len(channels))
            if not heard:
                stop.wait(began + 1 - time.monotonic())  # A server that is draining answers at once.
            time.sleep(len(channels) * _PAUSE_A_RUN)

    def _read(self, channels: "Collection[Channel]", wait: float, stop: Stop) -> bool:
        """Reads to the end before anything shows, or an instruction would be seen without its later acknowledgement."""
        after = {(channel.scope, channel.run): channel.mirror.seq for channel in channels}
        found = self._session.records(after, KINDS, stop, wait=wait)
        for channel in channels:
            if (records := found.get((channel.scope, channel.run), [])) or not wait:
                channel.learn(records)
        return bool(found)
