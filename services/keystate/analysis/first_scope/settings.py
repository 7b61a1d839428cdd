"""Chooses a first scope's settings, with wide margins: it must leave alone good runs that it has not seen."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from keystate.analysis.first_scope.survey import Run
from keystate.analysis.statistics import rounded_up
from keystate.analysis.traces import MEASURES
from keystate.messages.times import HOUR

FEW_RUNS = 20
_MARGINS = ((100, 2), (FEW_RUNS, 3), (0, 10))
"""From how many good runs on, a limit is how many times the most that one of them spent."""
_HABIT = 3
"""Fewer runs than this do not show that something is normal."""
_DEFAULT_REPEATS = 5


@dataclass(frozen=True, slots=True)
class SpendLimit:
    measure: str
    limit: float
    highest: float
    margin: int
    runs: int


@dataclass(frozen=True, slots=True)
class Settings:
    may_be_empty: dict[str, tuple[int, int]]
    """For each tool, the good runs in which it returned nothing, and those that called it."""
    may_repeat: dict[str, int]
    """For each tool, the good runs in which it gave the same result again and again."""
    repeats: int
    spend: SpendLimit | None
    idle_hours: int | None


def choose(runs: Sequence[Run]) -> Settings:
    """Runs without an outcome stand in for good ones, but one that gets stuck or finds nothing proves less."""
    fine = [run for run in runs if run.life.recorded_bad is not True]
    may_repeat = _may_repeat(runs)
    normal = [run for run in fine if run.life.recorded_bad is False or not _repeats(run, may_repeat)]
    most_repeats = max((_repeats(run, may_repeat) for run in normal), default=0)
    silence = max((run.longest_silence for run in fine), default=0)
    return Settings(
        may_be_empty=_may_be_empty(normal),
        may_repeat=may_repeat,
        repeats=max(_DEFAULT_REPEATS, 2 * most_repeats),
        spend=_spend_limit(normal),
        idle_hours=math.ceil(3 * silence / HOUR) if 3 * silence > HOUR else None,
    )


def _repeats(run: Run, allowed: dict[str, int]) -> int:
    return max((loop.repeats for loop in run.loops if not allowed.keys() >= set(loop.tools)), default=0)


def _may_repeat(runs: Sequence[Run]) -> dict[str, int]:
    """Listing a tool turns loop detection off for it, so its loops must mostly be harmless."""
    stuck, good, waited, callers = Counter[str](), Counter[str](), Counter[str](), Counter[str]()
    for run in runs:
        loops = [loop for loop in run.loops if not loop.of_errors]
        tools = {tool for loop in loops for tool in loop.tools}
        stuck.update(tools)
        if run.life.recorded_bad is False:
            good.update(tools)
            callers.update(run.calls.keys())
        waited.update({tool for loop in loops if loop.was_a_wait for tool in loop.tools})
    return {
        tool: max(waited[tool], good[tool])
        for tool in sorted(stuck)
        if 2 * waited[tool] > stuck[tool] or good[tool] >= max(_HABIT, callers[tool] / 10)
    }


def _may_be_empty(runs: Sequence[Run]) -> dict[str, tuple[int, int]]:
    found = {}
    for tool in sorted({tool for run in runs for tool in +run.empties}):
        callers = [run for run in runs if run.calls[tool]]
        empty = [run for run in callers if run.empties[tool]]
        proven = sum(run.life.recorded_bad is False for run in empty)
        always = all(run.empties[tool] == run.calls[tool] for run in callers)
        if proven >= max(_HABIT, len(callers) / 10) or (always and (proven or len(callers) >= _HABIT)):
            found[tool] = (len(empty), len(callers))
    return found


def _spend_limit(runs: Sequence[Run]) -> SpendLimit | None:
    """On the most exact measure that the runs have. A cost that lacks some prices would set the limit too low."""
    unpriced = any(run.spent.get("unpriced") for run in runs)
    for measure in MEASURES:
        amounts = [amount for run in runs if (amount := run.spent.get(measure))]
        if amounts and 2 * len(amounts) >= len(runs) and not (measure == "cost" and unpriced):
            margin = next(margin for least, margin in _MARGINS if len(amounts) >= least)
            return SpendLimit(measure, rounded_up(margin * max(amounts)), max(amounts), margin, len(amounts))
    return None
