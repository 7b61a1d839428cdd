"""Where an objective stands. A ratio is null where there is no data: an empty window is neither good nor bad."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["no data", "met", "missed"]


class WindowCount(Struct, kw_only=True, frozen=True):
    """The runs that ended in one window."""

    window: str
    """Its length, as `1h`."""
    since: str
    """Where the count begins: the window's start, moved back to the start of a bucket."""
    runs: int
    bad: int
    burn: float | None
    """The share of bad runs over the share that the target allows. At 1 the budget lasts exactly its window."""


class Burn(Struct, kw_only=True, frozen=True):
    """One alert's pair of windows."""

    long: WindowCount
    short: WindowCount
    threshold: float
    min_failures: int
    firing: bool
    held: str | None = None
    """Why it does not fire, if its long window is at or over the threshold."""


class Spending(Struct, kw_only=True):
    """How the workflow, or one hop, has used its budget over the objective's window."""

    owner: str | None
    target: float
    status: Verdict
    runs: int
    bad: int
    attained: float | None
    """The share of good runs."""
    budget: float
    """How many of these runs the target allows to be bad."""
    budget_left: float | None
    """The share of the budget that is unspent; below 0 when it is overspent."""
    burns: list[Burn]
    """The most urgent first."""
    alerting: bool
    """A page is open."""


class HopReport(Spending, kw_only=True):
    name: str
    absent: bool = False
    """Runs have ended, and it took part in none of them, so it has no data. Its name may be misspelt."""
    callers: list[str]
    """The agents that rely on it: those that hand off to it by an edge, or were seen to call it."""


class ObjectiveReport(Spending, kw_only=True):
    scope: str
    time: str
    window: str
    since: str
    good: Literal["verified", "reported"]
    unattributed: int
    """Bad runs in which none of the objective's hops failed."""
    hops: list[HopReport]
