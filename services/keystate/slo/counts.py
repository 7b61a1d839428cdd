"""Counts of ended runs in time buckets: fine ones for short windows, coarse ones for long."""

from collections.abc import Iterator

from msgspec import Struct, field

from keystate.messages.times import DAY, HOUR, MINUTE, SECOND

# A bucket's width, and the longest window that is counted in buckets of that width. The table does not depend on the
# rules, so a changed window finds its counts already there.
REACH = {SECOND: 5 * MINUTE, MINUTE: 6 * HOUR, 10 * MINUTE: 3 * DAY, HOUR: 35 * DAY}
WIDTHS = (*REACH, DAY)


class Tally(Struct, omit_defaults=True):
    """Runs are counted under both meanings of `good`, so that a change of it holds for the past too."""

    runs: int = 0
    unverified: int = 0
    unsuccessful: int = 0
    unverified_unattributed: int = 0
    unsuccessful_unattributed: int = 0
    hop_runs: dict[str, int] = field(default_factory=dict)
    hop_failures: dict[str, int] = field(default_factory=dict)
    hop_absences: dict[str, int] = field(default_factory=dict)

    def add(self, other: "Tally") -> None:
        self.runs += other.runs
        self.unverified += other.unverified
        self.unsuccessful += other.unsuccessful
        self.unverified_unattributed += other.unverified_unattributed
        self.unsuccessful_unattributed += other.unsuccessful_unattributed
        for mine, theirs in (
            (self.hop_runs, other.hop_runs),
            (self.hop_failures, other.hop_failures),
            (self.hop_absences, other.hop_absences),
        ):
            for hop, count in theirs.items():
                mine[hop] = mine.get(hop, 0) + count


def window_start(length: int, now: int) -> tuple[int, int]:
    """The width of the buckets that count this window, and the start of the first of them."""
    width = next((width for width, reach in REACH.items() if length <= reach), DAY)
    return width, max(0, (now - length) // width * width)


class Counts:
    """One scope's buckets, by width and then by start. Only those that hold a run exist."""

    def __init__(self) -> None:
        self.buckets: dict[int, dict[int, Tally]] = {width: {} for width in WIDTHS}

    def add(self, ended_at: int, tally: Tally) -> list[tuple[int, int]]:
        """Gives the width and start of each bucket that changed."""
        places = [(width, ended_at // width * width) for width in WIDTHS]
        for width, start in places:
            self.buckets[width].setdefault(start, Tally()).add(tally)
        return places

    def total(self, length: int, now: int) -> Tally:
        width, since = window_start(length, now)
        total = Tally()
        for start, tally in self.buckets[width].items():
            if start >= since:
                total.add(tally)
        return total

    def expire(self, longest: int, now: int) -> Iterator[tuple[int, int]]:
        """Drops the buckets that no window can reach, and gives the width and start of each."""
        for width, buckets in self.buckets.items():
            oldest = now - REACH.get(width, max(longest, REACH[HOUR])) - width
            for start in [start for start in buckets if start < oldest]:
                del buckets[start]
                yield width, start
