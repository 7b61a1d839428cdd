"""The executor without its I/O. Records, answers and the time go in; messages and progress to store come out."""

from collections.abc import Iterable

from keystate.executor.outbox import Outbox
from keystate.executor.pages.grouping import Pages, cleared
from keystate.executor.queues import Answer
from keystate.executor.results import Progress
from keystate.executor.settings.model import Settings
from keystate.executor.stored import Closing, Journal, Member, Message, Page
from keystate.executor.timers import earliest
from keystate.messages.records import ActionRecord, ClearedRecord, Record, ResolvedRecord

_DELIVERED = (ActionRecord, ResolvedRecord, ClearedRecord)


def concerns(record: Record) -> bool:
    """Whether the executor needs this record."""
    return isinstance(record, _DELIVERED) and not record.dry_run


def _has_changed_the_run(action: ActionRecord) -> bool:
    """Ending a run, setting its mode or skipping a stage often resolves the action at once. Agents must still hear."""
    return action.type == "abort" or action.mode is not None or bool(action.skip)


class Schedule:
    """Every `now` is epoch milliseconds. Each message from `take_due` must come back through `finish`, once.

    All input that an earlier process may have seen must be accepted before the first `take_due`.
    """

    def __init__(self, settings: Settings, stored: Iterable[bytes], now: int) -> None:
        self._settings = settings
        self._journal = Journal()
        self._outbox = Outbox(settings.channels, self._journal)
        self._pages = Pages(settings, self._journal, self._outbox)
        self._restore(stored, now)

    @property
    def backlog(self) -> int:
        return len(self._outbox)

    @property
    def oldest(self) -> int | None:
        """When the oldest message that still waits was queued."""
        return self._outbox.oldest

    @property
    def open_pages(self) -> int:
        return len(self._pages)

    @property
    def next_wake(self) -> int | None:
        """When to call `take_due` again, if no record or answer comes first."""
        return earliest(self._outbox.next_wake, self._pages.next_wake)

    @property
    def has_progress(self) -> bool:
        return bool(self._journal)

    def accept(self, records: Iterable[Record], position: int, source: int, now: int) -> None:
        self._pages.advance(now)
        for record in filter(concerns, records):
            if isinstance(record, ActionRecord):
                self._route(record, source, now)
            elif isinstance(record, ResolvedRecord | ClearedRecord):
                self._close(record, now)
        self._journal.positions[source] = position
        self._follow_up(now)

    def take_due(self, now: int) -> list[Message]:
        self._pages.catch_up()
        self._outbox.expire(now)
        self._follow_up(now)
        self._pages.advance(now)
        self._follow_up(now)
        return self._outbox.take_due(now)

    def finish(self, message: Message, answer: Answer, now: int) -> None:
        self._outbox.finish(message, answer, now)
        self._follow_up(now)

    def take_progress(self) -> Progress:
        """What changed since the last call. Store these in the order in which they were taken."""
        return self._journal.take()

    def _route(self, action: ActionRecord, source: int, now: int) -> None:
        for channel in self._settings.instructed(action):
            self._outbox.add(
                Message(source=source, id=action.id, channel=channel, kind="instruction", action=action, queued_at=now)
            )
        if action.for_people:
            self._pages.tell(action, source, now)

    def _close(self, closing: Closing, now: int) -> None:
        for action in closing.actions:
            for waiting in self._outbox.about(action):
                if waiting.message.kind == "instruction" and not _has_changed_the_run(waiting.message.action):
                    self._outbox.drop(waiting, f"resolved before it was delivered: {closing.reason}", now)
        self._pages.close(closing, now)

    def _follow_up(self, now: int) -> None:
        while self._outbox.stuck:
            self._pages.fall_back(*self._outbox.stuck.pop(0), now)
        while self._outbox.finished:
            self._pages.release(self._outbox.finished.pop().page_key)

    def _restore(self, stored: Iterable[bytes], now: int) -> None:
        items = self._journal.restore(stored)
        members = [item for item in items if isinstance(item, Member)]
        orphans = self._pages.restore((item for item in items if isinstance(item, Page)), members, now)
        untold: dict[str, Member | Message] = {member.action.id: member for member in orphans}
        for message in sorted((item for item in items if isinstance(item, Message)), key=lambda item: item.order):
            channel = self._settings.channels.get(message.channel)
            if channel is not None and (channel.type == "agent") == (message.kind == "instruction"):
                self._outbox.restore(message, now)
                continue
            self._journal.delete(message)
            self._journal.conclude(message, "dropped", now, 0, "its channel is no longer in the settings")
            if message.kind == "page" and message.home == message.channel:
                untold[message.action.id] = message
        # A page that lost its channel takes today's routes, even if its problem has passed meanwhile.
        still_open = {member.action.id for member in members}
        for item in untold.values():
            self._pages.tell(item.action, item.source, now)
            if item.action.id not in still_open:
                self._pages.close(cleared(item.action, "it was resolved before it could be delivered", now), now)
        self._follow_up(now)
