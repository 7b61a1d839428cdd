"""What agents and people tell keystate about a run, once the collector has normalised it.

Times are epoch milliseconds and durations are milliseconds. `UNSET` marks a field that the sender left out, where
that differs from sending null.
"""

from typing import Any, Literal

from msgspec import UNSET, Struct

LARGEST_COST = 1e15
"""So that the sum of a run's costs stays finite."""

ErrorKind = Literal["refusal", "tool_error", "timeout", "schema_violation", "policy_block"]
Command = Literal["claim", "pause", "resume", "abort"]
EffectClaim = Literal["planned", "sent", "confirmed", "not_committed", "unknown"]


class BaseEvent(Struct, tag_field="type", kw_only=True, omit_defaults=True, gc=False):
    scope: str
    run: str
    time: int | None = None
    """When the sender observed it. The engine reads a missing one, or one after `received`, as `received`."""
    received: int = 0
    """When it entered the log. Only a runtime sets it."""
    id: str | None = None
    agent: str | None = None


class StateEvent(BaseEvent, tag="state", kw_only=True):
    """A report of one key state."""

    state: str
    value: Any
    confidence: float | None = None


class StartEvent(BaseEvent, tag="start", kw_only=True):
    """Starts a run. The first one pins its invariants and labels."""

    invariants: dict[str, Any] | None = None
    labels: dict[str, Any] | None = None


class EndEvent(BaseEvent, tag="end", kw_only=True):
    """Ends a run."""

    outcome: Literal["success", "failure"]


class StageEvent(BaseEvent, tag="stage", kw_only=True):
    """Says outright where a stage stands."""

    stage: str
    status: Literal["started", "done", "skipped"]


class AckEvent(BaseEvent, tag="ack", kw_only=True):
    """An agent's answer to an action, named by its id or as the latest firing of a policy."""

    status: Literal["done", "failed"]
    action: str | None = None
    policy: str | None = None
    note: str | None = None


class ControlEvent(BaseEvent, tag="control", kw_only=True):
    """An operator's command."""

    command: Command
    note: str | None = None


class StepError(Struct, kw_only=True, omit_defaults=True, gc=False):
    kind: ErrorKind = "tool_error"
    message: str | None = None
    retryable: bool | None = None
    """When left out: false for a refusal or a policy block, else true."""
    retry_after: int | None = None


class StepEvent(BaseEvent, tag="step", kw_only=True):
    """One call of a tool."""

    name: str
    input: Any = UNSET
    output: Any = UNSET
    caller: str | None = None
    version: str | None = None
    cost: float | None = None
    error: StepError | None = None
    duration: int | None = None


class ModelEvent(BaseEvent, tag="model", kw_only=True):
    """One call of a model. It is not a step."""

    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None
    """All of them, the cached ones included."""
    cached_tokens: int | None = None
    output_tokens: int | None = None
    duration: int | None = None
    finish_reason: str | None = None
    output: Any = UNSET
    cost: float | None = None
    """If the sender gives none, keystate prices the call before it is logged. None in the log means no known price."""
    error: StepError | None = None


class CommitmentEvent(BaseEvent, tag="commitment", kw_only=True):
    """A promise of one agent to another. A `promised` one has `due` (an instant) or `due_in` (from its `time`)."""

    commitment: str
    status: Literal["promised", "fulfilled", "partial"]
    to: str | None = None
    due: int | None = None
    due_in: int | None = None


class Validation(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What a check that ran before the engine said. It is logged with the event, and no sender can set it."""

    validator: str
    passed: bool
    reason: str | None = None
    invariants: dict[str, Any] | None = None
    """What it was told that the run's invariants are. Its verdict counts only if they really are."""


class HandoffEvent(BaseEvent, tag="handoff", kw_only=True):
    """Asks leave to pass work along an edge."""

    edge: str
    payload: Any = None
    context: dict[str, Any] | None = None
    invariants: dict[str, Any] | None = None
    contract_version: int | None = None
    validations: tuple[Validation, ...] = ()


class EffectEvent(BaseEvent, tag="effect", kw_only=True):
    """Plans an action on the outside world, asks leave to send it, or says what became of it."""

    effect: str
    status: EffectClaim
    name: str | None = None
    intent: Any = UNSET
    receipt: Any = None
    evidence: Any = None
    """With `planned`: the facts that a reviewer is shown."""
    recommendation: Any = None
    """With `planned`: what the agent advises. A blind review sees it only after the decision."""
    note: str | None = None
    send: int | None = None
    """With `not_committed` or `unknown`: which sending of the effect it speaks of, from 1."""
    validations: tuple[Validation, ...] = ()


class ApprovalEvent(BaseEvent, tag="approval", kw_only=True):
    """A person's decision on a planned effect."""

    effect: str
    decision: Literal["approve", "reject"]
    intent_hash: str | None = None
    evidence_hash: str | None = None
    note: str | None = None
    validations: tuple[Validation, ...] = ()


class VerdictEvent(BaseEvent, tag="verdict", kw_only=True):
    """A judgement of the run's result. It may come at any time, even after the end."""

    judge: Literal["machine", "human"]
    passed: bool
    note: str | None = None


GateEvent = HandoffEvent | EffectEvent | ApprovalEvent
Event = (
    StateEvent
    | StartEvent
    | EndEvent
    | StageEvent
    | AckEvent
    | ControlEvent
    | StepEvent
    | ModelEvent
    | CommitmentEvent
    | GateEvent
    | VerdictEvent
)
