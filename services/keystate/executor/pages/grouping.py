"""What people are told, and when: a first page at once, updates as runs join it, and one resolve. Pure."""

from collections import Counter
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from keystate.executor.outbox import Outbox
from keystate.executor.pages.repeats import Repeats
from keystate.executor.queues import Waiting
from keystate.executor.results import MessageKind
from keystate.executor.settings.model import Settings, name_of
from keystate.executor.stored import Closing, Journal, Member, Message, Page, Tally, page_key
from keystate.executor.timers import Timers, earliest
from keystate.messages.causes import group_of
from keystate.messages.records import ActionRecord, ClearedRecord
from keystate.messages.times import format_time

RUNS_NAMED = 10
BRIEF_BYTES = 2000
MOVED = "its runs that are still open have moved to another executor, which pages for them"


class Pages:
    def __init__(self, settings: Settings, journal: Journal, outbox: Outbox) -> None:
        self._settings = settings
        self._journal = journal
        self._outbox = outbox
        self._pages: dict[str, Page] = {}
        self._groups: dict[tuple[str, str], Page] = {}
        self._members: dict[str, list[Member]] = {}
        self._open: Counter[str] = Counter()
        self._reviews = Timers()
        self._refreshes = Timers()
        self._repeats: Repeats | None = Repeats()

    def __len__(self) -> int:
        return len(self._open)

    @property
    def next_wake(self) -> int | None:
        return earliest(self._reviews.next, self._refreshes.next)

    def restore(self, pages: Iterable[Page], members: Iterable[Member], now: int) -> list[Member]:
        """Returns the members whose page is gone: its channel was removed, or another process now has it."""
        for page in pages:
            page.channels = [name for name in page.channels if name in self._settings.channels]
            if page.home not in page.channels:
                self._journal.delete(page)
                continue
            self._pages[page.key] = page
            self._reviews.set(page.key, now)
            if not page.closed:
                self._refreshes.set(page.key, now)
                if page.group is not None:
                    self._groups[page.home, page.group] = page
        orphans = []
        for member in members:
            if member.page_key in self._pages and not self._pages[member.page_key].closed:
                self._hold(member)
            else:
                self._journal.delete(member)
                orphans.append(member)
                if self._repeats:
                    self._repeats.orphan(member)
        return orphans

    def catch_up(self) -> None:
        """From here on the input is new: no earlier process has seen it."""
        self._repeats = None

    def tell(self, action: ActionRecord, source: int, now: int) -> None:
        homes = self._settings.paged(action)
        if not homes:
            self._journal.note(action, source, now, "unrouted")
        for home in homes:
            if page_key(home, action.id) in self._pages:
                self._take_up_again(self._pages[page_key(home, action.id)], action, source, now)
            elif not any(member.home == home for member in self._members.get(action.id, ())):
                self._join_or_open(action, source, home, now)

    def close(self, closing: Closing, now: int) -> None:
        for action in closing.actions:
            for member in self._members.pop(action, ()):
                self._journal.delete(member)
                if self._repeats:
                    self._repeats.let_go(member)
                page = self._pages[member.page_key]
                if member.maybe_paged and action not in page.aliases:
                    page.aliases += (action,)
                    self._journal.put(page)
                self._open[page.key] -= 1
                if not self._open[page.key]:
                    del self._open[page.key]
                    page.closing = closing
                    self._journal.put(page)
                    self._review(page, now)

    def advance(self, now: int) -> None:
        for key in self._reviews.expired(now):
            self._review(self._pages[key], now)
        for key in self._refreshes.expired(now):
            self._refresh(self._pages[key], now)

    def fall_back(self, stuck: Message, why: str, now: int) -> None:
        """The channel keeps being tried. From here on the fallback hears all of this page too, up to its resolve."""
        page, fallback = self._pages.get(stuck.page_key), self._settings.channels[stuck.channel].fallback
        if page is None or fallback is None or fallback in page.channels:
            return
        page.channels.append(fallback)
        self._journal.put(page)
        self._journal.conclude(stuck, "rerouted", now, 0, f"{why}; also sent to {fallback}")
        self._send(page, "page", [fallback], now, stuck.action)
        if not page.closed:
            self._refresh(page, now)
        elif not page.action.final:
            self._send(page, "resolve", [fallback], now)

    def release(self, key: str) -> None:
        """Forgets a page that is closed and has nothing left to send."""
        page = self._pages.get(key)
        if page is not None and page.closed and not self._queued(page):
            del self._pages[key]
            self._reviews.cancel(key)
            self._journal.delete(page)

    def _join_or_open(self, action: ActionRecord, source: int, home: str, now: int) -> None:
        channel = self._settings.channels[home]
        group = group_of(action) if channel.group else None
        page = None if group is None else self._groups.get((home, group))
        if page is None:
            page = Page(
                source=source,
                home=home,
                channels=[home],
                action=in_brief(action),
                group=group,
                joined_at=now,
                update_at=now + channel.settle,
                runs=[],
            )
            self._pages[page.key] = page
        else:
            page.count += 1
            page.joined_at = now
            self._journal.note(action, source, now, "grouped", channel=home, page=page.action.id)
        if action.run is not None and action.run not in page.runs:
            page.runs = [*page.runs, action.run][-RUNS_NAMED:]
        self._admit(page, action, source, now, announce=page.action.id == action.id)

    def _take_up_again(self, page: Page, action: ActionRecord, source: int, now: int) -> None:
        """The input is being repeated after a save that was cut off, so any part of this page may be missing."""
        if not any(member.home == page.home for member in self._members.get(action.id, ())):
            page.closed = False
            self._admit(page, action, source, now, announce=True)

    def _admit(self, page: Page, action: ActionRecord, source: int, now: int, *, announce: bool) -> None:
        if not action.final:
            member = Member(source=source, home=page.home, page=page.action.id, action=in_brief(action))
            member.maybe_paged = self._repeats is not None and self._repeats.admit(page, action.id, source)
            self._hold(member)
            self._journal.put(member)
        if announce:
            if page.group is not None:
                self._groups.setdefault((page.home, page.group), page)
            self._send(page, "page", page.channels, now, action)
            self._refresh(page, now)
        self._journal.put(page)
        self._review(page, now)

    def _hold(self, member: Member) -> None:
        self._members.setdefault(member.action.id, []).append(member)
        self._open[member.page_key] += 1
        if self._repeats:
            self._repeats.hold(member)

    def _review(self, page: Page, now: int) -> None:
        if page.closed:
            self.release(page.key)
            return
        closes_at = None if page.key in self._open else page.joined_at + self._linger(page)
        if closes_at is not None and (closes_at <= now or page.group is None):
            self._finish(page, now)
            return
        if page.count > page.told and page.update_at <= now:
            self._update(page, now)
        wake = earliest(closes_at, page.update_at if page.count > page.told else None)
        if wake is not None:
            self._reviews.set(page.key, wake)

    def _linger(self, page: Page) -> int:
        """A page stays open for a while after its latest run, or short runs would each get a page and a resolve."""
        channel = self._settings.channels[page.home]
        return channel.update_every if page.action.final else channel.settle

    def _update(self, page: Page, now: int) -> None:
        for waiting in self._queued(page):
            if waiting.message.kind == "update":
                self._outbox.drop(waiting, "a later update took its place", now)
        page.told = page.count
        page.update_at = now + self._settings.channels[page.home].update_every
        self._send(page, "update", page.channels, now)
        self._journal.put(page)

    def _finish(self, page: Page, now: int) -> None:
        if not page.action.final:
            page.closing = page.closing or cleared(page.action, MOVED, now)
            self._send(page, "resolve", page.channels, now)
        elif page.count > page.told:
            self._update(page, now)
        page.closed = True
        if page.group is not None and self._groups.get((page.home, page.group)) is page:
            del self._groups[page.home, page.group]
        self._refreshes.cancel(page.key)
        self._journal.put(page)
        self.release(page.key)

    def _refresh(self, page: Page, now: int) -> None:
        periods = {name: self._settings.channels[name].refresh_every for name in page.channels}
        soonest = earliest(*periods.values())
        if soonest is not None and not page.action.final:
            busy = {waiting.message.channel for waiting in self._queued(page)}
            self._send(page, "refresh", [name for name, every in periods.items() if every and name not in busy], now)
            self._refreshes.set(page.key, now + soonest)

    def _queued(self, page: Page) -> list[Waiting]:
        return [waiting for waiting in self._outbox.about(page.action.id) if waiting.message.home == page.home]

    def _send(
        self, page: Page, kind: MessageKind, channels: list[str], now: int, whole: ActionRecord | None = None
    ) -> None:
        suffix = {"page": "", "update": f"-update-{page.count}"}.get(kind, f"-{kind}")
        tally = Tally(
            count=page.count, open=self._open[page.key], runs=tuple(page.runs), group=page.group, aliases=page.aliases
        )
        for channel in channels:
            self._outbox.add(
                Message(
                    source=page.source,
                    id=page.action.id + suffix,
                    channel=channel,
                    home=page.home,
                    kind=kind,
                    action=whole or page.action,
                    tally=tally,
                    closing=page.closing if kind == "resolve" else None,
                    queued_at=now,
                )
            )


def in_brief(action: ActionRecord) -> ActionRecord:
    """Enough of an action to page about it again. One is kept for every open run, so the snapshot goes."""
    return replace(
        action,
        snapshot=None,
        hash=None,
        reason=action.reason[:BRIEF_BYTES],
        parameters={k: v for k, v in action.parameters.items() if len(msgspec.json.encode(v)) <= BRIEF_BYTES},
        tried=tuple(replace(attempt, parameters={}) for attempt in action.tried[-5:]),
    )


def cleared(action: ActionRecord, reason: str, now: int) -> ClearedRecord:
    return ClearedRecord(
        time=format_time(now),
        scope=action.scope,
        run=action.run,
        command=name_of(action),
        reason=reason,
        actions=[action.id],
    )
