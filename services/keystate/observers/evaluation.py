"""Runs observers over a recorded history, and measures how well their scores tell good runs from bad."""

import math
import threading
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any, Literal

import msgspec
from msgspec import Struct

from keystate.analysis.lives import LifeKey, Lives
from keystate.analysis.statistics import ENOUGH, Z_95, Rate, rate_of
from keystate.collector.files.export import wire_form
from keystate.engine import Partition
from keystate.history.calls import call_row
from keystate.messages.events import HandoffEvent, ModelEvent, StepEvent
from keystate.messages.log import Entry
from keystate.messages.records import GateRecord, IgnoredRecord, PinnedRecord, Record, RejectedRecord
from keystate.observers.definition import MOST_CALLS, Observer, Seen, fitted, payload_of, takes
from keystate.observers.scoring import Score, Scorer, explain
from keystate.rules.model import Scope, State

FALSE_ALARMS = 0.1


class Auc(Struct, frozen=True):
    """The chance that a bad run ranks above a good one, with its 95% interval. 0.5 is no better than chance."""

    value: float
    low: float
    high: float


class Flagged(Struct, frozen=True):
    """The runs with at least one such score."""

    rule: str
    bad: Rate
    good: Rate


class Evaluation(Struct, kw_only=True):
    scope: str
    state: str
    scored: int
    failed: int
    first_failure: str | None
    good_runs: int
    bad_runs: int
    finding: Literal["separates", "unclear", "too_few_runs", "not_numbers"]
    bad_scores: Literal["lower", "higher"] | None = None
    auc: Auc | None = None
    """Of each run's mean score, in the direction of `bad_scores`."""
    auc_of_length: Auc | None = None
    """Of the number of each run's steps and model calls."""
    criteria: Flagged | None = None
    """By the state's `healthy`, without hysteresis or a window."""
    threshold: Flagged | None = None
    """The one that flags at most a tenth of these good runs. Only for scores that separate them."""


@dataclass(slots=True)
class _Run:
    invariants: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, Any] = field(default_factory=dict)
    calls: deque[StepEvent | ModelEvent] = field(default_factory=partial(deque, maxlen=MOST_CALLS))
    length: int = 0


class _Trial:
    """One observer's scores."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.scores: dict[LifeKey, list[Score]] = {}
        self.failed, self.first_failure = 0, ""
        self.rules: Scope | None = None
        self.pool = ThreadPoolExecutor(observer.concurrency)
        self._fit, self._scorer = observer, Scorer(observer)
        self._room, self._counting = threading.Semaphore(2 * observer.concurrency), threading.Lock()

    def offer(self, rules: Scope, event: dict[str, Any], life: LifeKey, run: _Run) -> None:
        if rules is not self.rules:
            self.rules, self._fit = rules, fitted(self.observer, rules, live=False)
        if not takes(self._fit, event):
            return
        seen = Seen(payload_of(event), run.invariants, run.labels, event, partial(_rows, list(run.calls)))
        self._room.acquire()
        self.pool.submit(self._score, life, seen)

    def _score(self, life: LifeKey, seen: Seen) -> None:
        try:
            if score := self._scorer.score(seen):
                self.scores.setdefault(life, []).append(score)
        except Exception as error:  # noqa: BLE001 - It is counted, and the first is shown.
            with self._counting:
                self.failed += 1
                self.first_failure = self.first_failure or f"run {life[1]}: {explain(error)}"
        finally:
            self._room.release()


class Evaluator:
    """Follows a history that is judged again. Unlike a live observer, it scores all work, and not only the latest."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        self._trials = [_Trial(each) for each in observers]
        self._lives = Lives()
        self._runs: dict[LifeKey, _Run] = {}

    def follow(self, partition: Partition, entry: Entry | None, records: Sequence[Record]) -> None:
        self._lives.follow(entry, records)
        for record in records:
            if life := self._lives.of(record.scope, record.run):
                run = self._runs.setdefault(life.key, _Run())
                if isinstance(record, PinnedRecord):
                    run.invariants, run.labels = record.invariants, record.labels
                if life.outcome:
                    run.calls.clear()
        if not isinstance(entry, HandoffEvent | StepEvent | ModelEvent) or any(map(_changed_nothing, records)):
            return
        trials = [trial for trial in self._trials if trial.observer.scope == entry.scope]
        if trials and (life := self._lives.of(entry.scope, entry.run)) and not life.reported:
            run, event = self._runs[life.key], wire_form(entry)
            if not isinstance(entry, HandoffEvent):
                run.calls.append(entry)
                run.length += 1
            for trial in trials:
                trial.offer(partition.known_scopes[entry.scope], event, life.key, run)

    def results(self) -> list[Evaluation]:
        for trial in self._trials:
            trial.pool.shutdown()
        return [self._result(trial) for trial in self._trials]

    def _result(self, trial: _Trial) -> Evaluation:
        bad, good = ([key for key in trial.scores if self._lives.all[key].bad is kind] for kind in (True, False))
        result = Evaluation(
            scope=trial.observer.scope,
            state=trial.observer.state,
            scored=sum(map(len, trial.scores.values())),
            failed=trial.failed,
            first_failure=trial.first_failure or None,
            good_runs=len(good),
            bad_runs=len(bad),
            finding="too_few_runs",
        )
        of_bad, of_good = ([trial.scores[key] for key in keys] for keys in (bad, good))
        spec = trial.rules.states.get(result.state) if trial.rules else None
        if spec and not spec.healthy.reads and (bad or good):
            result.criteria = _flagged(f"not ({spec.healthy.text})", partial(_is_unhealthy, spec), of_bad, of_good)
        if not all(isinstance(score.value, int | float) for scores in trial.scores.values() for score in scores):
            result.finding = "not_numbers"
        elif min(len(bad), len(good)) >= ENOUGH:
            result.auc_of_length = _auc(*([self._runs[key].length for key in keys] for keys in (bad, good)))
            _compare(result, of_bad, of_good)
        return result


