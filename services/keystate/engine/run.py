"""What the engine knows of one run: plain data, stored as it stands.

The stored form is positional, so a new field goes last and has a default.

A run has two clocks. Instants named `…_at` are on the engine's clock. Those named `…_age` are on the run's own, which
counts from its start and stands still while it is paused or waits.
"""

from typing import Any, Literal

from msgspec import Struct, field

from keystate.messages.events import RunRef
from keystate.messages.records import Attempt, Outcome, Recent, Refusal, Risk, Spend, Status
from keystate.rules.model import Action, Policy

Level = Literal["healthy", "degraded", "failed"]
Phase = Literal["unstarted", "live", "quarantined", "ended"]
StageStatus = Literal["waiting", "started", "done", "skipped"]

LoopKind = Literal["result", "error", "transfer", "cycle"]

NEVER = 1 << 62
UNKNOWN = -NEVER
"""An instant that has yet to be worked out."""
LEVELS = frozenset({"healthy", "degraded", "failed"})
UNHEALTHY = frozenset({"degraded", "failed", "stale", "missing"})
MAX_AGENTS = 1000
"""How many agents a run, or one of its states, tells apart. Beyond that the longest known is forgotten."""


class Stored(Struct, array_like=True, gc=False):
    pass


class Reading(Stored):
    level: Level
    value: Any
    confidence: float | None = None
    fault: str | None = None
    """Why the value could not be judged at all, such as a broken schema."""


class Observation(Stored):
    """What a state keeps beyond its latest reading, if it has a window, voters, a forecast or a derived value."""

    window: list[tuple[int, float, int]] = []
    """The time, sum and count of the reports in each part of the window."""
    votes: dict[str, tuple[int, Any]] = {}
    """Each agent's latest time and value."""
    trend: list[tuple[int, float]] = []
    derived: Any = None
    """What `derive` last gave."""
    short: bool = False
    """The latest vote found no quorum."""


class Unscored(Stored):
    """Work that the state's observer has yet to score."""

    since_age: int
    """When the first of it came."""
    latest_at: int
    late: bool = False


class StateData(Stored):
    status: Status = "pending"
    score: float | None = None
    level: Level | None = None
    level_score: float | None = None
    """The score that shows while the status is the level."""
    reading: Reading | None = None
    observed_at: int | None = None
    """Freshness counts from here."""
    healthy_streak: int = 0
    """So many readings in a row were healthy or, if negative, were not."""
    failed_streak: int = 0
    """So many readings in a row were failed or, if negative, were not."""
    agent: str | None = None
    reported_at: int | None = None
    """The `time` of the latest report, which came from `agent`."""
    basis: Reading | None = None
    """The latest reading that matched the level, unless that is `reading`."""
    last_degraded: Reading | None = None
    """The basis to be, should a mixed streak move the level to degraded."""
    others: dict[str, int] | None = None
    """The `time` of each other agent's latest report."""
    reopened_at: int | None = None
    observation: Observation | None = None
    blocked_until: int | None = None
    """Something that it depends on has recovered, and it has until then to report that it has too."""
    fresh_until: int = 0
    """After an edit, it is not stale before this instant."""
    due_floor: int = 0
    """After an edit, it is not due before this age. `NEVER` makes it optional in this run."""
    added: bool = False
    """An edit made it required while the run was live."""
    unscored: Unscored | None = None


class StageData(Stored):
    status: StageStatus = "waiting"
    score: float | None = None
    start_age: int | None = None
    downgraded: bool = False
    """It was skipped by a downgrade, which reopening an earlier stage does not undo."""
    budget_from: int = 0
    """After an edit, its budget counts from this age instead of its start."""
    stopped_age: int | None = None
    """Its budget stands still from this age, because an observer of one of its states is late."""


class PolicyData(Stored):
    wanted: bool = False
    exhausted: bool = False
    used: int = 0
    firings: int = 0
    latest: str | None = None
    """The id of its latest action."""
    open: list[str] = []
    """The ids of its actions in this stretch of being wanted."""
    wait_ends: int | None = None
    """An age for a retry or a downgrade, and an instant for the other types."""
    held: list[str] = []
    """The holds that have been recorded in this stretch."""
    excused_age: int | None = None
    well_age: int | None = None
    told_exhausted: bool = False
    claimed: bool = False
    awaits_call: bool = False
    """It is about a loop, and no further call without progress has come since its wait."""
    renamed_to: str | None = None
    wait_restarts: int = 0
    """How often the latest action's wait has begun again, since keystate may not have delivered it."""

    def next_attempt(self, policy: Policy) -> Action:
        return policy.attempts[min(self.used, len(policy.attempts) - 1)]


