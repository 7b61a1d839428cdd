"""What keystate answers with. Times are text, as `2026-03-01T10:04:00.000Z`."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from keystate.messages.events import ChallengeStatus, RunRef

Status = Literal["pending", "healthy", "degraded", "failed", "stale", "missing", "skipped"]
Risk = Literal["low", "elevated", "critical"]
Outcome = Literal["success", "failure", "abandoned", "aborted"]
ActionType = Literal[
    "alert", "retry", "downgrade", "takeover", "abort", "pause", "resume", "reconcile", "mode", "decision"
]
Resolution = Literal["recovered", "excused", "run_ended", "rules_changed"]
EffectStatus = Literal[
    "planned",
    "authorized",
    "denied",
    "expired",
    "sent",
    "unknown",
    "reconciling",
    "human_review",
    "confirmed",
    "not_committed",
]


class Part(Struct, kw_only=True, omit_defaults=True, gc=False):
    """A piece of a record."""


class BaseRecord(Struct, tag_field="kind", kw_only=True, omit_defaults=True, gc=False):
    time: str = ""
    scope: str | None = None
    run: str | None = None
    seq: int | None = None
    """Rises by one with each record of a run, from 1. Records that belong to no run have none."""
    event: str | None = None
    """The `id` of the event that caused it, if that had one."""
    hash: str | None = None
    """Chains the records of a run: see `keystate.messages.chain`."""


class StateSummary(Part, kw_only=True):
    status: Status
    value: Any
    score: float | None
    reason: str | None = None


class Hop(Part, kw_only=True):
    """One agent's part in an ended run."""

    failed: bool
    callers: tuple[str, ...] = ()
    absent: bool = False
    """The objective names it, but it took no part in the run."""


class Spend(Part, kw_only=True):
    """What a run has used."""

    cost: float = 0.0
    model_calls: int = 0
    model_errors: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    unpriced: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def plus(self, other: "Spend", times: int = 1) -> "Spend":
        sums = {name: getattr(self, name) + times * getattr(other, name) for name in self.__struct_fields__}
        return Spend(**sums | {"cost": round(sums["cost"], 12)})


class Summary(Part, kw_only=True):
    """How an ended run went."""

    started: str
    duration: float
    """In seconds."""
    steps: int
    cost: float
    errors: int
    repeats: int
    empties: int
    overdue: int
    partial: int
    denials: int
    unsettled: int
    score: float | None
    lowest_score: float | None
    risk: Risk
    mode: str
    causes: list[str]
    states: dict[str, StateSummary]
    stages: dict[str, str]
    """Each stage's status: `waiting`, `started`, `done` or `skipped`."""
    firings: dict[str, int]
    """How often each policy fired, for those that did."""
    hops: dict[str, Hop]
    """The objective's hops, and every other agent that took a step or failed."""
    verdicts: dict[str, bool]
    """The latest verdict of each kind of judge, among those that came before the end."""
    labels: dict[str, Any]
    rules: str
    model_calls: int | None = None
    """This and the counts below are null only in records from a release that had no model calls."""
    model_errors: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    tokens: int | None = None
    unpriced: int | None = None
    """Model calls whose price is unknown, and so is missing from `cost`."""
    inherited: Spend | None = None
    """The part of `cost` and of the model counts that came from earlier attempts and from children."""
    open_challenges: int = 0

    def own(self, counter: str) -> float:
        """One of those figures without the inherited part, so that adding up summaries counts nothing twice."""
        total: float = getattr(self, counter) or 0
        return round(total - getattr(self.inherited, counter), 12) if self.inherited else total


class RunRecord(BaseRecord, tag="run", kw_only=True):
    """A run started, was paused, claimed, released or resumed, or ended."""

    status: Literal["started", "paused", "claimed", "resumed", "ended", "released"]
    agent: str | None = None
    note: str | None = None
    reason: str | None = None
    outcome: Outcome | None = None
    verified: bool | None = None
    summary: Summary | None = None
    attempt: int = 1
    """On `started` and `ended`."""
    by_parent: bool = False
    """On `paused`: it goes on when its parent does, so it needs nobody itself."""


class WaitRecord(BaseRecord, tag="wait", kw_only=True):
    """A wait for a user or an approval began, or is over."""

    status: Literal["started", "over"]
    agent: str | None = None
    reason: str | None = None
    until: str | None = None
    effect: str | None = None
    """The effect, if it is a wait for its approval."""
    timed_out: bool = False
    waiting: bool = False
    """The run has an open wait after this."""


class ChildRecord(BaseRecord, tag="child", kw_only=True):
    """A run that names this one as its parent started or ended, or could not be its child."""

    child: RunRef
    status: Literal["started", "ended", "detached"]
    attempt: int = 1
    outcome: Outcome | None = None
    reason: str | None = None
    cost: float | None = None
    tokens: int | None = None


