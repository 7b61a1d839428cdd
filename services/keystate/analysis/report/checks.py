"""Where one more check would pay.

A place is credited only with the bad runs that it has beyond comparable runs. That is an association, so it bounds
what a check there could save and promises nothing.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from keystate.analysis.statistics import ENOUGH, Rate, difference, rate, rate_of, z_for
from keystate.analysis.traces import ScopeTraces, Trace

Basis = Literal["first fault here", "green runs through here"]


class Costs(Struct, frozen=True):
    check: float
    failure: float


class Check(Struct, frozen=True):
    place: str
    basis: Basis
    bad: Rate
    bad_elsewhere: Rate
    """Of green runs; for green runs through a place, of those that did not pass it."""
    checks: int
    """How often a check there would have run."""
    excess: float
    excess_low: float
    """The low end of the interval of `excess`, widened for the number of places that were compared."""
    break_even: float
    """How many checks a failure must cost for this one to pay."""
    net: float | None
    finding: Literal["pays", "may pay", "does not pay", "clear excess", "may be chance"]


class Checks(Struct, frozen=True):
    costs: Costs | None
    catch: float
    """The share of a place's excess bad runs that a check is taken to prevent."""
    places: list[Check]


def checks(history: ScopeTraces, traces: Sequence[Trace], costs: Costs | None, catch: float) -> Checks:
    green = rate_of(trace.bad for trace in traces if trace.green)
    outcomes: dict[tuple[str, Basis], list[bool]] = defaultdict(list)
    for trace in traces:
        if trace.first_fault:
            outcomes[trace.first_fault.place, "first fault here"].append(trace.bad)
        elif trace.green:
            for place in trace.places:
                outcomes[place, "green runs through here"].append(trace.bad)
    candidates = []
    for (place, basis), bad in outcomes.items():
        here = rate_of(bad)
        others = green if basis == "first fault here" else rate(green.count - here.count, green.total - here.total)
        if min(here.total, others.total) >= ENOUGH:
            candidates.append((place, basis, here, others))
    found = []
    for place, basis, here, others in candidates:
        excess = here.count - here.total * others.count / others.total
        if excess > 0:
            low = here.total * difference(here, others, z_for(len(candidates)))[0]
            # A state that is derived or missing has no reports to count.
            visits = history.visits.get(place) or len(traces)
            found.append(_weigh(Check(place, basis, here, others, visits, excess, low, 0, None, "pays"), costs, catch))
    found.sort(key=lambda check: (check.excess_low <= 0, -(check.net or 0), check.break_even, check.place))
    return Checks(costs, catch, found)


def _weigh(check: Check, costs: Costs | None, catch: float) -> Check:
    check = replace(check, break_even=check.checks / (catch * check.excess))
    if costs is None:
        return replace(check, finding="clear excess" if check.excess_low > 0 else "may be chance")
    net, worst = (
        catch * saved * costs.failure - check.checks * costs.check for saved in (check.excess, check.excess_low)
    )
    return replace(check, net=net, finding="pays" if worst > 0 else "may pay" if net > 0 else "does not pay")
