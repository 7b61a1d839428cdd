"""How each run really ended, whatever the rules that judge it again would have done to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from keystate.analysis.traces import ended_badly
from keystate.messages.events import EndEvent
from keystate.messages.log import Entry
from keystate.messages.records import Outcome, Record, RunRecord, VerdictRecord

LifeKey = tuple[str, str, int]
"""The scope, the run's id, and how many runs had that id before."""
ASSUMED_END = "assumed-success"
"""The id of the `end` event that `keystate init --from` gives a run whose trace or transcript has no outcome."""


@dataclass(slots=True)
class Life:
    key: LifeKey
    reported: Outcome | None = None
    """What its own `end` event said, even if these rules had ended the run by then."""
    outcome: Outcome | None = None
    verified: bool = False
    machine: bool | None = None
    human: bool | None = None
    assumed: bool = False

    @property
    def recorded_bad(self) -> bool | None:
        """As the history itself says, whatever the rules did. None if it does not say."""
        return self.bad if self.reported and not self.assumed else None

    @property
    def bad(self) -> bool | None:
        """None while it is unfinished."""
        outcome = self.reported or self.outcome
        return None if outcome is None else ended_badly(outcome == "success", self.machine, self.human)


class Lives:
    def __init__(self) -> None:
        self.all: dict[LifeKey, Life] = {}
        """In the order in which they started."""
        self._latest: dict[tuple[str | None, str | None], Life] = {}

    def of(self, scope: str | None, run: str | None) -> Life | None:
        return self._latest.get((scope, run))

    def follow(self, entry: Entry | None, records: Sequence[Record]) -> None:
        for record in records:
            life = self.of(record.scope, record.run)
            if isinstance(record, RunRecord) and record.status == "started":
                key = (record.scope or "", record.run or "", life.key[2] + 1 if life else 0)
                self.all[key] = self._latest[key[:2]] = Life(key)
            elif life and isinstance(record, RunRecord) and record.status == "ended":
                life.outcome, life.verified = record.outcome, bool(record.verified)
            elif life and isinstance(record, VerdictRecord):
                setattr(life, record.judge, record.passed)
        if isinstance(entry, EndEvent) and (life := self.of(entry.scope, entry.run)) and life.reported is None:
            life.reported, life.assumed = entry.outcome, entry.id == ASSUMED_END
