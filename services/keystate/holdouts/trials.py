"""Finds, in a stream of records, the runs in which a policy with a holdout fired or would have."""

from dataclasses import dataclass, field

from keystate.messages.records import ActionRecord, Record, RunRecord, VerdictRecord
from keystate.messages.times import SECOND, parse_time


@dataclass(slots=True)
class Trial:
    """One run, with all its attempts."""

    started: int
    policies: dict[str, tuple[float, bool]] = field(default_factory=dict)
    """Each policy's holdout at its first firing, and whether the run was held out. A later edit changes neither."""
    outcome: str | None = None
    """None until it has ended."""
    verdicts: dict[str, bool] = field(default_factory=dict)
    cost: float = 0.0
    duration: float = 0.0
    """In seconds."""

    @property
    def succeeded(self) -> bool:
        """A verdict can overturn a claim of success, and a person's verdict goes before a machine's."""
        return self.outcome == "success" and self.verdicts.get("human", self.verdicts.get("machine", True))


class Trials:
    """Of one scope."""

    def __init__(self) -> None:
        self.found: list[Trial] = []
        self._runs: dict[str | None, Trial] = {}

    def follow(self, record: Record) -> None:
        if isinstance(record, RunRecord) and record.status == "started" and record.attempt == 1:
            self._runs[record.run] = Trial(parse_time(record.time))
        elif (trial := self._runs.get(record.run)) is None:
            return
        elif isinstance(record, ActionRecord) and record.policy and record.holdout:
            if not trial.policies:
                self.found.append(trial)
            trial.policies.setdefault(record.policy, (record.holdout, record.dry_run))
        elif isinstance(record, VerdictRecord):
            trial.verdicts[record.judge] = record.passed
        elif isinstance(record, RunRecord) and record.status == "started":
            trial.outcome, trial.verdicts = None, {}
        elif isinstance(record, RunRecord) and record.summary:
            trial.outcome, trial.cost = record.outcome, record.summary.cost
            trial.duration = (parse_time(record.time) - trial.started) / SECOND
            if not trial.policies and record.outcome in ("success", "aborted"):
                del self._runs[record.run]  # It cannot start again.
