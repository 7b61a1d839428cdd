"""Searches the earlier runs for the threshold and `worsen` that best tell bad runs from good ones.

Best is by Youden's J: the share of bad runs with an alarm, less the share of good runs with one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from keystate.analysis.tuning.knobs import Knob
from keystate.analysis.tuning.samples import MOST_WORSEN

# A rounder number, or the hysteresis that is there, wins unless it costs more J than this.
_ROUNDER = 0.01
_FAMILIAR = 0.02

Runs = Sequence[tuple[float, bool]]
"""Each run's peak, and whether it was bad. There are runs of both kinds."""


@dataclass(frozen=True, slots=True)
class Setting:
    knob: Knob
    threshold: float
    worsen: int
    separation: float


def best_setting(knob: Knob, runs: Sequence[tuple[Sequence[float] | None, bool]]) -> Setting | None:
    settings = []
    for worsen in range(1, MOST_WORSEN + 1) if knob.kind == "state" else (1,):
        peaks = [(-math.inf if peak is None else peak[worsen - 1], bad) for peak, bad in runs]
        if (cut := _best_cut(peaks)) is not None:
            threshold = _rounded(knob, peaks, cut)
            settings.append(Setting(knob, threshold, worsen, _separation(knob, peaks, threshold)))
    best = max((setting.separation for setting in settings), default=0)
    close = [setting for setting in settings if setting.separation >= best - _FAMILIAR]
    return min(close, key=lambda setting: (setting.worsen != knob.worsen, setting.worsen), default=None)


def _best_cut(runs: Runs) -> float | None:
    """The middle of the best gap between two peaks. A cut below them all would only measure who has enough readings."""
    bad = sum(is_bad for _, is_bad in runs)
    best, cut, separation, previous = 0.0, None, 0.0, math.inf
    for peak, group in groupby(sorted(runs, reverse=True), key=lambda run: run[0]):
        if separation > best + 1e-9 and peak > -math.inf:
            best, cut = separation, (previous + peak) / 2
        separation += sum(1 / bad if is_bad else -1 / (len(runs) - bad) for _, is_bad in group)
        previous = peak
    return cut


def _separation(knob: Knob, runs: Runs, threshold: float) -> float:
    limit = threshold if knob.alarm.above else -threshold
    alarmed = [is_bad for peak, is_bad in runs if peak > limit or (knob.alarm.inclusive and peak == limit)]
    bad = sum(is_bad for _, is_bad in runs)
    return sum(alarmed) / bad - (len(alarmed) - sum(alarmed)) / (len(runs) - bad)


def _rounded(knob: Knob, runs: Runs, cut: float) -> float:
    """The threshold that is there if it does as well, else the roundest number that does."""
    exact = cut if knob.alarm.above else -cut
    wanted = _separation(knob, runs, exact) - _ROUNDER
    peaks = [peak for peak, _ in runs if peak > -math.inf]
    coarsest = -math.floor(math.log10((max(peaks) - min(peaks)) / 2 or abs(exact) or 1))
    coarsest = min(coarsest, 0) if all(peak.is_integer() for peak in peaks) else coarsest
    candidates = [knob.alarm.number]
    for places in range(coarsest, coarsest + 8):
        nearest = round(exact, places)
        candidates += [nearest, round(nearest + math.copysign(10.0**-places, exact - nearest), places)]
    return next((number for number in candidates if _separation(knob, runs, number) >= wanted), exact)
