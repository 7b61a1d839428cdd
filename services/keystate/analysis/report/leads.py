"""What to look at first: the tools, errors, tasks, versions and spending that go with bad runs.

Each is an association. Many are compared, so the test against chance is widened for their number.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, quantiles
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from keystate.analysis.report.within import Comparison, compare
from keystate.analysis.statistics import (
    ENOUGH,
    Z_95,
    Rate,
    clearly_above,
    difference,
    p_value,
    rate,
    rate_of,
    rounded_up,
    stratified_z,
    z_for,
)
from keystate.analysis.traces import MEASURES, ScopeTraces, Trace

Kind = Literal["tool", "error", "version", "label", "tasks", "spend"]
Groups = Sequence[Sequence[Trace]]
_Trait = tuple[Kind, str, str]
_Runs = set[int]
"""The identities of some traces."""

_MOST = 7
_MOST_OF_A_KIND = 2
_EXAMPLES = 3
_CHANCE = 0.05
_SAME_RUNS = 0.9


class Backtest(Struct, frozen=True):
    """The runs on which a rule would have fired."""

    good: Rate
    bad: Rate


class Rule(Struct, frozen=True):
    id: str
    when: str
    backtest: Backtest


class Lead(Struct, kw_only=True, frozen=True):
    kind: Kind
    name: str
    """The tool, the agent, the label, or what was spent: `cost`, `tokens`, `model_calls` or `steps`."""
    value: str = ""
    """The error's wording, the agent's version or the label's value."""
    bad: Rate
    bad_elsewhere: Rate
    """Of the runs to compare with: those with another version or value, or else all others."""
    excess_low: float
    """At least how many more bad runs there are than the comparison leads one to expect. Leads are ranked by it."""
    clear: bool = True
    """False if the excess may be chance. Only a common error is listed even so."""
    within: Comparison | None = None
    """The same comparison among runs of one task."""
    tasks: int | None = None
    """How many tasks its runs belong to."""
    examples: list[str]
    occurrences: int | None = None
    message: str | None = None
    values: list[str] = []
    """The tasks that never succeed."""
    expected: float | None = None
    """How many tasks would never succeed if all were equally hard."""
    spent: tuple[float, float] | None = None
    """By all good runs, and by all bad ones."""
    limit: float | None = None
    """What 95% of good runs stay below."""
    rule: Rule | None = None


def leads(history: ScopeTraces, label: str | None, groups: Groups | None) -> list[Lead]:
    hopeless = list(_hopeless_tasks(label, groups)) if label and groups else []
    named = {("label", lead.name, value) for lead in hopeless for value in lead.values}
    found = [*hopeless, *_spending(history.ended, groups)]
    shown: dict[Kind, list[_Runs]] = defaultdict(list)
    for lead, runs in sorted(_traits(history), key=lambda pair: _rank(pair[0])):
        earlier = shown[lead.kind]
        if len(earlier) == _MOST_OF_A_KIND or (lead.kind, lead.name, lead.value) in named or _is_repeat(runs, earlier):
            continue
        earlier.append(runs)
        is_task = (lead.kind, lead.name) == ("label", label)
        found.append(_within_tasks(lead, runs, groups) if groups and not is_task else lead)
    return sorted(found, key=_rank)[:_MOST]


def _rank(lead: Lead) -> tuple[bool, float, str, str]:
    return not lead.clear, -(lead.excess_low if lead.clear else lead.occurrences or 0), lead.name, lead.value


def _traits_of(trace: Trace) -> Iterator[_Trait]:
    yield from (("tool", place.removeprefix("step "), "") for place in trace.places if place.startswith("step "))
    yield from (("error", *error) for error in trace.error_groups)
    yield from (("version", *version) for version in trace.versions)
    yield from (("label", *label) for label in trace.labels)


def _traits(history: ScopeTraces) -> Iterator[tuple[Lead, _Runs]]:
    traces = history.ended
    having: dict[_Trait, list[Trace]] = defaultdict(list)
    peers, bad_peers = Counter[tuple[Kind, str]](), Counter[tuple[Kind, str]]()
    for trace in traces:
        for trait in _traits_of(trace):
            having[trait].append(trace)
            if trait[0] in ("version", "label"):
                peers[trait[:2]] += 1
                bad_peers[trait[:2]] += trace.bad
    everyone = rate_of(trace.bad for trace in traces)
    comparisons = sum(len(runs) >= ENOUGH for runs in having.values())
    for (kind, name, value), runs in having.items():
        whole = rate(bad_peers[kind, name], peers[kind, name]) if (kind, name) in peers else everyone
        here = rate_of(trace.bad for trace in runs)
        others = rate(whole.count - here.count, whole.total - here.total)
        clear = clearly_above(here, others, comparisons)
        error = history.errors[name, value] if kind == "error" else None
        if clear or (error and error.count >= ENOUGH and here.count):
            lead = Lead(
                kind=kind,
                name=name,
                value=value,
                bad=here,
                bad_elsewhere=others,
                excess_low=_excess_low(here, others, comparisons),
                clear=clear,
                examples=_examples(runs),
                occurrences=error.count if error else None,
                message=error.example if error else None,
            )
            yield lead, set(map(id, runs))


