"""The partition's clock, and keystate's own outages, which must not be taken for the agents' silence.

Any outage is a stall, and holds back the timers that fall due in it. A long one is also a gap, which holds back the
policies too, and is reported.
"""

from dataclasses import dataclass
from hashlib import sha256

from msgspec import field

from keystate.engine.run import Stored
from keystate.messages.log import Entry, Mark, Stall, Tick
from keystate.messages.records import ActionRecord, BlindRecord, ClearedRecord, Record
from keystate.messages.times import SECOND, format_duration, format_time

CATCH_UP = 4 * SECOND
"""The SDK tries again within 3 s, and then has its buffer to send."""
SHORTEST_STALL = 100
MOST_STALLS = 8
"""So many stalls in a row may put off one timer. More would let a busy machine put it off for ever."""
_LATE_BEATS = 2
_DELIVERY_BEATS = 3
"""An action has reached the executor within so many beats of its time."""


@dataclass(frozen=True, slots=True)
class OutagePolicy:
    """Lets a partition find gaps by itself, from the ticks and marks in its log."""

    gap: int = 10 * SECOND
    grace: int = 30 * SECOND


class Hold(Stored):
    """Timers that are due from `since` to `until` fire at `until`, unless a later hold covers them."""

    since: int
    until: int


class Absence(Stored):
    """A service's marks are late. It is over once all services have been heard since it was found."""

    since: int
    found_at: int


