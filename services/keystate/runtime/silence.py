"""Runs a made-up clock through a time in which nothing is heard.

Every timer fires a limited number of times, except the reminder of a paused run, which comes after each
`idle_timeout` for ever. One wrong digit in a year would have it come a million times.
"""

from collections.abc import Iterator, Sequence

from keystate.engine import Partition
from keystate.messages.log import Tick
from keystate.messages.records import ActionRecord, Record, RunRecord
from keystate.messages.times import HOUR, format_duration, parse_time

USUAL_REMINDERS = 1000
"""So many of each run are never refused: a weekend may well pass with thousands of runs paused."""
MOST_REMINDERS = 50_000
"""In one silence, of all the runs that give more than the usual."""
_EVIDENCE = 100
"""So many reminders of each run, of up to so many runs, come before a refusal, since a policy may yet end the run."""
_Run = tuple[str | None, str | None]


class LongSilence(ValueError):
    """The text says what would happen. Whoever set the clock adds the place and the fix."""


def longest_leap(partition: Partition) -> int:
    """How far the clock may move in one step, without `cross`."""
    return min([HOUR, *(scope.idle_timeout * _EVIDENCE for scope in partition.scopes.values())])


def cross(partition: Partition, end: int, *, real: bool = False) -> Iterator[Sequence[Record]]:
    """Fires timers an instant at a time, and leaves the last step to whatever comes at `end`.

    Raises `LongSilence`, unless the silence is `real`: one that a server has lived through.
    """
    forecast = _Forecast(end - partition.clock)
    while (wake := partition.next_wake) is not None and (step := max(wake, partition.clock) + 1) < end:
        records = partition.apply(Tick(received=step))
        for record in () if real else records:
            forecast.follow(record)
        if records:
            yield records


def is_reminder(record: Record) -> bool:
    return isinstance(record, ActionRecord) and record.policy is None and record.command == "still_paused"


class _Forecast:
    """A run's first two reminders tell how many it would give in the whole silence."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._seen = self._total = 0
        self._first_at: dict[_Run, int] = {}
        self._expected: dict[_Run, int] = {}

    def follow(self, record: Record) -> None:
        run = (record.scope, record.run)
        if isinstance(record, RunRecord) and record.status == "ended":
            self._total -= self._expected.pop(run, 0)
        if not is_reminder(record):
            return
        now = parse_time(record.time)
        if run not in self._expected and (pace := now - self._first_at.setdefault(run, now)):
            self._expected[run] = count if (count := self._length // pace) > USUAL_REMINDERS else 0
            self._total += self._expected[run]
        self._seen += 1
        if self._total > MOST_REMINDERS and self._seen >= _EVIDENCE * min(len(self._first_at), _EVIDENCE):
            raise LongSilence(
                f"the run {record.run!r} would stay paused through {format_duration(self._length)} of silence, "
                f"in which people would get at least {self._total:,} reminders; the limit is {MOST_REMINDERS:,}"
            )
