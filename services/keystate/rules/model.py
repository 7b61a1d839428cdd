"""A scope as the engine reads it: validated, with every default filled in and every expression compiled.

Durations and instants are milliseconds. Maps keep the order of the file.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Literal, Protocol

from keystate.rules.predictor import Predictor

PolicyType = Literal["alert", "retry", "downgrade", "takeover", "abort"]
CallKind = Literal["step", "model", "agent", "edge"]
TIERS: Mapping[PolicyType, int] = {"alert": 0, "retry": 1, "downgrade": 2, "takeover": 3, "abort": 3}
INSTRUCTIONS = ("retry", "downgrade")
"""The types of policy that instruct an agent, and have attempts."""

STATE_MEMBERS = (
    *("status", "score", "value", "confidence", "forecast", "blocked"),
    *("healthy", "unhealthy", "degraded", "failed", "stale", "missing"),
)
STAGE_MEMBERS = ("score", "slack", "done")
RUN_MEMBERS = (
    *("score", "risk", "slack", "mode"),
    *("steps", "cost", "errors", "repeats", "empties", "overdue", "partial"),
    *("denials", "denied", "unsettled", "effects", "open_challenges"),
    *("model_calls", "model_errors", "input_tokens", "output_tokens", "tokens", "unpriced"),
    *("stuck", "stuck_reason", "stuck_calls", "empties_by_tool"),
    *("failure_risk", "likely_to_fail"),
)
STEP_MEMBERS = ("name", "agent", "error", "failed", "repeated", "empty", "duration", "cost", "output")
MODEL_MEMBERS = ("name", "failed", "truncated", "duration")


class FunctionHung(Exception):
    """A registered function gave no answer. Null in its place could fail a healthy run, so the run is quarantined."""


class Facts(Protocol):
    """All that an expression can see of a run. Each answer is a JSON value."""

    def state(self, state: str, member: str) -> Any: ...
    def stage(self, stage: str, member: str) -> Any: ...
    def run(self, member: str) -> Any: ...
    def step(self, member: str) -> Any: ...
    def model(self, member: str) -> Any: ...
    def breaker(self, breaker: str) -> Any: ...
    def invariants(self) -> Mapping[str, Any]: ...
    def labels(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True, slots=True)
class Expression:
    text: str
    evaluate: Callable[..., Any]
    """Takes the `Facts`, then the names of its place, and gives a JSON value or None.

    It raises nothing but `FunctionHung`.

    The names are `value, confidence` in criteria and a state's score, `payload, context` in an edge's checks, `intent`
    in an effect's checks, approval and `once_per`, `receipt, intent` in a receipt's checks, and none elsewhere.
    """
    reads: tuple[tuple[str, str], ...]
    """Each (name, member) that it takes from the facts, once, in the order written: `("outline", "score")`,
    `("run", "slack")`, `("invariants", "environment")`, `("breakers", "search")`. The member is empty where a whole map
    is read."""
    states: tuple[str, ...]
    """The states among `reads`."""


@dataclass(frozen=True, slots=True)
class ValueSchema:
    source: Any
    objections: Callable[[Any], list[str]]
    """What is wrong with a value, each with its place; empty if it fits."""


@dataclass(frozen=True, slots=True)
class Work:
    """The events that an observer scores: handoffs on an edge, steps of a tool or calls of a model. `*` is any."""

    kind: Literal["handoff", "step", "model"]
    name: str

    def includes(self, kind: str, name: str | None, *, failed: bool, output: Any) -> bool:
        """A call that failed has nothing to score, nor has a model call that only asks for tools."""
        has_result = not failed and (kind != "model" or bool(output))
        return kind == self.kind and self.name in ("*", name) and has_result

    def __str__(self) -> str:
        return f"{{{self.kind}: {self.name!r}}}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Observes:
    work: Work
    within: int
    sample: float
    owner: str | None


def in_sample(name: str, run: str, share: float) -> bool:
    """Picks that share of runs by a hash, so that every process picks the same ones for a name."""
    return share >= 1 or int.from_bytes(sha256(f"{name}\0{run}".encode()).digest()[:8]) < share * 2**64


@dataclass(frozen=True, slots=True, kw_only=True)
class State:
    id: str
    description: str | None
    producers: tuple[str, ...]
    """Empty if any agent may report it."""
    schema: ValueSchema | None
    healthy: Expression
    failed: Expression | None
    recovered: Expression | None
    score: Expression | None
    worsen: int
    recover: int
    window_count: int | None
    window_time: int | None
    ttl: int | None
    due: int | None
    """With its defaults applied: as given, else its stage's budget, else the deadline, else the TTL."""
    due_from_run: bool
    """`due` counts from the run's start (it is the deadline, or the state has no stage), else from its stage's."""
    optional: bool
    """Always true of a derived state."""
    dependencies: tuple[str, ...]
    upstream: tuple[str, ...]
    """All states that it depends on, directly or not."""
    derive: Expression | None
    combine: Literal["agreement", "mean", "min", "max"] | None
    quorum: int | Expression
    forecast: int | None
    stage: str | None
    observes: Observes | None = None
    contract_version: int = 1
    deprecated: "Mapping[int, OldVersion]" = field(default_factory=dict)
    """Older versions of its schema. Reports carry no version, so these serve `contract diff`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Stage:
    id: str
    description: str | None
    states: tuple[str, ...]
    scored: tuple[str, ...]
    """Its states and all that they depend on."""
    budget: int | None
    score: Expression | None
    after: tuple[str, ...]
    earlier: tuple[str, ...]
    """All stages before it by `after`, each after those that it follows."""
    later: tuple[str, ...]
    """All stages that have it among their `earlier`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Action:
    type: PolicyType
    target: str | None
    command: str | None
    parameters: Mapping[str, Any]
    """A value that is callable, at any depth, had placeholders. It takes the `Facts`."""
    mode: str | None
    skip: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    id: str
    description: str | None
    runbook: str | None
    when: Expression | None
    """None for a policy that is only reached by `then`. The list form is compiled to one expression."""
    type: PolicyType
    tier: int
    attempts: tuple[Action, ...]
    """One for each attempt, already merged into the action; never empty."""
    wait: int
    then: str | None
    then_nothing: bool
    restore: bool
    parents: tuple[str, ...]
    """The policies whose `then` names this one."""
    reset_after: int
    priority: int
    group: str | None
    """As given, else its target."""
    dry_run: bool
    """Also true if the scope is a dry run."""
    holdout: float = 0
    """The share of runs in which it is a dry run. It is 0 if it is one in all of them."""

    def is_dry_in(self, run: str) -> bool:
        return in_sample(self.id, run, self.holdout) if self.holdout else self.dry_run


