"""Trains a predictor, sets its threshold, and measures it on held-out runs beside run length alone."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from statistics import fmean
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from keystate.analysis.learning.examples import Example
from keystate.analysis.learning.regression import ITERATIONS, fit
from keystate.analysis.statistics import Z_95, Rate, rate_of
from keystate.engine.calls.prediction import score
from keystate.engine.run import Prediction
from keystate.rules.predictor import UNTRAINED, Predictor

FOLDS = 5
FEWEST_GOOD, FEWEST_FAILED = 20, 10
_PENALTIES = (100, 30, 10, 3, 1)
_STEPS_FOR_THE_PENALTY = 6000

Progress = Callable[[str, int, int], None]


class TooFewRuns(Exception):
    """The text says what is needed."""


class Measured(Struct, frozen=True):
    caught: Rate
    """Failed runs that were flagged before their last step."""
    false_alarms: Rate
    """Good runs that were flagged at any step."""


class Training(Struct, frozen=True):
    predictor: Predictor
    model: Measured
    length: Measured
    most_steps: int
    """Run length alone flags a run that takes more steps than this."""
    beats_length: bool
    by_task: bool
    """False if too few tasks were labelled, so that folds were made of runs."""


class _Run(NamedTuple):
    example: Example
    task: str
    fold: int


class _Peaks(NamedTuple):
    """A run's highest scores."""

    in_time: float
    """Before its last step."""
    ever: float


def train(
    scope: str, examples: Sequence[Example], false_alarms: float, progress: Progress = lambda *_: None
) -> Training:
    """Each held-out run is scored by a model that did not see it, against a threshold that did not see it either."""
    _check_enough(scope, examples, false_alarms)
    tasks, by_task = _tasks(examples)
    folds = folds_of(tasks, [example.bad for example in examples])
    good = [number for number, example in enumerate(examples) if not example.bad]

    runs = [_Run(*each) for each in zip(examples, tasks, folds, strict=True) if each[0].steps]
    penalty = _best_penalty(runs, progress)
    by_fold = []
    for fold in range(FOLDS + 1):  # The last leaves nothing out, and gives the model itself.
        fitted = _fitted(runs, fold, penalty, _counting(progress, "training", fold, FOLDS + 1))
        by_fold.append([_peaks(fitted, example) for example in examples])
    held_out = [by_fold[fold][number] for number, fold in enumerate(folds)]
    lengths = [_Peaks(len(example.steps) - 1, len(example.steps)) for example in examples]

    def limit(left_out: int, *scores: list[_Peaks]) -> float:
        """Where good runs are all alike, a model's scores of them can all lie just above those of the other folds."""
        return max(_quantile((peaks[n].ever for n in good if folds[n] != left_out), false_alarms) for peaks in scores)

    thresholds = [limit(fold, held_out, by_fold[fold]) for fold in range(FOLDS)]
    most_steps = [limit(fold, lengths) for fold in range(FOLDS)]
    by_model, by_length = _flags(held_out, folds, thresholds), _flags(lengths, folds, most_steps)
    # A verdict that overturns a success may come long after the end, when the live count has been made.
    succeeded = rate_of(
        flag.ever > 0
        for flag, run in zip(by_model, examples, strict=True)
        if run.steps and run.life.outcome == "success"
    )
    gains = Counter(
        one.in_time - other.in_time for one, other, run in zip(by_model, by_length, examples, strict=True) if run.bad
    )
    return Training(
        predictor=replace(
            fitted,
            scope=scope,
            runs=len(examples),
            threshold=limit(FOLDS, held_out, by_fold[FOLDS]),
            false_alarms=false_alarms,
            flagged=round(succeeded.rate or 0, 4),
        ),
        model=_measured(by_model, examples),
        length=_measured(by_length, examples),
        most_steps=int(limit(FOLDS, lengths)),
        beats_length=gains[1] - gains[-1] > Z_95 * math.sqrt(gains[1] + gains[-1]),  # McNemar's test
        by_task=by_task,
    )


def folds_of(tasks: Sequence[str], bad: Sequence[bool]) -> list[int]:
    """Each run's fold. A task stays in one, and each gets its share of good tasks and of failed ones."""
    with_good = {task for task, failed in zip(tasks, bad, strict=True) if not failed}
    in_order = sorted(set(tasks), key=lambda task: (task in with_good, crc32(task.encode()), task))
    fold_of = {task: number % FOLDS for number, task in enumerate(in_order)}
    return [fold_of[task] for task in tasks]