def _compare(result: Evaluation, bad: list[list[Score]], good: list[list[Score]]) -> None:
    """A run's mean is compared, since its lowest or highest score would grow with its length alone."""
    means = [[fmean(score.value for score in scores) for scores in runs] for runs in (bad, good)]
    sign = 1 if _auc(*means).value >= 0.5 else -1
    result.bad_scores = "higher" if sign == 1 else "lower"
    result.auc = _auc(*([sign * mean for mean in group] for group in means))
    result.finding = "separates" if result.auc.low > 0.5 else "unclear"
    if result.finding == "unclear":
        return
    worst = sorted((max(sign * score.value for score in scores) for scores in good), reverse=True)
    limit = worst[int(len(worst) * FALSE_ALARMS)]
    rule = f"value {'>' if sign == 1 else '<'} {sign * limit:.6g}"
    result.threshold = _flagged(rule, lambda score: sign * score.value > limit, bad, good)


def _auc(bad: Sequence[float], good: Sequence[float]) -> Auc:
    """With Hanley and McNeil's interval."""
    ranked, pairs = sorted(good), len(bad) * len(good)
    area = sum(bisect_left(ranked, value) + bisect_right(ranked, value) for value in bad) / (2 * pairs)
    first, second = area / (2 - area) - area**2, 2 * area**2 / (1 + area) - area**2
    margin = Z_95 * math.sqrt(max(0, area * (1 - area) + (len(bad) - 1) * first + (len(good) - 1) * second) / pairs)
    return Auc(area, max(0, area - margin), min(1, area + margin))


def _flagged(rule: str, flags: Callable[[Score], bool], bad: list[list[Score]], good: list[list[Score]]) -> Flagged:
    return Flagged(rule, *(rate_of(any(map(flags, scores)) for scores in runs) for runs in (bad, good)))


def _is_unhealthy(spec: State, score: Score) -> bool:
    return spec.healthy.evaluate(None, *score) is not True


def _changed_nothing(record: Record) -> bool:
    return isinstance(record, IgnoredRecord | RejectedRecord) or (isinstance(record, GateRecord) and record.replayed)


def _rows(calls: Sequence[StepEvent | ModelEvent]) -> list[dict[str, Any]]:
    return [msgspec.to_builtins(call_row(position, call)) for position, call in enumerate(calls, 1)]
