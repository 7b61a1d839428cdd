"""Follows a replay, and keeps of each run only what the search and the scoring need."""

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence

from keystate.analysis.lives import LifeKey, Lives
from keystate.analysis.tuning.knobs import Knob
from keystate.engine import Partition
from keystate.messages.events import BaseEvent, StateEvent
from keystate.messages.log import Entry
from keystate.messages.records import ActionRecord, IgnoredRecord, Record, RejectedRecord, RunRecord, StateRecord
from keystate.rules.model import Scope

MOST_WORSEN = 5


class Alarms:
    """The runs in which each state turned degraded or failed, and in which each policy fired."""

    def __init__(self) -> None:
        self.lives = Lives()
        self.raised: dict[tuple[str, str], set[LifeKey]] = defaultdict(set)

    def follow(self, partition: Partition, entry: Entry | None, records: Sequence[Record]) -> None:
        self.lives.follow(entry, records)
        for record in records:
            life = self.lives.of(record.scope, record.run)
            if life and isinstance(record, StateRecord) and record.status in ("degraded", "failed"):
                self.raised["state", record.state].add(life.key)
            elif life and isinstance(record, ActionRecord) and record.policy:
                self.raised["policy", record.policy].add(life.key)


class Samples(Alarms):
    """Also each run's peaks: for each n, the worst level that n readings in a row all reached.

    Values are signed so that higher is worse. A threshold with `worsen: n` is crossed just if the nth peak is past it.
    """

    def __init__(self, scopes: Mapping[str, Scope], knobs: Mapping[str, Sequence[Knob]]) -> None:
        super().__init__()
        self.peaks: dict[Knob, dict[LifeKey, array[float]]] = defaultdict(dict)
        self._scopes, self._knobs = scopes, knobs
        self._recent: dict[LifeKey, dict[Knob, list[float]]] = defaultdict(dict)

    def follow(self, partition: Partition, entry: Entry | None, records: Sequence[Record]) -> None:
        super().follow(partition, entry, records)
        for record in records:
            if isinstance(record, RunRecord) and record.summary and (life := self.lives.of(record.scope, record.run)):
                self._recent.pop(life.key, None)
        if isinstance(entry, BaseEvent) and not any(
            isinstance(each, IgnoredRecord | RejectedRecord) for each in records
        ):
            self._sample(partition, entry)

    def _sample(self, partition: Partition, event: BaseEvent) -> None:
        life, facts = self.lives.of(event.scope, event.run), partition.facts(event.scope, event.run)
        if life is None or facts is None:
            return
        for knob in self._knobs.get(event.scope, ()):
            scope = self._scopes[event.scope]
            value = knob.read(scope, facts)
            if value is None:
                continue
            danger = value if knob.alarm.above else -value
            recent = self._recent[life.key].setdefault(knob, [])
            if _is_reading(scope, knob, event, changed=recent[:1] != [danger]):
                recent[:] = [danger, *recent[: MOST_WORSEN - 1]]
                peaks = self.peaks[knob].setdefault(life.key, array("d", [-math.inf] * MOST_WORSEN))
                for index in range(len(recent)):
                    peaks[index] = max(peaks[index], min(recent[: index + 1]))


def _is_reading(scope: Scope, knob: Knob, event: BaseEvent, *, changed: bool) -> bool:
    if knob.kind == "policy":
        return changed
    reported = event.state if isinstance(event, StateEvent) else None
    derive = scope.states[knob.name].derive
    return reported == knob.name if derive is None else changed or reported in derive.states