class AgentData(Stored):
    erred: bool = False
    """Its latest step ended in an error."""
    retryable: bool = True
    retry_age: int | None = None
    refused: bool = False
    """Its latest handoff was refused."""
    callers: list[str] = []


class CommitmentData(Stored):
    status: Literal["promised", "partial", "overdue"]
    agent: str | None
    to: str | None
    due_at: int | None


class RecentCall(Stored):
    type: Literal["step", "model"]
    name: str | None
    input: str | None
    time: int = 0
    agent: str | None = None
    output: str | None = None
    error: str | None = None
    duration: int | None = None
    cost: float | None = None
    tokens: int | None = None


class Loop(Stored):
    """What loop detection remembers. The bytes are rows of hashes."""

    seen: bytes = b""
    """The latest calls with their results, and the latest errors."""
    succeeded: bytes = b""
    """The tool of each of the latest calls that gave something new."""
    wording: bytes = b""
    """The latest error message, word for word."""
    last_error: bytes = b""
    misses: int = 0
    stuck: bool = False
    calls: int = 0
    """How many calls in a row made no progress. The fields below describe those calls."""
    repeats: int = 0
    """The same, less the first pass through a cycle."""
    cycle: bytes = b""
    names: tuple[str, ...] = ()
    kind: LoopKind | None = None
    resumed_at: int = 0
    """`repeats` when a person resumed the run."""


class Signals(Stored):
    """What the learned warning has seen of a run: the counts that a model weighs, then hashes."""

    steps: int = 0
    errors: int = 0
    error_streak: int = 0
    repeated_errors: int = 0
    empties: int = 0
    repeated_calls: int = 0
    nothing_new: int = 0
    nothing_new_streak: int = 0
    tools: int = 0
    tool_streak: int = 0
    model_calls: int = 0
    model_errors: int = 0
    tool: int = 0
    """That of the latest step."""
    tool_hashes: bytes = b""
    hashes: bytes = b""
    """The latest inputs, results and errors."""


class Prediction(Stored):
    signals: Signals = field(default_factory=Signals)
    token_sum: float = 0.0
    risk: float | None = None
    likely: bool = False
    flagged: bool = False
    """It has been likely to fail at some step."""
    recent: tuple[tuple[str, float, float, float], ...] = ()
    """For the reason: the tool of each of the latest steps, and the weights of its call, input and result."""


class Shown(Stored):
    """What the latest `reliability` record said."""

    score: float | None = None
    risk: Risk = "low"
    causes: list[str] = []
    stages: dict[str, float | None] = {}


class OpenAlert(Stored):
    actions: list[str]
    dry_run: bool


class Wait(Stored):
    agent: str | None
    reason: str | None
    since_at: int
    until_at: int
    effect: str | None = None
    """Set on the wait that keystate itself begins for this effect's approval."""


class Family(Stored):
    parent: RunRef | None = None
    ancestors: tuple[RunRef, ...] = ()
    """Those of the parent, nearest first."""
    children: dict[str, RunRef] = {}
    """Those that have not ended."""
    paused_by_parent: bool = False
    reported: Spend | None = None
    """What the parent has been told of."""
    batches: int = 0
    """How often a child has started with no other alive. Children that overlap count as parallel steps."""


class Release(Stored):
    """This breaker has closed, and holds the run's retries until their turn."""

    breaker: str
    at: int


