"""The messages that are not delivered yet, and what becomes of each. Pure."""

from collections.abc import Mapping

from keystate.executor.queues import Answer, Queues, Waiting
from keystate.executor.results import ResultStatus
from keystate.executor.settings.model import Channel
from keystate.executor.stored import Journal, Message
from keystate.executor.timers import Timers, earliest
from keystate.messages.times import SECOND, format_duration

RESTART_CHANCE = 10 * SECOND
"""After a restart a channel gets this long before a message counts as overdue: the delay was ours."""


class Outbox:
    def __init__(self, channels: Mapping[str, Channel], journal: Journal) -> None:
        self._channels = channels
        self._journal = journal
        self._queues = Queues(channels)
        self._by_action: dict[str, dict[str, Waiting]] = {}
        self._fallbacks = Timers()
        self._give_ups = Timers()
        self._order = 0
        self.stuck: list[tuple[Message, str]] = []
        """Pages that should now go to their channel's fallback, each with the reason."""
        self.finished: list[Message] = []

    def __len__(self) -> int:
        return len(self._queues.waiting)

    @property
    def oldest(self) -> int | None:
        return next((waiting.message.queued_at for waiting in self._queues.waiting.values()), None)

    @property
    def next_wake(self) -> int | None:
        return earliest(self._queues.next_wake, self._fallbacks.next, self._give_ups.next)

    def about(self, action: str) -> list[Waiting]:
        return list(self._by_action.get(action, {}).values())

    def add(self, message: Message) -> None:
        if message.key not in self._queues.waiting:
            message.order = self._order + 1
            self._journal.put(message)
            self.restore(message, message.queued_at)

    def restore(self, message: Message, now: int) -> None:
        key, channel = message.key, self._channels[message.channel]
        self._order = max(self._order, message.order)
        self._queues.add(message)
        self._by_action.setdefault(message.action.id, {})[key] = self._queues.waiting[key]
        self._give_ups.set(key, _deadline(message, channel.give_up_after, now))
        if self._can_fall_back(message):
            self._fallbacks.set(key, _deadline(message, channel.fallback_after, now))

    def drop(self, waiting: Waiting, why: str, now: int) -> None:
        if waiting.flying:
            waiting.end = "dropped", why
        else:
            self._conclude(waiting, "dropped", why, now)

    def expire(self, now: int) -> None:
        for key in self._fallbacks.expired(now):
            waiting = self._queues.waiting[key]
            self.stuck.append((waiting.message, _overdue(waiting, now)))
        for key in self._give_ups.expired(now):
            waiting = self._queues.waiting[key]
            if waiting.flying:
                waiting.end = "failed", _overdue(waiting, now)
            else:
                self._conclude(waiting, "failed", _overdue(waiting, now), now)

    def take_due(self, now: int) -> list[Message]:
        return self._queues.take_due(now)

    def finish(self, message: Message, answer: Answer, now: int) -> None:
        waiting = self._queues.waiting[message.key]
        self._queues.land(waiting, answer, now)
        if answer.status == "taken":
            self._conclude(waiting, "delivered", None, now)
        elif waiting.end is not None:
            self._conclude(waiting, *waiting.end, now)
        elif answer.status == "rejected":
            self._conclude(waiting, "failed", answer.detail, now)
        else:
            self._queues.retry(waiting, answer, now)
            if answer.status == "denied" and self._can_fall_back(message):
                self.stuck.append((message, answer.detail or "denied"))

    def _can_fall_back(self, message: Message) -> bool:
        return self._channels[message.channel].fallback is not None and message.kind != "resolve"

    def _conclude(self, waiting: Waiting, status: ResultStatus, detail: str | None, now: int) -> None:
        message, key = waiting.message, waiting.message.key
        if status == "failed" and self._can_fall_back(message):
            self.stuck.append((message, detail or "failed"))
        if message.kind != "refresh" or status == "failed":
            self._journal.conclude(message, status, now, waiting.attempts, detail)
        self._journal.delete(message)
        self._queues.remove(waiting)
        self._fallbacks.cancel(key)
        self._give_ups.cancel(key)
        siblings = self._by_action[message.action.id]
        del siblings[key]
        if not siblings:
            del self._by_action[message.action.id]
        self.finished.append(message)


def _deadline(message: Message, allowed: int, now: int) -> int:
    return max(message.queued_at + allowed, now + min(allowed, RESTART_CHANCE))


def _overdue(waiting: Waiting, now: int) -> str:
    waited = format_duration(max(now - waiting.message.queued_at, 0) // SECOND * SECOND)
    return f"not delivered after {waited}" + (f": {waiting.detail}" if waiting.detail else "")