def _excess_low(here: Rate, others: Rate, comparisons: int) -> float:
    return max(0, here.total * difference(here, others, z_for(comparisons))[0]) if here.total and others.total else 0


def _is_repeat(runs: _Runs, earlier: Sequence[_Runs]) -> bool:
    """Two tools that are always called together are one lead."""
    return any(len(runs & each) >= _SAME_RUNS * len(runs | each) for each in earlier)


def _within_tasks(lead: Lead, runs: _Runs, groups: Groups) -> Lead:
    tasks = sum(any(id(trace) in runs for trace in group) for group in groups)
    return replace(lead, within=compare(groups, lambda trace: id(trace) in runs, _is_bad), tasks=tasks)


def _is_bad(trace: Trace) -> bool:
    return trace.bad


def _examples(runs: Sequence[Trace]) -> list[str]:
    """The latest bad ones, which are the likeliest to be still in the console."""
    return [trace.run for trace in runs if trace.bad][: -_EXAMPLES - 1 : -1]


def _hopeless_tasks(label: str, groups: Groups) -> Iterator[Lead]:
    tried = [group for group in groups if len(group) > 1]
    never = sorted((group for group in tried if all(map(_is_bad, group))), key=len, reverse=True)
    whole = rate_of(trace.bad for group in tried for trace in group)
    here = rate_of(True for group in never for _ in group)
    if here.total < ENOUGH or whole.total - here.total < ENOUGH:
        return
    expected = sum((whole.rate or 0) ** len(group) for group in tried)
    if _poisson_tail(len(never), expected) <= _CHANCE:
        yield Lead(
            kind="tasks",
            name=label,
            bad=here,
            bad_elsewhere=rate(whole.count - here.count, whole.total - here.total),
            excess_low=max(0, len(never) - expected - Z_95 * math.sqrt(expected)) * here.total / len(never),
            tasks=len(tried),
            examples=[group[-1].run for group in never[:_EXAMPLES]],
            values=[dict(group[0].labels)[label] for group in never],
            expected=expected,
        )


def _poisson_tail(count: int, mean: float) -> float:
    """The chance of `count` or more. It overstates that of a sum of coin flips, so it errs towards no claim."""
    if mean <= 0:
        return 0.0
    return 1 - math.fsum(math.exp(k * math.log(mean) - mean - math.lgamma(k + 1)) for k in range(count))


def _spending(traces: Sequence[Trace], groups: Groups | None) -> Iterator[Lead]:
    """In the most exact measure that most runs have, if bad runs spend more of it."""
    good, bad = [trace for trace in traces if not trace.bad], [trace for trace in traces if trace.bad]
    if min(len(good), len(bad)) < ENOUGH:
        return
    usable = (
        name
        for name in MEASURES
        if 2 * sum(_spent(trace, name) > 0 for trace in traces) >= len(traces)
        and not (name == "cost" and any(trace.spent.unpriced for trace in traces))
    )
    if (measure := next(usable, None)) is None:
        return
    by_good, by_bad = ([_spent(trace, measure) for trace in runs] for runs in (good, bad))
    z = stratified_z([[(_spent(trace, measure), trace.bad) for trace in traces]])
    if z is None or z < 0 or p_value(z) > _CHANCE or fmean(by_bad) <= fmean(by_good):
        return
    limit = rounded_up(quantiles(by_good, n=20, method="inclusive")[-1])
    over, under = (
        rate_of(trace.bad for trace in traces if (_spent(trace, measure) > limit) is side) for side in (True, False)
    )
    yield Lead(
        kind="spend",
        name=measure,
        bad=over,
        bad_elsewhere=under,
        excess_low=_excess_low(over, under, 1),
        within=compare(groups, lambda trace: _spent(trace, measure), _is_bad) if groups else None,
        examples=[trace.run for trace in sorted(bad, key=lambda trace: -_spent(trace, measure))[:_EXAMPLES]],
        spent=(math.fsum(by_good), math.fsum(by_bad)),
        limit=limit,
    )


def _spent(trace: Trace, measure: str) -> float:
    return trace.steps if measure == "steps" else float(getattr(trace.spent, measure))