def _check_enough(scope: str, examples: Sequence[Example], false_alarms: float) -> None:
    counts = Counter(example.bad for example in examples if example.steps)
    needed = max(FEWEST_GOOD, math.ceil(round(1 / false_alarms, 6)))
    if counts[False] < needed or counts[True] < FEWEST_FAILED:
        more = ", or allow more false alarms" if needed > max(FEWEST_GOOD, counts[False]) else ""
        raise TooFewRuns(
            f"Training needs at least {needed:,} good runs and {FEWEST_FAILED} failed ones, each with a step and an "
            f"end. The scope {scope} has {counts[False]:,} good and {counts[True]:,} failed. Record more runs{more}."
        )


def _tasks(examples: Sequence[Example]) -> tuple[list[str], bool]:
    """What keeps runs in one fold. Attempts at one task are alike, so a model must not be tested on one that it saw."""
    labelled = [f"run {example.life.key[1]}" if example.task is None else example.task for example in examples]
    outcomes = {(task, example.bad) for task, example in zip(labelled, examples, strict=True) if example.steps}
    if min(Counter(bad for _, bad in outcomes).values()) < FOLDS:
        return [str(number) for number in range(len(examples))], False
    return labelled, any(example.task is not None for example in examples)


def _best_penalty(runs: Sequence[_Run], progress: Progress) -> float:
    """Loosens the penalty for as long as that lowers the loss on held-out runs. A sample of a long history will do."""
    sample = runs[:: math.ceil(sum(len(run.example.steps) for run in runs) / _STEPS_FOR_THE_PENALTY)]
    if len({run.fold for run in sample}) < FOLDS:
        sample = runs
    best, lowest = _PENALTIES[0], math.inf
    for tried, penalty in enumerate(_PENALTIES):
        loss = 0.0
        for fold in range(FOLDS):
            counting = _counting(progress, "choosing the penalty", tried * FOLDS + fold, len(_PENALTIES) * FOLDS)
            fitted = _fitted(sample, fold, penalty, counting)
            loss += sum(_log_loss(fitted, run.example) for run in sample if run.fold == fold)
        if loss >= lowest:
            break
        best, lowest = penalty, loss
    return best


def _fitted(runs: Sequence[_Run], left_out: int, penalty: float, on_iteration: Callable[[], None]) -> Predictor:
    examples, tasks, _ = zip(*(run for run in runs if run.fold != left_out), strict=True)
    return replace(UNTRAINED, **fit(examples, tasks, penalty, on_iteration)._asdict())


def _counting(progress: Progress, doing: str, fits_done: int, fits: int) -> Callable[[], None]:
    done = count(fits_done * ITERATIONS)
    return lambda: progress(doing, next(done), fits * ITERATIONS)


def _risks(predictor: Predictor, example: Example) -> Iterator[float]:
    prediction = Prediction()
    for step in example.steps:
        score(prediction, predictor, *step)
        yield prediction.risk or 0.0


def _log_loss(predictor: Predictor, example: Example) -> float:
    return -fmean(math.log(max(risk if example.bad else 1 - risk, 1e-6)) for risk in _risks(predictor, example))


def _peaks(predictor: Predictor, example: Example) -> _Peaks:
    risks = [0.0, *_risks(predictor, example)]
    return _Peaks(max(risks[:-1], default=0.0), max(risks))


def _quantile(peaks: Iterable[float], above: float) -> float:
    """A further run like these lies above it with a chance of at most `above`."""
    ranked = sorted(peaks)
    return ranked[min(math.ceil(round((len(ranked) + 1) * (1 - above), 6)), len(ranked)) - 1]


def _flags(scores: Sequence[_Peaks], folds: Sequence[int], limits: Sequence[float]) -> list[_Peaks]:
    return [_Peaks(*(peak > limits[fold] for peak in peaks)) for peaks, fold in zip(scores, folds, strict=True)]


def _measured(flags: Sequence[_Peaks], examples: Sequence[Example]) -> Measured:
    pairs = list(zip(flags, examples, strict=True))
    return Measured(
        caught=rate_of(flag.in_time > 0 for flag, example in pairs if example.bad),
        false_alarms=rate_of(flag.ever > 0 for flag, example in pairs if not example.bad),
    )
