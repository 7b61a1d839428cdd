"""What the rules saw and did before runs ended: silent failures, each state's warnings, each policy's results."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from keystate.analysis.statistics import ENOUGH, Rate, Spread, clearly_above, rate, rate_of, spread
from keystate.analysis.traces import Trace
from keystate.messages.times import SECOND
from keystate.rules.model import Policy, Scope

EXAMPLES = 5
Usefulness = Literal["warns of failure", "led to instructions", "no clear link", "never helped", "too few runs"]


class Silent(Struct, frozen=True):
    """Runs that stayed green and ended badly."""

    of_bad_runs: Rate
    of_green_runs: Rate
    claimed_success: int
    """Those that the agent called a success, and a verdict overturned."""
    examples: list[str]


class StateReport(Struct, frozen=True):
    state: str
    warned_bad: Rate
    """Of the bad runs, those in which it was unhealthy before the end."""
    warned_good: Rate
    lead: Spread
    """From its first warning to the end of a bad run."""
    in_vain: Rate
    """Of the runs in which it warned, those that ended well."""
    in_vain_after_instruction: int
    """Of those, the ones in which agents were instructed meanwhile: the warning may be why they ended well."""
    finding: Usefulness


class PolicyReport(Struct, frozen=True):
    policy: str
    type: str
    dry_run: bool
    recovered: Rate
    """Of the stretches in which it fired, those that ended because its reasons lapsed. Empty for a takeover or an
    abort, which never end that way."""
    excused: Rate
    """Those that ended with a downgrade's `ack`, or a takeover's `resume`."""
    ended_well: Rate
    """Of the runs in which it fired."""


def silent(traces: Sequence[Trace]) -> Silent:
    found = [trace for trace in traces if trace.green and trace.bad]
    return Silent(
        rate(len(found), sum(trace.bad for trace in traces)),
        rate(len(found), sum(trace.green for trace in traces)),
        sum(trace.succeeded for trace in found),
        [trace.run for trace in found[:EXAMPLES]],
    )


def states(scope: Scope, traces: Sequence[Trace]) -> list[StateReport]:
    warned: dict[str, list[tuple[Trace, float]]] = {state: [] for state in scope.states}
    for trace in traces:
        for state, at in trace.warnings:
            warned.setdefault(state, []).append((trace, ((trace.ended or at) - at) / SECOND))
    bad = sum(trace.bad for trace in traces)
    return [_state(state, runs, bad, len(traces) - bad, len(warned)) for state, runs in warned.items()]


def _state(state: str, warned: Sequence[tuple[Trace, float]], bad: int, good: int, comparisons: int) -> StateReport:
    leads = [lead for trace, lead in warned if trace.bad]
    warned_bad, warned_good = rate(len(leads), bad), rate(len(warned) - len(leads), good)
    instructed = sum(not trace.bad and state in trace.acted_on for trace, _ in warned)
    finding: Usefulness
    if len(leads) >= 3 and clearly_above(warned_bad, warned_good, comparisons):
        finding = "warns of failure"
    elif instructed:
        finding = "led to instructions"
    elif bad >= ENOUGH and not leads:
        finding = "never helped"
    else:
        finding = "no clear link" if min(bad, good, len(warned)) >= ENOUGH else "too few runs"
    in_vain = rate(warned_good.count, len(warned))
    return StateReport(state, warned_bad, warned_good, spread(leads), in_vain, instructed, finding)


def policies(scope: Scope, traces: Sequence[Trace]) -> list[PolicyReport]:
    return [
        _policy(policy, [trace for trace in traces if name in trace.fired]) for name, policy in scope.policies.items()
    ]


def _policy(policy: Policy, traces: Sequence[Trace]) -> PolicyReport:
    reasons = Counter(reason for trace in traces for name, reason in trace.episodes if name == policy.id)
    recovered = rate(0, 0) if policy.tier == 3 else rate(reasons["recovered"], reasons.total())
    excused = rate(reasons["excused"], reasons.total()) if policy.type in ("downgrade", "takeover") else rate(0, 0)
    ended_well = rate_of(not trace.bad for trace in traces)
    return PolicyReport(policy.id, policy.type, policy.dry_run, recovered, excused, ended_well)
