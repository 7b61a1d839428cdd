"""Which message may be sent now: one at a time for each run on a channel, with back-off. Pure."""

import heapq
from collections import OrderedDict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from zlib import crc32

from keystate.executor.settings.model import Channel
from keystate.executor.stored import Message
from keystate.executor.timers import Timers, earliest
from keystate.messages.times import HOUR, SECOND

FIRST_BACKOFF = 250
LONGEST_BACKOFF = 30 * SECOND
LONGEST_PROBE = 5 * SECOND
LONGEST_RETRY_AFTER = HOUR


@dataclass(frozen=True, slots=True)
class Answer:
    """How one attempt went.

    `busy` may pass by itself. `unreachable` is about the whole channel. `denied` needs someone to fix a setting, and
    is tried again for that reason. `rejected` is about this message, and would only be rejected again.
    """

    status: Literal["taken", "busy", "unreachable", "denied", "rejected"]
    detail: str | None = None
    """Never holds a secret, nor anything that the receiver wrote."""
    retry_after: int | None = None


@dataclass(slots=True, eq=False)
class Waiting:
    message: Message
    attempts: int = 0
    flying: bool = False
    detail: str | None = None
    """Why the latest attempt failed."""
    end: tuple[Literal["dropped", "failed"], str] | None = None
    """What becomes of it unless the attempt in flight succeeds."""


@dataclass(slots=True)
class _Line:
    """The traffic of one channel."""

    concurrency: int
    queues: dict[tuple[str | None, str | None], deque[Waiting]] = field(default_factory=dict)
    ready: list[tuple[int, int, str]] = field(default_factory=list)
    flying: int = 0
    paused_until: int = 0
    strikes: int = 0

    @property
    def has_room(self) -> bool:
        # One probe at a time finds out whether an unreachable channel is back.
        return self.flying < (1 if self.strikes else self.concurrency)


class Queues:
    def __init__(self, channels: Mapping[str, Channel]) -> None:
        self.waiting: OrderedDict[str, Waiting] = OrderedDict()
        self._lines = {name: _Line(channel.concurrency) for name, channel in channels.items()}
        self._retries = Timers()

    def add(self, message: Message) -> None:
        waiting = self.waiting[message.key] = Waiting(message)
        queue = self._lines[message.channel].queues.setdefault(_queue(message), deque())
        queue.append(waiting)
        if len(queue) == 1:
            self._make_ready(waiting)

    def remove(self, waiting: Waiting) -> None:
        """Forgets a message that is not in flight, and lets the next of its run go."""
        message = waiting.message
        del self.waiting[message.key]
        self._retries.cancel(message.key)
        queues = self._lines[message.channel].queues
        queue = queues[_queue(message)]
        was_first = queue[0] is waiting
        queue.remove(waiting)
        if not queue:
            del queues[_queue(message)]
        elif was_first:
            self._make_ready(queue[0])

    def take_due(self, now: int) -> list[Message]:
        for key in self._retries.expired(now):
            self._make_ready(self.waiting[key])
        due = []
        for line in self._lines.values():
            while line.ready and line.has_room and line.paused_until <= now:
                _, order, key = heapq.heappop(line.ready)
                waiting = self.waiting.get(key)
                if waiting is not None and waiting.message.order == order:
                    waiting.flying = True
                    waiting.attempts += 1
                    line.flying += 1
                    due.append(waiting.message)
        return due

    def land(self, waiting: Waiting, answer: Answer, now: int) -> None:
        """Ends an attempt. The caller then calls `retry` or `remove`."""
        line = self._lines[waiting.message.channel]
        waiting.flying, waiting.detail = False, answer.detail
        line.flying -= 1
        if answer.status != "unreachable":
            line.strikes = 0
        elif line.paused_until <= now:
            line.strikes += 1
            line.paused_until = now + backoff(line.strikes, LONGEST_PROBE, waiting.message.key)
        if answer.retry_after is not None:
            line.paused_until = max(line.paused_until, now + min(answer.retry_after, LONGEST_RETRY_AFTER))

    def retry(self, waiting: Waiting, answer: Answer, now: int) -> None:
        key = waiting.message.key
        if answer.status == "unreachable":
            # The channel's pause spaces these, so the whole backlog goes as soon as one probe gets through.
            self._make_ready(waiting)
        else:
            self._retries.set(key, now + backoff(waiting.attempts, LONGEST_BACKOFF, key))

    @property
    def next_wake(self) -> int | None:
        pauses = (line.paused_until for line in self._lines.values() if line.ready and line.has_room)
        return earliest(self._retries.next, *pauses)

    def _make_ready(self, waiting: Waiting) -> None:
        message = waiting.message
        # News goes before repeats, so messages that keep failing cannot crowd out a first page.
        rank = waiting.attempts + (message.kind == "refresh")
        heapq.heappush(self._lines[message.channel].ready, (rank, message.order, message.key))


def backoff(failures: int, longest: int, key: str) -> int:
    """Doubles with each failure. Up to a quarter is taken off by hash, so that runs that failed together spread out."""
    full = min(FIRST_BACKOFF << min(failures - 1, 20), longest)
    return full - full * (crc32(f"{key}/{failures}".encode()) % 256) // 1024


def _queue(message: Message) -> tuple[str | None, str | None]:
    # A takeover has no target, and must still follow the retry before it. So the queue is the whole run's.
    action = message.action
    return action.scope, action.id if action.run is None else action.run
