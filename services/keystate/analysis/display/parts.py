"""What a report is made of, whatever shows it. All text in these parts is plain."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from keystate.analysis.statistics import Rate, Spread
from keystate.messages.spend import cost_text
from keystate.messages.times import MINUTE, SECOND, format_duration

Tone = Literal["plain", "good", "warn", "bad"]
NOTHING = "–"


@dataclass(frozen=True, slots=True)
class Remark:
    text: str
    tone: Tone = "plain"
    """A remark that is not plain is also listed at the top of a page."""
    detail: str = ""


Cell = str | int | Rate | Remark


@dataclass(frozen=True, slots=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    whole: bool = False
    """It is never cut short."""


@dataclass(frozen=True, slots=True)
class Point:
    label: str
    rate: Rate
    expected: float | None = None


@dataclass(frozen=True, slots=True)
class RateChart:
    """Rates with their intervals from left to right, and a dashed line of what was expected."""

    title: str
    axis: str
    points: Sequence[Point]
    expected: str = ""

    @property
    def floor(self) -> int:
        """Where the axis starts, in percent. On a full scale, a workflow near 99% would be a flat line."""
        lowest = min(min(point.rate.low or 0, 1 if point.expected is None else point.expected) for point in self.points)
        return next(floor for floor in (96, 92, 80, 60, 0) if lowest * 100 >= floor)


@dataclass(frozen=True, slots=True)
class RunBars:
    """One bar of runs for each label. Each rate counts the failed ones."""

    title: str
    points: Sequence[Point]


@dataclass(frozen=True, slots=True)
class Card:
    """One item of a ranked list."""

    title: str
    evidence: Sequence[str]
    advice: str
    runs: Sequence[str]
    rule: str = ""
    """Lines of YAML, to paste under `policies`."""
    backtest: str = ""


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    remarks: Sequence[Remark | str] = ()
    tables: Sequence[Table] = ()
    chart: RateChart | RunBars | None = None
    caution: str = ""
    cards: Sequence[Card] = ()


def share(value: float | None, total: int = 1000) -> str:
    """Whole percents, but finer near 0 and 100 if the `total` can bear it. Only all or none is written as such."""
    if value is None:
        return NOTHING
    near = 0.1 if total >= 200 else 0.01
    if value in (0, 1) or near <= value <= 1 - near:
        return f"{value:.0%}"
    return ">99.9%" if value > 0.999 else "<0.1%" if value < 0.001 else f"{value:.1%}"


def estimate(rate: Rate) -> str:
    return share(rate.rate, rate.total)


def interval(rate: Rate) -> str:
    return f"{share(rate.low, rate.total).removesuffix('%')}–{share(rate.high, rate.total)}"


def of(rate: Rate, noun: str = "") -> str:
    """For a sentence: `84 of 200 runs (42%; 35–49%)`."""
    counts = f"{rate.count:,} of {rate.total:,} {noun}".rstrip()
    return f"{counts} ({estimate(rate)}; {interval(rate)})" if rate.total else counts


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amount(measure: str, value: float) -> str:
    """Of one of a run's counters: `1,200 tokens`, `a cost of 0.42`."""
    if measure == "cost":
        return f"a cost of {cost_text(value)}"
    return plural(round(value), measure.replace("_", " ").removesuffix("s"))


def literal(number: float) -> str:
    """As a scope file takes it, with no exponent or commas."""
    return f"{Decimal(f'{number:.10g}'):f}"


def quoted(text: str) -> str:
    """As a scope file takes it. A character that could break the line is written as its code."""
    return "".join(
        char if char.isprintable() else f"\\U{ord(char):08x}" for char in json.dumps(text, ensure_ascii=False)
    )


def seconds(length: float | None) -> str:
    if length is None:
        return NOTHING
    if length < 10:
        return f"{length:.1f}s"
    unit = SECOND if length < 3600 else MINUTE
    return format_duration(round(length * SECOND / unit) * unit)


def typical(lengths: Spread) -> str:
    """The median, and the 90th percentile where there are enough to have one."""
    return seconds(lengths.median) + (f" (p90 {seconds(lengths.p90)})" if lengths.count >= 10 else "")


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
