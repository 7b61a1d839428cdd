"""Runs a made-up clock through a time in which nothing is heard.

Every timer fires a limited number of times, except the reminder of a paused run, which comes after each
`idle_timeout` for ever. One wrong digit in a year would have it come a million times.
"""

from collections.abc import Iterator, Sequence

from keystate.engine import Partition
from keystate.messages.log import Tick
from keystate.messages.records import ActionRecord, Record
from keystate.messages.times import HOUR, format_duration, parse_time

MOST_REMINDERS = 10_000
"""Of one run, in one silence."""
_EVIDENCE = 100
"""Reminders to wait for before refusing, since a policy may yet end the paused run."""


class LongSilence(ValueError):
    """The text says what would happen. Whoever set the clock adds the place and the fix."""


def longest_leap(partition: Partition) -> int:
    """How far the clock may move in one step, without `cross`."""
    return min([HOUR, *(scope.idle_timeout * _EVIDENCE for scope in partition.scopes.values())])


def cross(partition: Partition, end: int, *, real: bool = False) -> Iterator[Sequence[Record]]:
    """Fires timers an instant at a time, and leaves the last step to whatever comes at `end`.

    Raises `LongSilence`, unless the silence is `real`: one that a server has lived through.
    """
    length, reminders = end - partition.clock, 0
    reminded_at: dict[tuple[str | None, str | None], int] = {}
    while (wake := partition.next_wake) is not None and (step := max(wake, partition.clock) + 1) < end:
        records = partition.apply(Tick(received=step))
        for record in () if real else filter(is_reminder, records):
            reminders += 1
            run, now = (record.scope, record.run), parse_time(record.time)
            pace, reminded_at[run] = now - reminded_at.get(run, now), now
            if pace and reminders >= _EVIDENCE and length // pace > MOST_REMINDERS:
                raise LongSilence(
                    f"the run {record.run!r} would stay paused through {format_duration(length)} of silence, and "
                    f"remind people {length // pace:,} times; the limit is {MOST_REMINDERS:,}"
                )
        if records:
            yield records


def is_reminder(record: Record) -> bool:
    return isinstance(record, ActionRecord) and record.policy is None and record.command == "still_paused"