class Clock(Stored):
    now: int = 0
    blind_since: int | None = None
    """Set from the start of a gap until its grace is over and the timers that waited can fire."""
    blind_until: int = 0
    """The end of the latest grace. A timer that was due before it fires then."""
    in_gap: bool = False
    ticked_at: int = 0
    marked_at: list[int] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    """In order of `since`, and so of `until`."""
    beat: int = 0
    """That of the latest tick. Without it, only gaps are looked for, and only engines and collectors count."""
    api_at: int | None = None
    """The latest mark of any API. None if there has been none, or they are retired."""
    executor_at: int | None = None
    unheard: Absence | None = None
    """Reports may not be getting in."""
    undelivered: Absence | None = None
    """Actions may not be getting out."""

    def is_blind(self) -> bool:
        return self.blind_since is not None and (self.in_gap or self.now <= self.blind_until)

    def horizon(self) -> int:
        """Everything that was sent before this has been judged."""
        return min(self.ticked_at, self.api_at or self.ticked_at, *self.marked_at)

    def quiet_until(self, watch: OutagePolicy) -> int:
        """An event up to this instant cannot show an outage that is not known yet."""
        if self.in_gap:
            return 0
        if not self.beat:
            return self.horizon() + watch.gap
        return max(self.now, self._delivery_horizon() + min(watch.gap, _LATE_BEATS * self.beat))

    def hold(self, since: int, until: int) -> None:
        """A stall that begins while senders are catching up on earlier ones puts off those timers again."""
        if self.holds:
            last = self.holds[-1]
            if last.since <= since and until <= last.until:
                return
            until = max(until, last.until)
        earlier = [hold for hold in self.holds if hold.since < since]
        for hold in earlier[1 - MOST_STALLS :]:
            if hold.until >= since:
                hold.until = until
        self.holds = [*earlier, Hold(since, until)]

    def released_at(self, due: int) -> int:
        """When a timer fires."""
        for hold in reversed(self.holds):
            if hold.since <= due:
                return max(due, hold.until)
        return due

    def passing(self, instant: int) -> int:
        """By that instant, the timers that are due up to this have been released."""
        for hold in self.holds:
            if hold.until > instant:
                return min(instant, hold.since - 1)
        return instant

    def drop_holds(self, horizon: int) -> None:
        while self.holds and self.holds[0].until < horizon:
            del self.holds[0]

    def follow(self, entry: Entry, watch: OutagePolicy) -> list[Record]:
        """Notes a tick or a mark, holds timers while some are late, and opens or closes a gap."""
        now = self.now
        if not self.marked_at:
            self.ticked_at, self.marked_at = now, [now]
        since = self.horizon()
        found = not self.in_gap and now - since > watch.gap
        self._look_for_stall(watch)
        grace = self._grace(watch)
        self._note(entry)
        if self.unheard and self.horizon() >= self.unheard.found_at:
            self.unheard = None
        self._look_for_stall(watch)
        if found or self.in_gap:
            self.in_gap = now - self.horizon() > watch.gap
            self.blind_until = max(self.blind_until if self.beat else 0, now + grace)
        return self.go_blind(since) if found else []

    def resume_delivery(self, watch: OutagePolicy) -> int | None:
        """Once actions get out again, this gives the time since which they may not have."""
        absence = self.undelivered
        if absence is None or (self.beat and self._delivery_horizon() < absence.found_at):
            return None
        self.undelivered = None
        self._look_for_stall(watch)
        return absence.since

    def _note(self, entry: Entry) -> None:
        now = self.now
        if type(entry) is Tick:
            self.ticked_at, self.beat = now, entry.beat
            self.api_at, self.executor_at = (
                at if at and entry.beat and now - at <= entry.retired_after else None
                for at in (self.api_at, self.executor_at)
            )
        elif type(entry) is Mark and 0 <= entry.source < entry.sources:
            self.marked_at = (self.marked_at + [now] * entry.sources)[: entry.sources]
            self.marked_at[entry.source] = now
        elif type(entry) is Mark and self.beat:
            if entry.by == "api":
                self.api_at = now
            elif entry.by == "executor":
                self.executor_at = now
        elif type(entry) is Stall and self.beat:
            # A service that lags gives one of these with each message. They share a hold while it has time left.
            since = min(max(entry.since, self.horizon()), now)
            if self.passing(now + entry.grace // 2) >= since:
                self.hold(since, now + entry.grace)

    def _look_for_stall(self, watch: OutagePolicy) -> None:
        now, late = self.now, self.now - _LATE_BEATS * self.beat
        if not self.beat or (delivered := self._delivery_horizon()) >= late:
            return
        self.undelivered = self.undelivered or Absence(delivered - _DELIVERY_BEATS * self.beat, now)
        if (horizon := self.horizon()) < late:
            self.unheard = self.unheard or Absence(horizon, now)
            self.hold(self.unheard.since, now + min(CATCH_UP, watch.grace))

    def _delivery_horizon(self) -> int:
        return min(self.horizon(), self.executor_at or self.now)

    def _grace(self, watch: OutagePolicy) -> int:
        """After a short gap, such as a lost broker causes, senders have not backed off far."""
        if self.beat and self.unheard and self.now - self.unheard.since <= 2 * watch.gap:
            return min(watch.grace, max(watch.grace // 6, watch.gap // 2, CATCH_UP))
        return watch.grace

    def go_blind(self, since: int) -> list[Record]:
        """A gap that begins within the grace of another is recorded, but pages nobody a second time."""
        gap = self.now - since
        time, length = format_time(self.now), format_duration(gap // SECOND * SECOND or gap)
        until = None if self.in_gap else format_time(self.blind_until)
        awaited = "its collectors and engines are all heard again"
        if self.api_at is not None and self.api_at == self.horizon():
            awaited = "an API takes events again"
        reason = (
            f"keystate could not receive or act for {length}, from {format_time(since)}. "
            f"Timers and policies wait until {until or awaited}"
        )
        records: list[Record] = [BlindRecord(time=time, reason=reason, since=format_time(since), until=until)]
        if self.blind_since is None:
            self.blind_since = since
            records.append(
                ActionRecord(
                    time=time,
                    id=self._alert_id(),
                    policy=None,
                    type="alert",
                    tier=0,
                    attempt=1,
                    target=None,
                    command="blind",
                    parameters={"since": format_time(since)},
                    reason=reason,
                    rules=None,
                )
            )
        return records

    def see_again(self) -> Record:
        time, actions = format_time(self.blind_until), [self._alert_id()]
        self.blind_since = None
        return ClearedRecord(time=time, command="blind", reason="recovered", actions=actions)

    def _alert_id(self) -> str:
        return sha256(f"blind {self.blind_since}".encode()).hexdigest()[:32]
