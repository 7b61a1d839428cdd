"""What is kept of each run in a history: a small summary, never its events."""

import sys
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from keystate.analysis.error_groups import ErrorGroup
from keystate.holdouts import Trials
from keystate.messages.records import Outcome
from keystate.rules.model import Scope


class Fault(NamedTuple):
    """Something that was seen to go wrong. It need not be why a run failed."""

    kind: str
    """`error`, `repeat` or `empty` of a step, `refusal` at a gate, or the unhealthy status of a state."""
    place: str
    """As `step search`, `edge plan_to_code` or `state outline_quality`."""
    step: int
    """How many steps the run had taken."""


class Passage(NamedTuple):
    """One handoff. An agent's version is None until one of its steps has given it."""

    edge: str
    allowed: bool
    contract_version: int | None
    sender: str | None
    receiver: str | None
    sender_version: str | None
    receiver_version: str | None


class Decision(NamedTuple):
    """A person's approval of an effect, or verdict on a run (when `effect` is None)."""

    reviewer: str
    effect: str | None
    approved: bool
    seconds: float | None


class Page(NamedTuple):
    """A takeover, and the seconds until a person claimed, resumed or aborted the run, if one did."""

    policy: str
    seconds: float | None


class Spend(Struct, frozen=True, gc=False):
    cost: float = 0.0
    """It lacks the cost of the `unpriced` calls."""
    model_calls: int = 0
    model_errors: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    tokens: int = 0
    unpriced: int = 0

    def __add__(self, other: "Spend") -> "Spend":
        cost, *counts = (mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True))
        return Spend(round(cost, 12), *counts)


NO_SPEND = Spend()
MEASURES = ("cost", "tokens", "model_calls", "steps")
"""Of what a run spends, the most exact first."""


@dataclass(slots=True)
class Trace:
    """Instants are milliseconds. Collections are tuples, since most stay empty and the empty tuple costs nothing."""

    run: str
    started: int
    ended: int | None = None
    outcome: Outcome | None = None
    verified: bool = False
    labels: tuple[tuple[str, str], ...] = ()
    steps: int = 0
    errors: int = 0
    repeats: int = 0
    empties: int = 0
    denials: int = 0
    spent: Spend = NO_SPEND
    faulty_steps: int = 0
    after_fault: int = 0
    """Steps that followed a faulty one."""
    fault_after_fault: int = 0
    first_step_faulty: bool = False
    first_fault: Fault | None = None
    places: tuple[str, ...] = ()
    error_groups: tuple[tuple[str, str], ...] = ()
    """The tool and the wording of each kind of error."""
    versions: tuple[tuple[str, str], ...] = ()
    """The version of each agent, when the run ended."""
    warnings: tuple[tuple[str, int], ...] = ()
    """When each state first turned unhealthy."""
    acted_on: tuple[str, ...] = ()
    """The states that were unhealthy when agents were given an instruction."""
    episodes: tuple[tuple[str, str], ...] = ()
    """Each stretch in which a policy fired, with the reason of its `resolved` record."""
    fired: tuple[str, ...] = ()
    failed_hops: tuple[str, ...] = ()
    passages: tuple[Passage, ...] = ()
    decisions: tuple[Decision, ...] = ()
    pages: tuple[Page, ...] = ()
    machine: bool | None = None
    human: bool | None = None

    @property
    def succeeded(self) -> bool:
        return self.outcome == "success"

    @property
    def bad(self) -> bool:
        return ended_badly(self.succeeded, self.machine, self.human)

    @property
    def green(self) -> bool:
        """Nothing was seen to be wrong, and no policy fired."""
        return self.first_fault is None and not self.fired


@dataclass(slots=True)
class ScopeTraces:
    """The runs of one scope, under its latest rules."""

    scope: Scope
    traces: list[Trace] = field(default_factory=list)
    visits: dict[str, int] = field(default_factory=dict)
    """How often each step, edge and state came up."""
    versions: dict[str, dict[str, None]] = field(default_factory=dict)
    """The versions of each agent, with the one seen last at the end."""
    refusals: dict[str, dict[str, int]] = field(default_factory=dict)
    """The commonest reasons at each edge."""
    models: dict[str | None, Spend] = field(default_factory=dict)
    errors: dict[tuple[str, str], ErrorGroup] = field(default_factory=dict)
    """By tool and wording."""
    hops: set[str] = field(default_factory=set)
    """Those that took part in any ended run."""
    trials: Trials = field(default_factory=Trials)

    @property
    def ended(self) -> list[Trace]:
        return [trace for trace in self.traces if trace.ended is not None]


def ended_badly(succeeded: bool, machine: bool | None, human: bool | None) -> bool:
    """A verdict can overturn a claim of success, and a person's verdict goes before a machine's."""
    return not succeeded or (machine if human is None else human) is False


def place_name(kind: str, name: str | None) -> str:
    return sys.intern(f"{kind} {name}")
