"""Runs made-up crews through the real engine, one after another, and counts what came of it."""

from collections import Counter
from collections.abc import Callable, Sequence

from msgspec import Struct

from keystate.analysis.simulation.crew import Crew
from keystate.analysis.simulation.world import CannotSimulate, World, tasks_of
from keystate.analysis.statistics import Rate, Spread, rate, spread
from keystate.engine import Partition, rules_entry
from keystate.holdouts import PolicyEffect, Trials, effects
from keystate.messages.log import Entry, Tick
from keystate.messages.records import ActionRecord, Record, RunRecord
from keystate.messages.times import SECOND, format_duration, parse_time
from keystate.rules.model import Scope
from keystate.runtime.silence import USUAL_REMINDERS

START = parse_time("2026-01-01T00:00:00Z")


class PolicyUse(Struct, frozen=True):
    policy: str
    type: str
    firings: int
    runs: Rate


class Simulation(Struct, kw_only=True, frozen=True):
    rules: str
    runs: int
    successes: int
    success: Rate
    without_reaction: Rate
    """Runs without a harmful fault: those that would succeed if no action were ever obeyed."""
    verified: Rate
    downgraded: Rate
    paged: Rate
    """Runs in which an alert or a takeover went to people."""
    outcomes: dict[str, int]
    duration: Spread
    policies: list[PolicyUse]
    holdouts: list[PolicyEffect]


def simulate(scope: Scope, world: World, keep: Callable[[Entry], object] = lambda entry: None) -> Simulation:
    """`keep` is given a history that replays to the same records."""
    _check_pause(scope, world)
    partition, tasks = Partition(), tasks_of(scope, world)
    records: list[Record] = []

    def apply(entry: Entry) -> Sequence[Record]:
        if not isinstance(entry, Tick):
            keep(entry)
        caused = partition.apply(entry)
        records.extend(caused)
        return caused

    apply(rules_entry(scope, START))
    counts, outcomes, firings, fired_in = Counter[str](), Counter[str](), Counter[str | None](), Counter[str | None]()
    durations, now, trials = [], START, Trials()
    for number in range(1, world.runs + 1):
        records.clear()
        crew = Crew(scope, world, f"run-{number}", now, apply)
        crew.work(tasks)
        now = crew.now + SECOND
        actions = [record for record in records if isinstance(record, ActionRecord)]
        fired = [action.policy for action in actions if not (action.holdout and action.dry_run)]
        firings.update(fired)
        fired_in.update(set(fired))
        counts.update(clean=not crew.had_fault, downgraded=crew.downgraded, paged=any(a.for_people for a in actions))
        for record in records:
            trials.follow(record)
            if isinstance(record, RunRecord) and record.summary:
                outcomes[str(record.outcome)] += 1
                counts["verified"] += bool(record.verified)
                durations.append(record.summary.duration)
    keep(Tick(received=now))
    return Simulation(
        rules=scope.revision,
        runs=world.runs,
        successes=outcomes["success"],
        success=rate(outcomes["success"], world.runs),
        without_reaction=rate(int(counts["clean"]), world.runs),
        verified=rate(counts["verified"], world.runs),
        downgraded=rate(int(counts["downgraded"]), world.runs),
        paged=rate(int(counts["paged"]), world.runs),
        outcomes=dict(sorted(outcomes.items())),
        duration=spread(durations),
        policies=[
            PolicyUse(name, policy.type, firings[name], rate(fired_in[name], world.runs))
            for name, policy in scope.policies.items()
        ],
        holdouts=effects(scope, trials.found),
    )


def _check_pause(scope: Scope, world: World) -> None:
    length = world.claim_after + world.pace
    if length // scope.idle_timeout > USUAL_REMINDERS and any(p.type == "takeover" for p in scope.policies.values()):
        raise CannotSimulate(
            f"a run that is taken over would stay paused for {format_duration(length)}, and remind people "
            f"{length // scope.idle_timeout:,} times; the limit is {USUAL_REMINDERS:,}. Shorten --claim-after or --pace"
        )
