"""What agents and people tell keystate about a run, once the collector has normalised it.

Times are epoch milliseconds and durations are milliseconds. `UNSET` marks a field that the sender left out, where
that differs from sending null.

To add a field or a type of event, define it here and run `make schemas`. Every input format then takes it.
"""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Struct

from keystate.messages.fields import Duration, Id, Instant, KeptObject, Sent

LARGEST_COST = 1e15
"""So that the sum of a run's costs stays finite."""

Cost = Annotated[float, Sent("number", "a number from 0 to 1e15", most=LARGEST_COST)]
ErrorKind = Literal["refusal", "tool_error", "timeout", "schema_violation", "policy_block"]
Command = Literal["claim", "pause", "resume", "abort", "mode", "release"]
EffectClaim = Literal["planned", "sent", "confirmed", "not_committed", "unknown"]
ChallengeStatus = Literal["open", "answered", "withdrawn", "accepted", "upheld", "dismissed"]


class BaseEvent(Struct, tag_field="type", kw_only=True, frozen=True, omit_defaults=True, gc=False):
    scope: Annotated[str, Sent("id", "the name of the scope whose rules judge this run")]
    run: Annotated[str, Sent("id", "the id of the run that the event is about")]
    time: Instant | None = None
    """When the sender observed it. The engine reads a missing one, or one after `received`, as `received`."""
    received: Annotated[int, Sent("never")] = 0
    """When it entered the log. Only a runtime sets it."""
    id: Id | None = None
    agent: Id | None = None


class StateEvent(BaseEvent, tag="state", kw_only=True, frozen=True):
    """A report of one key state."""

    state: Annotated[str, Sent("id", "the id of the state that is reported, or a 'type' for another kind of event")]
    value: Annotated[Any, Sent("json", "the state's value, which may be any JSON", kept=True)]
    confidence: Annotated[float, Sent("number", "a number from 0 to 1", most=1)] | None = None


class RunRef(Struct, kw_only=True, frozen=True, gc=False):
    """Names a run."""

    scope: Annotated[str, Sent("id", "the name of the run's scope")]
    run: Annotated[str, Sent("id", "the id of the run")]

    def __str__(self) -> str:
        return f"{self.scope}/{self.run}"


class StartEvent(BaseEvent, tag="start", kw_only=True, frozen=True):
    """Starts a run. The first one pins its invariants, labels and parent."""

    invariants: KeptObject | None = None
    labels: KeptObject | None = None
    again: bool = False
    """If the run failed or was abandoned, this begins its next attempt."""
    parent: RunRef | None = None


class WaitEvent(BaseEvent, tag="wait", kw_only=True, frozen=True):
    """An agent waits for a user or an approval, or its wait is over."""

    status: Literal["started", "over"]
    reason: str | None = None
    """It also tells apart the waits of one agent."""
    until: Annotated[int, Sent("due")] | None = None
    until_in: Annotated[int, Sent("duration", under="until")] | None = None


class EndEvent(BaseEvent, tag="end", kw_only=True, frozen=True):
    """Ends a run."""

    outcome: Literal["success", "failure"]


class StageEvent(BaseEvent, tag="stage", kw_only=True, frozen=True):
    """Says outright where a stage stands."""

    stage: Annotated[str, Sent("id", "the id of the stage")]
    status: Literal["started", "done", "skipped"]


class AckEvent(BaseEvent, tag="ack", kw_only=True, frozen=True):
    """An agent's answer to an action, named by its id or as the latest firing of a policy."""

    status: Literal["done", "failed"]
    action: Id | None = None
    policy: Id | None = None
    note: str | None = None


class ControlEvent(BaseEvent, tag="control", kw_only=True, frozen=True):
    """An operator's command."""

    command: Command
    note: str | None = None
    mode: Id | None = None
    """With the command `mode`: the mode to set."""
    seq: int | None = None
    """The run's `seq` as its sender last saw it. The command is ignored if the run was paused again since."""


class StepError(Struct, kw_only=True, frozen=True, omit_defaults=True, gc=False):
    kind: ErrorKind = "tool_error"
    message: str | None = None
    retryable: bool | None = None
    """When left out: false for a refusal or a policy block, else true."""
    retry_after: Duration | None = None


class StepEvent(BaseEvent, tag="step", kw_only=True, frozen=True):
    """One call of a tool."""

    name: Annotated[str, Sent("id", "the name of the tool that was called")]
    input: Any = UNSET
    output: Any = UNSET
    caller: Id | None = None
    version: Id | None = None
    cost: Cost | None = None
    error: StepError | None = None
    duration: Duration | None = None
    group: Id | None = None
    """The same for steps that run in parallel, so that one's success does not hide another's failure."""


