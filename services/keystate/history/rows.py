"""What the view answers with. The API sends these as they are."""

from typing import Any, Literal

from msgspec import UNSET, Struct

from keystate.messages.events import ErrorKind, RunRef
from keystate.messages.log import SpanCount
from keystate.messages.records import EffectStatus, Outcome, Risk
from keystate.messages.standing import ChallengeStanding, EffectStanding, FalseAlarmStanding

RunStatus = Literal["live", "paused", "quarantined", "ended"]


class RunRow(Struct, kw_only=True):
    scope: str
    run: str
    status: RunStatus
    started: str | None
    ended: str | None
    score: float | None
    risk: Risk
    causes: list[str]
    labels: dict[str, Any]
    outcome: Outcome | None
    verified: bool | None
    claimed_by: str | None
    waiting: bool = False
    """For a user or an approval."""
    attempt: int = 1
    parent: RunRef | None = None
    cost: float | None = None
    """This and the counts below are null where they are not known."""
    tokens: int | None = None
    model_calls: int | None = None
    unpriced: int | None = None


class RunPage(Struct, kw_only=True):
    runs: list[RunRow]
    total: int


class CallError(Struct, kw_only=True, omit_defaults=True):
    kind: ErrorKind
    message: str | None = None
    retryable: bool | None = None
    retry_after: float | None = None
    """In seconds."""


class CallRow(Struct, kw_only=True, omit_defaults=True):
    """A step or a model call. What its sender left out is left out here."""

    position: int
    """Rises with each call of the run, though not by one."""
    time: str
    type: Literal["step", "model"]
    name: str | None
    """The tool or the model."""
    id: str | None = None
    agent: str | None = None
    caller: str | None = None
    version: str | None = None
    provider: str | None = None
    input: Any = UNSET
    output: Any = UNSET
    error: CallError | None = None
    finish_reason: str | None = None
    duration: float | None = None
    """In seconds."""
    cost: float | None = None
    """A model call without one has no known price."""
    tokens: int | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None


class CallPage(Struct, kw_only=True):
    """Pass `next` as `after` for more; it is null on the last page."""

    calls: list[CallRow]
    next: int | None
    kept_since: str | None
    """Set if retention has dropped the run's calls before this time."""


class EffectRow(Struct, kw_only=True):
    scope: str
    run: str
    effect: str
    name: str | None
    status: EffectStatus
    since: str
    reason: str
    planned_by: str | None
    intent_hash: str | None
    intent: Any
    owner: str | None = None
    detail: EffectStanding | None = None
    """Evidence, approvers, reviews and expiry, while the effect is open."""
    key: str | None = None
    """Its `once_per` key."""


class EffectPage(Struct, kw_only=True):
    effects: list[EffectRow]
    total: int


class EffectDetail(Struct, kw_only=True):
    """An effect, with what its reviewer should know."""

    scope: str
    run: str
    effect: str
    standing: EffectStanding
    open_challenges: list[ChallengeStanding]
    """Those of its run, as they stand now."""
    calls: list[CallRow]
    """The run's last 20 steps and model calls before the effect was planned, oldest first."""
    more_calls: bool
    same_key: list[EffectRow]
    """The latest 20 other effects with its `once_per` key, in any run of the scope, oldest first. Those that were sent
    are never left out for those that were not."""
    same_key_total: int


class Need(Struct, kw_only=True):
    """Something that waits for a person."""

    kind: Literal["paused", "quarantined", "approval", "effect"]
    scope: str
    run: str
    since: str
    reason: str | None
    causes: list[str]
    claimed_by: str | None
    effect: str | None
    name: str | None
    status: str
    """Of the effect if there is one, else of the run."""
    owner: str | None = None
    runbook: str | None = None


class NeedPage(Struct, kw_only=True):
    needs: list[Need]
    total: int


class Incident(Struct, kw_only=True):
    """The runs of a scope that wait for a person for the same cause. The same cause always has the same `id`."""

    id: str
    scope: str
    cause: str
    """In a few words: the states, the tool or the edge at fault, or else the policy."""
    owner: str | None
    runbook: str | None
    since: str
    runs: int
    status: Literal["paused", "quarantined"]
    policy: str | None
    causes: tuple[str, ...]
    """The states that were the cause when the runs were paused."""
    tool: str | None
    first_run: str
    """The run that has waited longest. `reason` is this run's."""
    reason: str | None
    claimed: int
    """How many of the runs are claimed."""
    claimed_by: list[str]
    cleared: int
    """How many of the runs have no unhealthy state any more."""


class IncidentRun(Struct, kw_only=True, gc=False):
    run: str
    since: str
    seq: int | None
    """That of its latest takeover or pause. Send it with a command."""
    claimed_by: str | None
    cleared: bool
    reason: str | None


class IncidentDetail(Incident, kw_only=True):
    members: list[IncidentRun]
    """A page of its runs, those that have waited longest first."""


class IncidentPage(Struct, kw_only=True):
    incidents: list[Incident]
    total: int


class RejectedGroup(Struct, kw_only=True):
    """A scope's rejections whose reasons differ at most in numbers. From `time` on, the fields tell of the latest."""

    id: str
    scope: str | None
    count: int
    runs: int
    since: str
    time: str
    reason: str
    run: str | None
    where: str | None
    size: int
    """The characters that are kept of the event."""
    excerpt: str


class RejectedGroups(Struct, kw_only=True):
    groups: list[RejectedGroup]
    total: int
    unscoped: int = 0
    """When one scope is asked for: the rejected events whose scope could not be read."""


class RefusedEdit(Struct, kw_only=True):
    """Rules that did not load, so that the ones before them stayed in force."""

    source: str
    """The file or key."""
    scope: str | None
    time: str
    errors: list[str]
    standing: bool = True
    """No later edit has replaced it."""


class Revision(Struct, kw_only=True):
    time: str
    revision: str | None
    text: str | None
    """Null where the scope was deleted."""
    patterns: dict[str, str] = {}


class ScopeRow(Struct, kw_only=True):
    scope: str
    revision: str
    since: str
    deleted: bool
    """Its live runs finish under this, its last revision."""
    description: str | None
    owner: str | None
    runbook: str | None
    dry_run: bool
    spans: list[SpanCount]
    """The OpenTelemetry spans that it has been sent, by kind: first those that were read, then the skipped."""
    false_alarms: FalseAlarmStanding | None = None
    """Null unless it has a predictor."""


class ScopeDetail(ScopeRow, kw_only=True):
    text: str
    patterns: dict[str, str]
    history: list[Revision]
    """Newest first, as is `refused`."""
    refused: list[RefusedEdit]


class ScopePage(Struct, kw_only=True):
    scopes: list[ScopeRow]
    refused: list[RefusedEdit]
    """The edits that stand refused now."""


class Counts(Struct, kw_only=True):
    """The runs of one scope. `live` counts all that have not ended, and so takes in the next three."""

    live: int = 0
    paused: int = 0
    elevated: int = 0
    critical: int = 0
    ended: int = 0
    approvals: int = 0
    unsettled: int = 0
