"""Rates with their intervals, and the few tests that stand behind the reports' claims."""

import math
from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, Context
from statistics import NormalDist, fmean, quantiles

from msgspec import Struct

Z_95 = NormalDist().inv_cdf(0.975)
ENOUGH = 10
"""No claim rests on a group of fewer runs."""


class Rate(Struct, frozen=True):
    """`count` of `total`, with its 95% Wilson interval. The three ratios are null when `total` is 0."""

    count: int
    total: int
    rate: float | None
    low: float | None
    high: float | None


class Spread(Struct, frozen=True):
    """Some durations, in seconds."""

    count: int
    median: float | None
    p90: float | None


def wilson(count: int, total: int, z: float = Z_95) -> tuple[float, float]:
    share = count / total
    centre = share + z * z / (2 * total)
    margin = z * math.sqrt(share * (1 - share) / total + z * z / (4 * total * total))
    scale = 1 + z * z / total
    return 0.0 if count == 0 else (centre - margin) / scale, 1.0 if count == total else (centre + margin) / scale


def rate(count: int, total: int) -> Rate:
    return Rate(count, total, count / total, *wilson(count, total)) if total else Rate(0, 0, None, None, None)


def rate_of(answers: Iterable[bool]) -> Rate:
    count = total = 0
    for answer in answers:
        count += answer
        total += 1
    return rate(count, total)


def spread(seconds: Sequence[float]) -> Spread:
    if len(seconds) < 2:
        return Spread(len(seconds), *[seconds[0] if seconds else None] * 2)
    deciles = quantiles(seconds, n=10, method="inclusive")
    return Spread(len(seconds), round(deciles[4], 3), round(deciles[8], 3))


def z_for(comparisons: int) -> float:
    """Widens a 95% interval so that it holds for all of several comparisons at once (Bonferroni)."""
    return NormalDist().inv_cdf(1 - 0.025 / max(1, comparisons))


def difference(first: Rate, second: Rate, z: float = Z_95) -> tuple[float, float]:
    """Newcombe's interval for the first rate less the second. Neither may be empty."""
    one, other = first.count / first.total, second.count / second.total
    (low, high), (other_low, other_high) = wilson(first.count, first.total, z), wilson(second.count, second.total, z)
    return (
        one - other - math.hypot(one - low, other_high - other),
        one - other + math.hypot(high - one, other - other_low),
    )


def clearly_above(first: Rate, second: Rate, comparisons: int = 1) -> bool:
    return min(first.total, second.total) >= ENOUGH and difference(first, second, z_for(comparisons))[0] > 0


def stratified_z(groups: Iterable[Sequence[tuple[float, bool]]]) -> float | None:
    """How far, in standard errors, marked members rank above the others of their own group (van Elteren's test).

    None if no group has both kinds of member and differing values.
    """
    excess = variance = 0.0
    for group in groups:
        size, marked = len(group), sum(mark for _, mark in group)
        if 0 < marked < size:
            ranks = _centred_ranks([value for value, _ in group])
            excess += sum(ranks[value] for value, mark in group if mark)
            variance += marked * (size - marked) / (size - 1) * fmean(ranks[value] ** 2 for value, _ in group)
    return excess / math.sqrt(variance) if variance else None


def _centred_ranks(values: Sequence[float]) -> dict[float, float]:
    """Each value's mid-rank, scaled to lie between -0.5 and 0.5."""
    first: dict[float, int] = {}
    last: dict[float, int] = {}
    for rank, value in enumerate(sorted(values), 1):
        first.setdefault(value, rank)
        last[value] = rank
    return {value: (first[value] + last[value]) / 2 / (len(values) + 1) - 0.5 for value in first}


def p_value(z: float) -> float:
    """Two-sided."""
    return 2 * NormalDist().cdf(-abs(z))


def rounded_up(value: float) -> float:
    """To two significant digits, for a limit that a person will read."""
    return float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(f"{value:.10g}"))
