"""How an end-to-end target is shared among hops."""

import math
from collections.abc import Iterable

from keystate.rules.model import Hop

_ROUNDING = 1e-12


class OutOfReach(ValueError):
    """The fixed hops alone fail more often than the target allows."""

    def __init__(self, target: float, ceiling: float) -> None:
        super().__init__(
            f"A target of {percent(target)} is out of reach: the fixed hops alone allow at most {percent(ceiling)}, "
            "even if no other hop ever fails. Lower the target, or improve a fixed hop"
        )
        self.ceiling = ceiling


def hop_targets(target: float, hops: Iterable[Hop]) -> dict[str, float]:
    """Fixed hops take their own target. The others share what is left in log space, by weight."""
    hops = list(hops)
    ceiling = math.prod(hop.fixed for hop in hops if hop.fixed is not None)
    if ceiling < target - _ROUNDING:
        raise OutOfReach(target, ceiling)
    left = min(1.0, target / ceiling)
    weights = sum(hop.weight for hop in hops if hop.fixed is None)
    return {hop.agent: left ** (hop.weight / weights) if hop.fixed is None else hop.fixed for hop in hops}


def percent(share: float) -> str:
    """Two places, or as many more as it takes not to round a share that is short of 1 up to 100%."""
    places = next((n for n in range(2, 9) if round(share * 100, n) != 100 or share == 1), 8)
    return f"{share * 100:.{places}f}".rstrip("0").rstrip(".") + "%"
