"""Verdicts, reviewers and pages."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from keystate.analysis.report.warnings import EXAMPLES
from keystate.analysis.statistics import Rate, Spread, rate_of, spread
from keystate.analysis.traces import Decision, Trace

STAMP_DECISIONS = 20
STAMP_APPROVAL = 0.95
STAMP_SECONDS = 10


class Verdicts(Struct, frozen=True):
    machine_passed: Rate
    human_passed: Rate
    human_rejected_machine_passed: Rate
    """Of the runs that a machine passed and a person also judged."""
    human_passed_machine_rejected: Rate
    examples: list[str]


class Reviewer(Struct, frozen=True):
    reviewer: str
    reviews: Literal["effects", "runs"]
    approved: Rate
    seconds: Spread
    """From an effect's planning, or a run's end, to the decision."""
    disagreed: Rate
    """Of their decisions on what another person also judged."""
    rubber_stamp: bool


class Pages(Struct, frozen=True):
    policy: str
    claimed: Rate
    seconds: Spread


class People(Struct, frozen=True):
    verdicts: Verdicts
    reviewers: list[Reviewer]
    disagreement: Rate
    """Of the effects and runs that two or more people judged."""
    pages: list[Pages]


def people(traces: Sequence[Trace]) -> People:
    decisions: dict[tuple[str, bool], list[tuple[Decision, bool | None]]] = defaultdict(list)
    splits: list[bool] = []
    for trace in traces:
        panels: dict[str | None, dict[str, bool]] = defaultdict(dict)
        for decision in trace.decisions:
            panels[decision.effect][decision.reviewer] = decision.approved
        split = {subject: len(set(panel.values())) > 1 for subject, panel in panels.items() if len(panel) > 1}
        splits += split.values()
        for decision in trace.decisions:
            decisions[decision.reviewer, decision.effect is None].append((decision, split.get(decision.effect)))
    reviewers = [_reviewer(name, of_runs, made) for (name, of_runs), made in sorted(decisions.items())]
    return People(_verdicts(traces), reviewers, rate_of(splits), _pages(traces))


def _verdicts(traces: Sequence[Trace]) -> Verdicts:
    both = [trace for trace in traces if trace.machine is not None and trace.human is not None]
    return Verdicts(
        rate_of(trace.machine for trace in traces if trace.machine is not None),
        rate_of(trace.human for trace in traces if trace.human is not None),
        rate_of(not trace.human for trace in both if trace.machine),
        rate_of(bool(trace.human) for trace in both if not trace.machine),
        [trace.run for trace in both if trace.machine and not trace.human][:EXAMPLES],
    )


def _reviewer(name: str, of_runs: bool, made: Sequence[tuple[Decision, bool | None]]) -> Reviewer:
    approved = rate_of(decision.approved for decision, _ in made)
    seconds = spread([decision.seconds for decision, _ in made if decision.seconds is not None])
    stamps = (
        approved.total >= STAMP_DECISIONS
        and approved.count >= STAMP_APPROVAL * approved.total
        and seconds.median is not None
        and seconds.median < STAMP_SECONDS
    )
    disagreed = rate_of(split for _, split in made if split is not None)
    return Reviewer(name, "runs" if of_runs else "effects", approved, seconds, disagreed, stamps)


def _pages(traces: Sequence[Trace]) -> list[Pages]:
    waits = defaultdict(list)
    for trace in traces:
        for page in trace.pages:
            waits[page.policy].append(page.seconds)
    return [
        Pages(policy, rate_of(wait is not None for wait in seen), spread([wait for wait in seen if wait is not None]))
        for policy, seen in sorted(waits.items())
    ]