class PinnedRecord(BaseRecord, tag="pinned", kw_only=True):
    """The first `start` gave the run invariants, labels or a parent."""

    invariants: dict[str, Any]
    labels: dict[str, Any]
    reason: str | None = None
    """Set when a later `start` tried to change them, or the run cannot have the parent that it named."""
    parent: RunRef | None = None


class StateRecord(BaseRecord, tag="state", kw_only=True):
    """A state's status changed."""

    state: str
    status: Status
    previous: Status
    value: Any
    score: float | None
    reason: str


class StageRecord(BaseRecord, tag="stage", kw_only=True):
    """A stage started, is done or was skipped."""

    stage: str
    status: Literal["started", "done", "skipped"]
    reopened: bool = False


class ReliabilityRecord(BaseRecord, tag="reliability", kw_only=True):
    """A score (to two places), the risk or the causes changed."""

    score: float | None
    risk: Risk
    stages: dict[str, float | None]
    causes: list[str]


class Attempt(Part, kw_only=True):
    """An earlier action of the run, and what its target answered."""

    id: str
    time: str
    policy: str
    type: ActionType
    attempt: int
    target: str | None
    command: str | None
    parameters: dict[str, Any]
    ack: Literal["done", "failed"] | None = None
    note: str | None = None


class Recent(Part, kw_only=True):
    """An earlier record of the run, in brief."""

    seq: int
    time: str
    kind: str
    text: str


class Call(Part, kw_only=True):
    """A step or a model call, in brief."""

    time: str
    type: Literal["step", "model"]
    name: str | None
    """The tool or the model."""
    agent: str | None = None
    input: str | None = None
    """Its start, as JSON."""
    output: str | None = None
    error: str | None = None
    """Its kind and its message."""
    duration: float | None = None
    """In seconds."""
    cost: float | None = None
    tokens: int | None = None


class Snapshot(Part, kw_only=True):
    """All that a person who takes over needs."""

    score: float | None
    risk: Risk
    mode: str
    causes: list[str]
    states: dict[str, StateSummary]
    stages: dict[str, str]
    recent: list[Recent]
    tried: list[Attempt]
    counters: dict[str, float]
    invariants: dict[str, Any]
    labels: dict[str, Any]
    calls: tuple[Call, ...] = ()
    """The run's last five."""
    stuck_reason: str | None = None
    open_challenges: tuple[str, ...] = ()
    """The ids of the claims that are disputed."""


class Refusal(Part, kw_only=True):
    """The run's latest refusal at an edge."""

    edge: str
    reasons: list[str]
    owner: str | None = None
    runbook: str | None = None


class ActionRecord(BaseRecord, tag="action", kw_only=True):
    """An instruction for agents, or word for people. A redelivery has the same `id`, and nothing else has."""

    id: str
    policy: str | None
    type: ActionType
    tier: int
    attempt: int
    target: str | None
    command: str | None
    parameters: dict[str, Any]
    reason: str
    rules: str | None
    owner: str | None = None
    runbook: str | None = None
    dry_run: bool = False
    mode: str | None = None
    skip: tuple[str, ...] = ()
    causes: tuple[str, ...] = ()
    tried: tuple[Attempt, ...] = ()
    refusal: Refusal | None = None
    snapshot: Snapshot | None = None
    final: bool = False
    """It tells of something that is over, so no `resolved` or `cleared` record will follow."""
    holdout: float | None = None
    """Its policy's `holdout`, if it has one. `dry_run` then says that this run is held out."""

    @property
    def for_agents(self) -> bool:
        return not self.dry_run and self.type != "alert"

    @property
    def for_people(self) -> bool:
        """An abort by a policy reaches people through its `aborted` alert."""
        return not self.dry_run and self.type in ("alert", "takeover")

    @property
    def pauses(self) -> bool:
        return not self.dry_run and self.type in ("takeover", "pause")

    def reaches(self, agent: str) -> bool:
        """Takeovers, aborts, pauses and resumes go to all agents of the run; an instruction goes to its target."""
        return self.for_agents and (self.tier == 3 or self.target in (None, agent))


class HeldRecord(BaseRecord, tag="held", kw_only=True):
    """A policy would fire, but for a hold."""

    policy: str
    reason: Literal["paused", "effect_unsettled", "retry_after", "upstream", "busy", "breaker"]
    detail: str
    dry_run: bool = False


class ResolvedRecord(BaseRecord, tag="resolved", kw_only=True):
    """A policy that fired is no longer wanted."""

    policy: str
    reason: Resolution
    actions: list[str]
    """The ids of the actions that this closes."""
    dry_run: bool = False


class ClearedRecord(BaseRecord, tag="cleared", kw_only=True):
    """What a built-in alert or a `reconcile` action was about is over."""

    command: str
    reason: str
    actions: list[str]
    dry_run: bool = False


