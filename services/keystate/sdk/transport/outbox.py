"""The bounded buffer between an agent and keystate, and the thread that empties it, in order."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Struct

from keystate.messages.limits import KIB, MIB
from keystate.sdk.transport.link import Json, LinkError, Query, Sink
from keystate.sdk.values import describe

log = logging.getLogger("keystate")

MOST_BYTES = 64 * MIB
_BATCH_EVENTS = 500
_BATCH_BYTES = 512 * KIB
_PACE = 0.02
"""The seconds between batches that are not full, when events keep coming."""
_BURST = 4
"""So many more may go at once after a lull, which lets the odd report leave without waiting for company."""
_IDLE = 30.0
_COMPLAIN_EVERY = 30.0
_BLAMES_THE_BATCH = (400, 403, 413, 422)


@dataclass(frozen=True, slots=True)
class Stats:
    """What became of a client's buffered events."""

    delivered: int = 0
    waiting: int = 0
    dropped: int = 0
    """They found no room in the buffer, or were still in it when the client closed."""
    rejected: int = 0
    """keystate would not take them. The log has the reasons."""


class _Item(Struct, gc=False):
    number: int
    line: bytes
    vital: bool


class Outbox:
    """When it is full the oldest reports and steps give way, since newer ones say more. Vital events go last."""

    def __init__(self, sink: Sink, capacity: int, timeout: float, on_start: Callable[[], None]) -> None:
        self.sink = sink
        self._capacity = capacity
        self._timeout = timeout
        self._on_start = on_start
        self._closed = False
        self.reset()

    def reset(self) -> None:
        """Starts empty. A forked child does so, because what was buffered is its parent's to send."""
        self._lock = threading.RLock()  # A signal handler may report while its own thread holds this.
        self._changed = threading.Condition(self._lock)
        self._flying: list[_Item] = []
        self._spared: deque[_Item] = deque()
        self._queue: deque[_Item] = deque()
        self._bytes = self._numbered = self._flushing = 0
        self._delivered = self._dropped = self._told_dropped = self._rejected = 0
        self._batch_bytes = _BATCH_BYTES
        self._paced_until = 0.0
        self._query: Query | None = None
        self._running = self._asleep = False
        self._complained: dict[str, float] = {}
        self.failure: str | None = None

    def put(self, line: bytes, vital: bool) -> None:
        with self._lock:
            if self._closed:
                self._dropped += 1
                self._complain("closed", "An event was dropped, because its keystate client is closed")
                return
            self._numbered += 1
            self._queue.append(_Item(self._numbered, line, vital))
            self._bytes += len(line)
            while len(self._queue) + len(self._spared) > self._capacity or self._bytes > MOST_BYTES:
                self._make_room()
            if self._asleep:
                self._asleep = False
                self._changed.notify_all()
            elif not self._running:
                self._start()

    def expect_flush(self) -> None:
        """The next event waits a moment, so that it and the checkpoint that follows take one request."""
        with self._lock:
            self._paced_until = time.monotonic() + _BURST * _PACE

    def send_with(self, query: Query) -> bool:
        """Sends what is waiting now, with the query. False if that is nothing, or if it has to wait its turn."""
        with self._lock:
            if self._flying or self._spared or self._query or not (self._queue and self._running):
                return False
            self._query, query.last_event = query, self._numbered
            self._changed.notify_all()
            return True

    def is_latest(self, query: Query) -> bool:
        """Whether no event has been put since the query."""
        return query.last_event == self._numbered

    def flush(self, timeout: float) -> bool:
        """Waits until nothing that was put before the call is still waiting."""
        with self._lock:
            last = self._numbered
            if self._passed(last):
                return True
            if not self._running:
                self._start()
            self._flushing += 1
            self._changed.notify_all()
            try:
                return self._changed.wait_for(lambda: self._passed(last), timeout) and not self._closed
            finally:
                self._flushing -= 1

    def close(self, timeout: float) -> None:
        self.flush(timeout)
        with self._lock:
            if left := self.stats.waiting:
                why = self.failure or "keystate was too slow"
                log.warning("%d events were not delivered before the client closed: %s", left, why)
            self._tell_drops(closing=True)
            self._dropped += left
            self._told_dropped = self._dropped
            self._closed = True
            self._flying = []
            self._spared.clear()
            self._queue.clear()
            self._answer(self._take_query(), None)
            self._changed.notify_all()

    @property
    def stats(self) -> Stats:
        with self._lock:
            waiting = len(self._flying) + len(self._spared) + len(self._queue)
            return Stats(self._delivered, waiting, self._dropped, self._rejected)

    def _passed(self, number: int) -> bool:
        oldest = self._flying or self._spared or self._queue
        return not oldest or oldest[0].number > number

    def _make_room(self) -> None:
        # Vital events may take half of the room, or they would shut out every new report.
        if self._queue and len(self._spared) <= self._capacity // 2:
            item = self._queue.popleft()
            if item.vital:
                self._spared.append(item)
                return
        else:
            item = self._spared.popleft()
        self._bytes -= len(item.line)
        self._dropped += 1

    def _start(self) -> None:
        try:
            threading.Thread(target=self._deliver, name="keystate-outbox", daemon=True).start()
        except RuntimeError as error:  # No thread can be started now. The next event or flush tries again.
            self.failure = str(error)
            return
        self._running = True
        self._on_start()

    def _deliver(self) -> None:
        failures = 0
        while True:
            batch, query = self._next_batch()
            if not batch:
                return
            # Whoever flushes wants the events judged, and not only stored.
            judged = query is not None or (self._flushing > 0 and not self._queue)
            try:
                answer = self.sink.post([item.line for item in batch], wait=judged, timeout=self._timeout, follow=query)
                self._settle(batch, [str(rejection["reason"]) for rejection in answer.get("rejected", ())])
            except Exception as error:  # noqa: BLE001 - if this thread died, every later report would be lost.
                failures += 1
                self._answer(query, None)
                self._recover(batch, error if isinstance(error, LinkError) else LinkError(describe(error)), failures)
            else:
                failures = 0
                self._answer(query, answer.get("followed"))
            self._tell_drops()

    def _take_query(self) -> Query | None:
        query, self._query = self._query, None
        return query

    @staticmethod
    def _answer(query: Query | None, records: list[Json] | None) -> None:
        if query:
            query.sent.set()
            query.answer.set_result(None if records is None else (records, time.monotonic()))

    def _next_batch(self) -> tuple[list[_Item], Query | None]:
        with self._lock:
            if not (self._flying or self._spared or self._queue):
                self._asleep = True
                self._changed.wait_for(lambda: self._spared or self._queue or self._closed, _IDLE)
                self._asleep = False
            if len(self._queue) < _BATCH_EVENTS and not self._flying:
                self._changed.wait_for(lambda: self._flushing or self._query or self._closed, self._linger())
            if not self._flying:
                self._board()
            self._running = bool(self._flying)
            batch, query = self._fitting(), self._take_query()
            if not batch or self._queue or len(batch) < len(self._flying):
                self._answer(query, None)  # It would not show what the rest of the events cause.
                return batch, None
            return batch, query

    def _linger(self) -> float:
        now = time.monotonic()
        # Flushes cut the wait short, and must not run up a debt for later batches.
        self._paced_until = min(max(self._paced_until, now), now + _BURST * _PACE) + _PACE
        return max(0, self._paced_until - now - _BURST * _PACE)

    def _board(self) -> None:
        size = 0
        while len(self._flying) < _BATCH_EVENTS and size < _BATCH_BYTES and (source := self._spared or self._queue):
            self._flying.append(source.popleft())
            size += len(self._flying[-1].line)
        self._bytes -= size

    def _fitting(self) -> list[_Item]:
        size = 0
        for count, item in enumerate(self._flying):
            size += len(item.line) + 1
            if count and size > self._batch_bytes:
                return self._flying[:count]
        return self._flying[:]

    def _settle(self, batch: list[_Item], rejections: list[str]) -> None:
        for reason in rejections:
            self._complain(reason, f"keystate rejected an event: {reason}")
        if self.failure:
            log.info("keystate takes events again")
        with self._lock:
            if self._closed:
                return
            self.failure = None
            del self._flying[: len(batch)]
            self._rejected += len(rejections)
            self._delivered += len(batch) - len(rejections)
            if not self._flying:
                self._batch_bytes = min(self._batch_bytes * 2, _BATCH_BYTES)
            self._changed.notify_all()

    def _recover(self, batch: list[_Item], error: LinkError, failures: int) -> None:
        if error.status not in _BLAMES_THE_BATCH:
            self.failure = str(error)
            if failures > 1:
                self._complain("failure", f"Events wait in the buffer: {error}")
            with self._lock:
                self._changed.wait_for(lambda: self._closed, error.pause(failures))
        elif len(batch) > 1:
            self._batch_bytes = sum(len(item.line) for item in batch) // 2
        else:
            self._settle(batch, [str(error)])

    def _tell_drops(self, closing: bool = False) -> None:
        dropped = self._dropped
        if dropped > self._told_dropped:
            text = f"The keystate buffer was full: {dropped} events have been dropped so far"
            if self._complain(text if closing else "full", text):
                self._told_dropped = dropped

    def _complain(self, subject: str, text: str) -> bool:
        """Logs a warning, unless one on the same subject is recent: a hot loop must not flood the agent's log."""
        now = time.monotonic()
        if now < self._complained.get(subject, 0):
            return False
        if len(self._complained) > 1000:
            self._complained.clear()
        self._complained[subject] = now + _COMPLAIN_EVERY
        log.warning("%s", text)
        return True