class Run(Stored):
    phase: Phase = "unstarted"
    seq: int = 0
    chain: bytes = b""
    started_at: int = 0
    heard_at: int = 0
    passed_at: int = 0
    """Every timer up to and including this instant has been applied."""
    passed_age: int = -1
    states: dict[str, StateData] = {}
    score: float | None = None
    lowest_score: float | None = None
    risk: Risk = "low"
    causes: list[str] = []
    shown: Shown | None = None
    stages: dict[str, StageData] = {}
    policies: dict[str, PolicyData] = {}
    recent: list[Recent] = []
    pinned: bool = False
    labels: dict[str, Any] = {}
    invariants: dict[str, Any] = {}
    steps: int = 0
    cost: float = 0.0
    errors: int = 0
    repeats: int = 0
    empties: int = 0
    step: dict[str, Any] | None = None
    agents: dict[str, AgentData] = {}
    tried: tuple[Attempt, ...] = ()
    mode: str = "normal"
    paused_at: int | None = None
    paused_for: int = 0
    """Waits count too."""
    reminded_at: int = 0
    """When people last heard that it is paused."""
    claimed_by: str | None = None
    commitments: dict[str, CommitmentData] = {}
    denials: int = 0
    denied: bool = False
    unsettled: int = 0
    edges_passed: tuple[str, ...] = ()
    refusal: Refusal | None = None
    built_in_firings: dict[str, int] = {}
    open_alerts: dict[str, OpenAlert] = {}
    verdicts: dict[str, bool] = {}
    deferred: bool = False
    """It was judged while keystate was blind, so its policies have yet to see that."""
    forget_at: int | None = None
    unweighed: int = 0
    """How many events may have made it larger since its size was last checked."""
    model_calls: int = 0
    model_errors: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    unpriced: int = 0
    model: dict[str, Any] | None = None
    calls: tuple[RecentCall, ...] = ()
    loop: Loop | None = None
    empties_by_tool: dict[str, int] | None = None
    edits: int = 0
    """How many of its scope's edits it has taken, or started after."""
    deadline_from: int = 0
    """The age from which the deadline counts. Only an edit moves it."""
    idle_until: int = 0
    """After an edit, `idle_timeout` does not end before this instant."""
    waits: tuple[Wait, ...] = ()
    waiting_at: int | None = None
    fresh_from: int = 0
    """No `ttl` counts from before this: the end of the latest wait or pause by the parent, or `NEVER` during one."""
    attempt: int = 1
    outcome: Outcome | None = None
    ended_at: int = 0
    """Of its latest attempt that has ended. An event that was observed before this belongs to that attempt."""
    inherited: Spend | None = None
    family: Family | None = None
    modes: dict[str, str] | None = None
    """The modes set by downgrades that will restore, by policy and oldest first. Under "" is the one before them."""
    derived: int = 0
    """How many entries it has derived."""
    open_breakers: tuple[str, ...] = ()
    """A copy of the scope's. It is stored anew only if it matters to this run."""
    release: Release | None = None
    may_probe: str | None = None
    """The breaker that lets its next retry through."""
    probes: int = 0
    """How often it was chosen for that."""
    paused_seq: int = 0
    """The `seq` of its latest takeover or pause."""
    prediction: Prediction | None = None
    open_challenges: int = 0
    authority: dict[str, dict[str, Any]] | None = None
    """What the latest handoff to each agent has granted it."""

    def age(self, instant: int) -> int:
        if self.paused_at is not None and instant > self.paused_at:
            instant = self.paused_at
        if self.waiting_at is not None and instant > self.waiting_at:
            instant = self.waiting_at
        return instant - self.started_at - self.paused_for

    def instant(self, age: int) -> int | None:
        """When the run reaches an age; None if a pause or a wait stands in the way."""
        instant = self.started_at + self.paused_for + age
        return instant if self.age(instant) == age else None

    def restart_clock(self, stopped_at: int, now: int) -> None:
        """A pause or a wait that began at `stopped_at` has just been cleared. The other may keep the clock stopped."""
        still = self.waiting_at if self.paused_at is None else self.paused_at
        self.paused_for += max(0, (now if still is None else still) - stopped_at)

    def spend(self) -> Spend:
        return Spend(**{name: getattr(self, name) for name in Spend.__struct_fields__})

    def key(self, event_id: str, attempt: int | None = None) -> str:
        """Each attempt has ids of its own."""
        attempt = attempt or self.attempt
        return event_id if attempt == 1 else f"{attempt}\0{event_id}"

    def pass_time(self, instant: int) -> None:
        if instant > self.passed_at:
            self.passed_at = instant
            running = self.paused_at is None and self.waiting_at is None
            age = instant - self.started_at - self.paused_for if running else self.age(instant)
            if age > self.passed_age:
                self.passed_age = age

    def retry_targets(self, policy: Policy, data: PolicyData) -> list[AgentData]:
        """The agents whose latest errors say whether, and when, a retry may go out."""
        if policy.type != "retry" or not self.agents:
            return []
        if (name := data.next_attempt(policy).target) is None:
            # It reaches every agent. If it is about a failed step, each of them might repeat its own.
            if policy.when and not {("step", "failed"), ("step", "error")}.isdisjoint(policy.when.reads):
                return list(self.agents.values())
            name = self.step["agent"] if self.step else None
        return [self.agents[name or ""]] if (name or "") in self.agents else []

    def agent(self, name: str | None) -> AgentData:
        if (known := self.agents.get(name or "")) is None:
            known = self.agents[name or ""] = AgentData()
            forget_oldest(self.agents, MAX_AGENTS)
        return known


def forget_oldest(entries: dict[str, Any], most: int) -> str | None:
    """Keeps a map that has just grown by one within its bound. Gives the key that had to go."""
    if len(entries) <= most:
        return None
    oldest = next(iter(entries))
    del entries[oldest]
    return oldest
