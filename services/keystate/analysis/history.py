"""A history of events, judged again under one or more sets of rules in a single reading."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from keystate.collector.files.merge import Line
from keystate.engine import OutagePolicy, Partition
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.log import Entry, RulesEntry
from keystate.messages.records import Record, RejectedRecord
from keystate.runtime.replay import CannotReplay, Replay, Scopes, outage_policy_of


class Follower(Protocol):
    def follow(self, partition: Partition, entry: Entry | None, records: Sequence[Record]) -> None:
        """The records are the entry's own, after those of any timers that were due before it.

        The entry is None where the clock runs on through a long silence, or after the last one.
        """


@dataclass(slots=True)
class Judging:
    """One set of rules and who follows its records. Without `scopes`, the history's own rules are used."""

    scopes: Scopes | None
    follower: Follower
    optional: bool = False
    """If the history turns out to have no rules of its own, this is dropped rather than an error."""
    dropped: bool = False
    rejected: int = 0
    first_rejection: str | None = None

    def take(self, partition: Partition, entry: Entry | None, records: Sequence[Record]) -> None:
        if records and isinstance(last := records[-1], RejectedRecord):
            self.rejected += 1
            self.first_rejection = self.first_rejection or f"{f'{last.where}: ' if last.where else ''}{last.reason}"
        self.follower.follow(partition, entry, records)


@dataclass(frozen=True, slots=True)
class History:
    lines: Callable[[], Iterator[Line]]
    until: int | None = None
    linger: int | None = None
    """How long the clock runs on after the last entry."""
    watch: OutagePolicy | None = None
    limits: Limits = DEFAULT_LIMITS

    def judge(self, *judgings: Judging) -> None:
        watch, lines = outage_policy_of(self.lines(), self.watch)
        replays = [(judging, Replay(judging.scopes, limits=self.limits, watch=watch)) for judging in judgings]
        for line in lines:
            if self.until is not None and line[0] > self.until:
                for _, replay in replays:
                    replay.stop_before(line[1])
                break
            for judging, replay in replays:
                if not judging.dropped:
                    _judge(judging, replay, line)
        for judging, replay in replays:
            until = self.until if self.linger is None else replay.partition.clock + self.linger
            for records in replay.finish(until):
                judging.take(replay.partition, None, records)


def _judge(judging: Judging, replay: Replay, line: Line) -> None:
    for timed in replay.approach(line):
        judging.take(replay.partition, None, timed)
    try:
        records = list(replay.judge((line,)))
    except CannotReplay:
        if not judging.optional or isinstance(line[1], RulesEntry):
            raise
        judging.dropped = True
    else:
        judging.take(replay.partition, replay.latest_entry, records)