@dataclass(frozen=True, slots=True, kw_only=True)
class Validator:
    """A check that is code. It runs before the engine, which sees only its verdict under `name`."""

    name: str
    """`model:NAME`, `function:NAME` or `opa:PATH`."""
    kind: Literal["model", "function", "opa"]
    reference: str
    timeout: int


@dataclass(frozen=True, slots=True, kw_only=True)
class OldVersion:
    until: int
    schema: ValueSchema | None
    """What its payloads must fit, if not the edge's own schema."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Edge:
    id: str
    description: str | None
    sender: str | None
    receiver: str | None
    owner: str | None
    runbook: str | None
    contract_version: int
    deprecated: Mapping[int, OldVersion]
    schema: ValueSchema | None
    context: tuple[str, ...]
    after: tuple[str, ...]
    checks: tuple[Expression, ...]
    validators: tuple[Validator, ...]
    needs_authority: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Approval:
    when: Expression | None
    """None if it is always needed."""
    approvers: tuple[str, ...]
    expires: int
    blind: bool
    second_review: float
    """The share of effects that need a second person, from 0 to 1."""
    max_per_hour: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Reconcile:
    target: str | None
    attempts: int
    wait: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Receipt:
    schema: ValueSchema | None
    checks: tuple[Expression, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Effect:
    id: str
    description: str | None
    owner: str | None
    runbook: str | None
    schema: ValueSchema | None
    """Of the intent."""
    checks: tuple[Expression, ...]
    validators: tuple[Validator, ...]
    approval: Approval | None
    receipt_within: int
    reconcile: Reconcile | None
    receipt: Receipt | None
    once_per: tuple[Expression, ...]
    """The parts of its key. Like a receipt's checks, they read no facts but invariants."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Hop:
    agent: str
    weight: float
    fixed: float | None
    owner: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class BurnAlert:
    """Fires when the budget burns `burn` times too fast over both windows, with at least `min_failures` bad runs."""

    long: int
    short: int
    burn: float
    min_failures: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Objective:
    target: float
    window: int
    good: Literal["verified", "reported"]
    hops: Mapping[str, Hop]
    alerts: tuple[BurnAlert, ...] | None
    """None if they are to be derived from the target."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Breaker:
    id: str
    kind: CallKind
    target: str
    """The name of the tool, model, agent or edge, in which `*` stands for any text."""
    description: str | None
    owner: str | None
    """As given, else the scope's. So is `runbook`."""
    runbook: str | None
    failure_rate: float
    min_calls: int
    window: int
    cool_down: int
    probes: int
    release_over: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Price:
    """For a million tokens of each kind, and for the call itself."""

    input: float
    cached: float
    output: float
    call: float = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Redaction:
    fields: tuple[str, ...]
    patterns: tuple[str, ...]
    digests_only: bool


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Scope:
    name: str
    revision: str
    """A short hash of what the rules mean: comments and layout do not change it."""
    judging: str
    """The same of only what an evaluation reads. An edit that leaves it alone need not look at any run."""
    text: str
    patterns: Mapping[str, str]
    """The text of each pattern that it uses, and of its predictor's file."""
    description: str | None
    owner: str | None
    runbook: str | None
    dry_run: bool
    deadline: int | None
    idle_timeout: int
    remember: int
    remember_effects: int
    """`remember`, for a run that had effects."""
    states: Mapping[str, State]
    former_names: Mapping[str, str]
    """The state that each name under a `renamed_from` stands for."""
    stages: Mapping[str, Stage]
    order: tuple[State | Stage | None, ...]
    """Every state, every stage's score and (None) the run's score, each after all that it is computed from."""
    score: Expression | None
    elevated: float
    critical: float
    policies: Mapping[str, Policy]
    placeholders: tuple[Expression, ...]
    """Those in the parameters of its actions."""
    may_be_empty: frozenset[str]
    may_repeat: frozenset[str]
    invariants: tuple[str, ...]
    edges: Mapping[str, Edge]
    effects: Mapping[str, Effect]
    objective: Objective | None
    breakers: Mapping[str, Breaker]
    prices: Mapping[str, Price]
    """By the model's name in lower case, which may have wildcards."""
    redaction: Redaction | None
    predictor: Predictor | None
    predictor_id: str
    """The digest of the predictor. Empty without one."""
