"""Where a run stands, and why: the answer to a question, where a record tells of a change."""

from typing import Any, Literal

from msgspec import Struct

from keystate.messages.events import ChallengeStatus, RunRef
from keystate.messages.records import Attempt, EffectStatus, Outcome, Refusal, Review, Risk, Status, Summary


class StateStanding(Struct, kw_only=True):
    status: Status
    value: Any
    score: float | None
    reason: str
    cause: bool
    blocked: bool
    criteria: dict[str, str]
    dependencies: list[str]
    inputs: list[str]
    """The states that an observer derives its value from."""
    stage: str | None
    description: str | None
    optional: bool
    level: Literal["healthy", "degraded", "failed"] | None = None
    confidence: float | None = None
    agent: str | None = None
    streak: int = 0
    """How many readings in a row have differed from the level, in the same direction."""
    streak_needed: int | None = None
    reported_at: str | None = None
    stale_at: str | None = None
    due_at: str | None = None


class StageStanding(Struct, kw_only=True):
    status: str
    """`waiting`, `started`, `done` or `skipped`."""
    states: list[str]
    after: list[str]
    score: float | None = None
    slack: float | None = None


class PolicyStanding(Struct, kw_only=True):
    type: str
    tier: int
    when: str | None
    then: str | None
    dry_run: bool
    status: Literal["idle", "waiting", "fired", "held", "exhausted", "excused", "delayed"]
    reason: str
    """Why it did or did not fire."""
    firings: int
    attempts: int
    attempts_used: int
    cleared: bool = False
    """It is a takeover that waits for a resume, though what set it off is over."""
    held_out: bool = False
    """The policy's holdout makes it a dry run in this run."""


class RefusedReceipt(Struct, kw_only=True):
    receipt: Any
    agent: str | None
    time: str
    reason: str


class EffectStanding(Struct, kw_only=True):
    name: str | None
    status: EffectStatus
    since: str
    intent: Any
    intent_hash: str | None
    planned_by: str | None
    sends: int = 0
    """How often it was allowed to be sent, over all its plans."""
    receipt: Any = None
    expires_at: str | None = None
    approvers: list[str] = []
    evidence: dict[str, Any] | None = None
    evidence_hash: str | None = None
    blind: bool = False
    recommendation: Any = None
    """Null while a blind review is undecided."""
    reviews: list[Review] = []
    reviews_needed: int = 0
    planned_at: str | None = None
    """The time of its latest plan."""
    withheld: bool = False
    """A blind review is undecided, so the recommendation and the reviewers' notes are left out."""
    key: str | None = None
    """Its `once_per` key."""
    refused_receipts: list[RefusedReceipt] = []
    """The latest ten that failed its checks, or that differ from the `receipt` that had confirmed it."""
    needs_operator: bool = False
    """It has a receipt for another intent, or two different receipts, so no agent can settle it."""


class ChallengeStanding(Struct, kw_only=True):
    claim: str
    status: ChallengeStatus
    """It counts as open while this is `open` or `answered`."""
    edge: str
    statement: Any
    """The claim, as its handoff had it."""
    author: str | None
    challenger: str
    since: str
    counter_evidence: Any = None
    missing_evidence: Any = None
    evidence: Any = None
    """The author's answer."""
    closed_by: str | None = None
    note: str | None = None

    @property
    def is_open(self) -> bool:
        return self.status in ("open", "answered")


class Handoff(Struct, kw_only=True):
    """An allowed handoff, as the gate saw it."""

    edge: str
    agent: str | None
    time: str
    payload: Any
    context: dict[str, Any]
    contract_version: int
    authority: dict[str, Any] | None
    invariants: dict[str, Any]
    """Those that the run has pinned."""
    hash: str
    """The SHA-256 of the edge, payload, context, authority and invariants. Its `gate` record has the same."""


class CommitmentStanding(Struct, kw_only=True):
    status: str
    agent: str | None
    to: str | None
    due: str | None


class WaitStanding(Struct, kw_only=True):
    agent: str | None
    reason: str | None
    since: str
    until: str
    effect: str | None
    """The effect, if it is a wait for its approval."""


class ChildStanding(Struct, kw_only=True):
    scope: str
    run: str
    status: Literal["live", "paused", "quarantined", "ended"]
    waiting: bool
    attempt: int
    outcome: Outcome | None
    verified: bool | None
    risk: Risk
    children: list["ChildStanding"] = []


class PredictionStanding(Struct, kw_only=True):
    failure_risk: float
    likely_to_fail: bool
    reason: str


class FalseAlarmStanding(Struct, kw_only=True):
    """How often a scope's predictor has flagged the latest runs that succeeded."""

    runs: int
    flagged: int
    expected: float
    """The share that it was trained to flag."""
    drifted: bool
    """The owner has been alerted."""


class RunStanding(Struct, kw_only=True):
    scope: str
    run: str
    status: Literal["unstarted", "live", "paused", "quarantined", "ended"]
    """`unstarted` is a run of which only a verdict or a child has been heard."""
    seq: int
    """That of its latest record."""
    started: str | None
    owner: str | None
    rules: str
    score: float | None
    risk: Risk
    causes: list[str]
    mode: str
    labels: dict[str, Any]
    counters: dict[str, float]
    states: dict[str, StateStanding]
    stages: dict[str, StageStanding]
    policies: dict[str, PolicyStanding]
    verdicts: dict[str, bool]
    invariants: dict[str, Any] = {}
    effects: dict[str, EffectStanding] = {}
    commitments: dict[str, CommitmentStanding] = {}
    tried: list[Attempt] = []
    slack: float | None = None
    paused_at: str | None = None
    claimed_by: str | None = None
    refusal: Refusal | None = None
    ended: str | None = None
    outcome: Outcome | None = None
    verified: bool | None = None
    summary: Summary | None = None
    stuck_reason: str | None = None
    """Set while the run is going round without progress."""
    prediction: PredictionStanding | None = None
    """Set while the scope's predictor scores the run."""
    attempt: int = 1
    waits: list[WaitStanding] = []
    """While there are any, the run's time stands still."""
    parent: RunRef | None = None
    children: list[ChildStanding] = []
    """With their own children, up to 200 runs in all. Those that have not ended come first."""
    more_children: bool = False
    """`children` does not have them all."""
    challenges: list[ChallengeStanding] = []
    """Open and closed ones, oldest first. `counters` has `open_challenges` while any is open."""
    authority: dict[str, dict[str, Any]] = {}
    """What handoffs have granted to each agent."""