class ModelEvent(BaseEvent, tag="model", kw_only=True, frozen=True):
    """One call of a model. It is not a step."""

    model: Id | None = None
    provider: Id | None = None
    input_tokens: int | None = None
    """All of them, the cached ones included."""
    cached_tokens: int | None = None
    output_tokens: int | None = None
    duration: Duration | None = None
    finish_reason: Id | None = None
    output: Any = UNSET
    cost: Cost | None = None
    """If the sender gives none, keystate prices the call before it is logged. None in the log means no known price."""
    error: StepError | None = None


class CommitmentEvent(BaseEvent, tag="commitment", kw_only=True, frozen=True):
    """A promise of one agent to another. A `promised` one has `due` (an instant) or `due_in` (from its `time`)."""

    commitment: Annotated[str, Sent("id", "the id of the commitment")]
    status: Literal["promised", "fulfilled", "partial"]
    to: Id | None = None
    due: Annotated[int, Sent("due")] | None = None
    due_in: Annotated[int, Sent("duration", under="due")] | None = None


class Validation(Struct, kw_only=True, frozen=True, omit_defaults=True, gc=False):
    """What a check that ran before the engine said. It is logged with the event, and no sender can set it."""

    validator: str
    passed: bool
    reason: str | None = None
    invariants: dict[str, Any] | None = None
    """What it was told that the run's invariants are. Its verdict counts only if they really are."""
    key: str | None = None
    """Of `once_per`: the effect's name and its key, as `payment/17`. The verdict counts only for that key."""
    held_by: str | None = None
    """Of `once_per`: the run that holds the key."""
    claimed_at: int | None = None
    """Of `once_per` on a cluster: when the key was claimed. Each claim of a key has a later time than the last."""


Validations = Annotated[tuple[Validation, ...], Sent("never")]


class HandoffEvent(BaseEvent, tag="handoff", kw_only=True, frozen=True):
    """Asks permission to pass work along an edge."""

    edge: Annotated[str, Sent("id", "the id of the edge that the work passes along")]
    payload: Any = None
    context: dict[str, Any] | None = None
    invariants: KeptObject | None = None
    contract_version: int | None = None
    validations: Validations = ()
    authority: KeptObject | None = None
    """The effects that the receiver may plan, each with upper limits on its intent: `{"refund": {"amount": 100}}`."""


class EffectEvent(BaseEvent, tag="effect", kw_only=True, frozen=True):
    """Plans an action on the outside world, asks permission to send it, or says what became of it."""

    effect: Annotated[str, Sent("id", "the id of this one effect, such as an order number")]
    status: EffectClaim
    name: Id | None = None
    intent: Any = UNSET
    receipt: Any = None
    evidence: Any = None
    """With `planned`: the facts that a reviewer is shown."""
    recommendation: Any = None
    """With `planned`: what the agent advises. A blind review sees it only after the decision."""
    note: str | None = None
    send: int | None = None
    """With `not_committed` or `unknown`: which sending of the effect it speaks of, from 1."""
    validations: Validations = ()
    notify: bool = False
    """With `planned`: send the decision on its approval to the agent, as an action."""
    overrule: bool = False
    """With `confirmed` and a `note`: an operator accepts this receipt although it fails the effect's checks."""


class ApprovalEvent(BaseEvent, tag="approval", kw_only=True, frozen=True):
    """A person's decision on a planned effect."""

    effect: Annotated[str, Sent("id", "the id of the effect that is decided")]
    decision: Literal["approve", "reject"]
    intent_hash: str | None = None
    evidence_hash: str | None = None
    note: str | None = None
    validations: Validations = ()


class ChallengeEvent(BaseEvent, tag="challenge", kw_only=True, frozen=True):
    """Disputes a claim that a handoff made, or answers or closes such a challenge."""

    claim: Annotated[str, Sent("id", "the id of a claim in a handoff's context.claims")]
    status: ChallengeStatus = "open"
    """The challenger sends `open` and `accepted`, the claim's author `answered` and `withdrawn`, and an operator
    `upheld` (the claim is wrong) or `dismissed`."""
    edge: Id | None = None
    """Needed only if handoffs at several edges use this id for different claims."""
    counter_evidence: Annotated[Any, Sent("json", kept=True)] = None
    """With `open`: what speaks against the claim."""
    missing_evidence: Annotated[Any, Sent("json", kept=True)] = None
    """With `open`: what the author would have to show."""
    evidence: Annotated[Any, Sent("json", kept=True)] = None
    """With `answered`: what supports the claim."""
    note: str | None = None
    validations: Validations = ()


class VerdictEvent(BaseEvent, tag="verdict", kw_only=True, frozen=True):
    """A judgement of the run's result. It may come at any time, even after the end."""

    judge: Literal["machine", "human"]
    passed: bool
    note: str | None = None


GateEvent = HandoffEvent | EffectEvent | ApprovalEvent | ChallengeEvent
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
    | WaitEvent
)