class AckRecord(BaseRecord, tag="ack", kw_only=True):
    """An agent answered an action."""

    status: Literal["done", "failed"]
    action: str | None
    policy: str | None
    agent: str | None = None
    note: str | None = None


class Review(Part, kw_only=True):
    """One person's decision on an effect."""

    agent: str
    decision: Literal["approve", "reject"]
    time: str
    seconds: float
    """Since the effect was planned."""
    note: str | None = None
    """Left out while a blind review is undecided."""


class GateRecord(BaseRecord, tag="gate", kw_only=True):
    """The answer to a handoff, an effect event, an approval or a challenge."""

    gate: Literal["handoff", "effect", "approval", "challenge"]
    allowed: bool
    reasons: tuple[str, ...] = ()
    replayed: bool = False
    agent: str | None = None
    edge: str | None = None
    contract_version: int | None = None
    owner: str | None = None
    runbook: str | None = None
    effect: str | None = None
    claim: str | None = None
    """The `status` of the effect event, the `decision` of the approval, or the id of the challenged claim."""
    status: EffectStatus | None = None
    """Where the effect stood once this was answered."""
    intent_hash: str | None = None
    evidence_hash: str | None = None
    evidence: dict[str, Any] | None = None
    """On an approval that counted: what the reviewer was shown."""
    review: Review | None = None
    wait: bool = False
    """The effect waits for approval. Do not act, even if `allowed` is true: only an allowed `sent` permits that."""
    held_by: str | None = None
    """On a refused `sent`: the run that holds its `once_per` key."""
    authority: dict[str, Any] | None = None
    """On an allowed handoff: what it granted."""
    handoff_hash: str | None = None
    """On an allowed handoff: the `hash` that its receiver reads."""


class EffectRecord(BaseRecord, tag="effect", kw_only=True):
    """An effect's status changed."""

    effect: str
    name: str | None
    status: EffectStatus
    intent_hash: str | None
    reason: str
    agent: str | None = None
    intent: Any = None
    """Given when it is planned."""
    evidence_hash: str | None = None
    recommendation: Any = None
    """Given when it is planned; under a blind review, when it is decided."""
    receipt: Any = None
    note: str | None = None
    earlier_reviews: tuple[Review, ...] = ()
    """Given when a blind review is decided: the reviews whose notes were withheld until then."""
    key: str | None = None
    """Its `once_per` key."""


class ChallengeRecord(BaseRecord, tag="challenge", kw_only=True):
    """A challenge was opened, answered or closed."""

    claim: str
    status: ChallengeStatus
    edge: str
    author: str | None
    challenger: str
    agent: str | None = None
    statement: Any = None
    """When it is opened: the claim, as its handoff had it."""
    counter_evidence: Any = None
    missing_evidence: Any = None
    evidence: Any = None
    note: str | None = None


class CommitmentRecord(BaseRecord, tag="commitment", kw_only=True):
    """A commitment's status changed."""

    commitment: str
    status: Literal["promised", "fulfilled", "partial", "overdue"]
    agent: str | None = None
    to: str | None = None
    due: str | None = None


class VerdictRecord(BaseRecord, tag="verdict", kw_only=True):
    """A judgement of the run's result."""

    judge: Literal["machine", "human"]
    passed: bool
    agent: str | None = None
    note: str | None = None


class RejectedRecord(BaseRecord, tag="rejected", kw_only=True):
    """An event could not be taken. It changed nothing, so this has no `seq` even where it names a run."""

    reason: str
    where: str | None
    raw: str


class IgnoredRecord(BaseRecord, tag="ignored", kw_only=True):
    """An event was understood, and had nothing to add."""

    reason: Literal[
        "duplicate",
        "out_of_order",
        "ended",
        "not_paused",
        "already_paused",
        "quarantined",
        "not_waiting",
        "not_claimed",
        "paused_again",
    ]
    detail: str


class BlindRecord(BaseRecord, tag="blind", kw_only=True):
    """keystate could not receive or act."""

    reason: str
    since: str
    until: str | None
    """When timers and policies go on; null while the gap lasts."""


Record = (
    RunRecord
    | PinnedRecord
    | StateRecord
    | StageRecord
    | ReliabilityRecord
    | ActionRecord
    | HeldRecord
    | ResolvedRecord
    | ClearedRecord
    | AckRecord
    | GateRecord
    | EffectRecord
    | CommitmentRecord
    | VerdictRecord
    | RejectedRecord
    | IgnoredRecord
    | BlindRecord
    | WaitRecord
    | ChildRecord
    | ChallengeRecord
)

encode_record = msgspec.json.Encoder().encode
decode_record = msgspec.json.Decoder[Record](Record).decode


def kind_of(record: BaseRecord) -> str:
    return str(record.__struct_config__.tag)
