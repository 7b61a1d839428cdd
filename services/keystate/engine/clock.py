"""The partition's clock, and whether keystate could see: our outage is not the agents' silence."""

from dataclasses import dataclass
from hashlib import sha256

from msgspec import field

from keystate.engine.run import Stored
from keystate.messages.log import Entry, Mark, Tick
from keystate.messages.records import ActionRecord, BlindRecord, ClearedRecord, Record
from keystate.messages.times import SECOND, format_duration, format_time


@dataclass(frozen=True, slots=True)
class OutagePolicy:
    """Lets a partition find gaps by itself, from the ticks and marks in its log."""

    gap: int = 10 * SECOND
    grace: int = 30 * SECOND


class Clock(Stored):
    now: int = 0
    blind_since: int | None = None
    """Set from the start of a gap until its grace is over and the timers that waited can fire."""
    blind_until: int = 0
    """The end of the latest grace. A timer that was due before it fires then."""
    in_gap: bool = False
    ticked_at: int = 0
    marked_at: list[int] = field(default_factory=list)

    def is_blind(self) -> bool:
        return self.blind_since is not None and (self.in_gap or self.now <= self.blind_until)

    def horizon(self) -> int:
        """Everything that was sent before this has been judged."""
        return min(self.ticked_at, *self.marked_at)

    def follow(self, entry: Entry, watch: OutagePolicy) -> list[Record]:
        """Notes a tick or a mark, and opens or closes a gap."""
        now = self.now
        if not self.marked_at:
            self.ticked_at, self.marked_at = now, [now]
        since = self.horizon()
        found = not self.in_gap and now - since > watch.gap
        if type(entry) is Tick:
            self.ticked_at = now
        elif type(entry) is Mark and 0 <= entry.source < entry.sources:
            self.marked_at = (self.marked_at + [now] * entry.sources)[: entry.sources]
            self.marked_at[entry.source] = now
        if found or self.in_gap:
            self.in_gap = now - self.horizon() > watch.gap
            self.blind_until = now + watch.grace
        return self.go_blind(since) if found else []

    def go_blind(self, since: int) -> list[Record]:
        """A gap that begins within the grace of another is recorded, but pages nobody a second time."""
        gap = self.now - since
        time, length = format_time(self.now), format_duration(gap // SECOND * SECOND or gap)
        until = None if self.in_gap else format_time(self.blind_until)
        reason = (
            f"keystate could not receive or act for {length}, from {format_time(since)}. "
            f"Timers and policies wait until {until or 'its collectors and engines are all heard again'}"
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
