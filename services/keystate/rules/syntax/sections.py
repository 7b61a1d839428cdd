"""Every key of the scope file. The docstrings become the help that editors show, through the JSON Schema."""

# Pydantic copies each default, so a list is a safe one.
# ruff: noqa: RUF012

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from keystate.messages.times import DAY, HOUR, MINUTE, SECOND
from keystate.rules.model import PolicyType
from keystate.rules.syntax import fields
from keystate.rules.syntax.fields import Count, Duration, Formula, Formulas, Name, Names, Period, Schema, Section, Text

ONE, MANY = "<one>", "<many>"
"""Tags of the two forms that some keys take. They turn up in the location of an error, but not in the file."""
_BY_FORM = Discriminator(lambda given: MANY if isinstance(given, list | dict) else ONE)


class Criteria(Section):
    healthy: Formula
    """True of a good reading. It can read `value` and `confidence`."""
    failed: Formula | None = None
    """True of a failed reading. With it, a reading that is neither healthy nor failed is degraded."""
    recovered: Formula | None = None
    """The stricter test for coming back from degraded or failed."""


class Hysteresis(Section):
    worsen: fields.Repeats = 1
    """Worse readings in a row before the level falls."""
    recover: fields.Repeats = 1
    """Better readings in a row before the level rises."""


class Deprecation(Section):
    until: fields.Date
    """When this version stops passing. A date means 00:00 UTC."""
    schema_: Schema = Field(None, alias="schema")
    """The JSON Schema of this version, if not the current one."""


class Contract(Section):
    description: Text | None = None
    schema_: Schema = Field(None, alias="schema")
    """JSON Schema of a state's value, or of a handoff's payload."""
    contract_version: Count = 1
    """Raise it with each breaking change to the schema."""
    deprecated: dict[
        Annotated[int, Field(ge=0, le=10**9)],
        Annotated[Annotated[fields.Date, Tag(ONE)] | Annotated[Deprecation, Tag(MANY)], _BY_FORM],
    ] = {}
    """Older versions, each with the date on which it ends."""


class Work(Section):
    handoff: Name | None = None
    """Each handoff that is offered on this edge. Give one of `handoff`, `step` and `model`."""
    step: Text | None = None
    """Each successful call of this tool; `"*"` is any."""
    model: Text | None = None
    """Each answer of this model; `"*"` is any."""


class Observes(Work):
    within: Period = 2 * MINUTE
    """How long the observer may take before its owner is alerted."""
    sample: Annotated[fields.Share, Field(gt=0)] = 1
    """The share of runs that are scored. Below 1, the state is optional."""
    owner: Name | None = None
    """Who looks after the observer. Without it: the scope's owner."""


class State(Contract):
    producer: Names = []
    """The agents that may report it. Without any, all may."""
    criteria: Criteria
    """How a reading is judged."""
    score: Formula | None = None
    """From 0 to 1. Without it: healthy 1, degraded 0.5, failed 0."""
    hysteresis: Hysteresis | None = None
    window: fields.Window | None = None
    """Judge the mean of the last so many reports (5), or of those in a time (30s)."""
    ttl: Period | None = None
    """How long a report stays fresh."""
    due: Duration | None = None
    """When it is missing without a report, from the start of its stage."""
    optional: bool = False
    """It is never missing, and no stage waits for its first report."""
    renamed_from: Names = []
    """Its earlier ids. Reports under those count for it, and live runs keep its value."""
    dependencies: Names = []
    """It is blocked while any of these states is unhealthy."""
    derive: Formula | None = None
    """Computes its value, in place of a producer."""
    combine: Literal["agreement", "mean", "min", "max"] | None = None
    """Joins the latest fresh value of each agent."""
    quorum: Formula | None = None
    """How many agents' values `combine` needs: a number or an expression."""
    forecast: Period | None = None
    """How far ahead `.forecast` carries the recent trend."""
    observes: Observes | None = None
    """The work that an observer scores for this state. No agent is then blamed when the observer is late."""


class Stage(Section):
    description: Text | None = None
    states: Names = []
    """It is done when these are healthy."""
    budget: Period | None = None
    """The time that it may take."""
    score: Formula | None = None
    """Without it: the lowest among its states and all they depend on."""
    after: Names | None = None
    """It starts when these stages are over. Without the key: the stage before it in the file."""


class Risk(Section):
    elevated: fields.Share = 0.7
    """Risk is elevated below this score."""
    critical: fields.Share = 0.3
    """Risk is critical below this score."""


class Attempt(Section):
    type: PolicyType | None = None
    target: Name | None = None
    """The agent to instruct."""
    command: Name | None = None
    """A word that the receiver understands."""
    parameters: dict[str, Any] = {}
    """Passed on as they are, unless the action has `interpolate`."""
    mode: Name | None = None
    """A downgrade sets `run.mode` to this."""
    skip: Names | None = None
    """The stages that a downgrade skips."""


class Action(Attempt):
    type: PolicyType
    interpolate: bool = False
    """Fill in each `{expression}` in the parameters, those of the attempts too, when the policy fires."""
    restore: bool = False
    """A downgrade puts the earlier mode back when its policy has recovered."""


class Comparison(Section):
    state_id: Name
    operator: Annotated[
        Literal["EQ", "NE", "LT", "LE", "LTE", "GT", "GE", "GTE"], BeforeValidator(lambda given: str(given).upper())
    ]
    value: Any


Comparisons = Annotated[
    list[Comparison], Field(min_length=1), BeforeValidator(fields.listed, json_schema_input_type=list[Comparison])
]
Attempts = Annotated[list[Attempt], Field(min_length=1, max_length=100)]


class Policy(Section):
    id: Text
    description: Text | None = None
    runbook: Text | None = None
    """Where a person finds what to do."""
    when: Annotated[Annotated[Formula, Tag(ONE)] | Annotated[Comparisons, Tag(MANY)], _BY_FORM] | None = None
    """An expression, or a list of comparisons that must all hold."""
    action: Action
    attempts: Annotated[Annotated[fields.Repeats, Tag(ONE)] | Annotated[Attempts, Tag(MANY)], _BY_FORM] = 1
    """A count, or one entry for each attempt, merged into the action."""
    wait: Duration = MINUTE
    """The time that an action gets to work."""
    then: Text | None = None
    """The policy to go to when this one did not help, or `nothing`."""
    reset_after: Duration = 10 * MINUTE
    """Well for this long, it has its attempts again."""
    priority: fields.Whole = 0
    """Within a tier, the highest fires first."""
    group: Name | None = None
    """Retries and downgrades of one group take turns. Without it: the target."""
    dry_run: bool = False
    """Record its actions, and deliver nothing."""
    holdout: fields.Share = 0
    """Make it a dry run for this share of runs, such as 0.1, so that its effect can be measured."""


class Steps(Section):
    may_be_empty: Names = []
    """Names of steps whose empty output is not counted in `run.empties`."""
    may_repeat: Names = []
    """Names of steps that are expected to wait, such as a poll. Repeating them does not make a run stuck."""


class Validator(Section):
    model: Name | None = None
    """A registered Pydantic model."""
    function: Name | None = None
    """A registered Python function."""
    opa: Name | None = None
    """The path of an OPA decision."""
    timeout: Period = 2 * SECOND
    """One that takes longer refuses."""


class Gate(Section):
    owner: Name | None = None
    """Who answers for it."""
    runbook: Text | None = None
    """Where a person finds what to do."""
    checks: Formulas = []
    """Expressions that must all be true."""
    validators: list[Validator] = []
    """Checks that are code."""


def _requirement(given: object) -> object:
    return ("required" if given else "optional") if isinstance(given, bool) else given


Requirement = Literal["required", "optional"]


class Edge(Gate, Contract):
    sender: Name | None = Field(None, alias="from")
    """The agent that hands over."""
    receiver: Name | None = Field(None, alias="to")
    """The agent that takes over."""
    context: Names = []
    """Parts of the handoff's context that must not be empty."""
    after: Names = []
    """Edges that must have been passed."""
    authority: Annotated[Requirement, BeforeValidator(_requirement, json_schema_input_type=Requirement | bool)] = (
        "optional"
    )
    """With `required`, each handoff must carry `authority`, and the receiver can plan no effect without it."""


class Approval(Section):
    when: Formula | None = None
    """Approval is needed unless this is false."""
    approvers: Names = []
    """Who may decide. Without any: every named agent but the planner."""
    expires: Period = HOUR
    """The time from plan to sending."""
    blind: bool = False
    """Hide the agent's recommendation and the first reviewer's note until the effect is approved or rejected."""
    second_review: fields.Share = 0
    """The share of effects that need a second person."""
    max_per_hour: Count | None = None
    """The most decisions that one reviewer may make in an hour."""


class Reconcile(Section):
    target: Name | None = None
    """The agent that can find out what happened."""
    attempts: fields.Repeats = 3
    wait: Duration = MINUTE
    """The time that each attempt gets."""


class Receipt(Section):
    schema_: Schema = Field(None, alias="schema")
    """JSON Schema of the receipt."""
    checks: Formulas = []
    """Expressions that must all be true. They can read `receipt`, `intent` and `invariants`."""


def _approval(given: object) -> object:
    return None if given is False else {} if given is None or given is True else given


class Effect(Gate):
    description: Text | None = None
    schema_: Schema = Field(None, alias="schema")
    """JSON Schema of the intent."""
    approval: Annotated[Approval | None, BeforeValidator(_approval, json_schema_input_type=Approval | bool)] = None
    """A person must agree before it is sent."""
    receipt_within: Period = 5 * MINUTE
    """Without a receipt for this long, its outcome is unknown."""
    reconcile: Reconcile | None = None
    """Whom to ask about an unknown outcome before a person is called."""
    receipt: Receipt | None = None
    """What a receipt must be like. One that fails is refused, and the effect goes to human review."""
    once_per: Formulas = []
    """A key, such as `intent.order_id`, for which only one run of the scope may send it. A list makes one key."""


class Hop(Section):
    weight: fields.Positive | None = None
    """Its share of the error budget. Without it: 1."""
    fixed: fields.Rate | None = None
    """A target that is given, not shared out."""
    owner: Name | None = None
    """Who answers for it."""


class BurnAlert(Section):
    long: Period
    """The window that shows that the loss matters."""
    short: Period | None = None
    """The window that shows that it still goes on. Without it: a twelfth of `long`."""
    burn: fields.Positive
    """How many times faster than allowed the budget must burn."""
    min_failures: Annotated[int, Field(ge=2, le=10**9)] = 3
    """The fewest bad runs in the long window that can page."""


class Objective(Section):
    target: fields.Target
    """The share of runs that must end well."""
    window: Period = 30 * DAY
    good: Literal["verified", "reported"] = "verified"
    """With `reported`, the outcome `success` is enough."""
    hops: dict[Name, Hop] = {}
    """The agents among which the target is split."""
    alerts: list[BurnAlert] | None = None
    """Without the key, they are derived from the target. An empty list turns them off."""


class Opens(Section):
    failure_rate: fields.Rate = 0.5
    """The share of calls that must have failed."""
    min_calls: Count = 20
    """Fewer calls than this in the window never open it."""
    window: Period = MINUTE


class Breaker(Section):
    description: Text | None = None
    step: Name | None = None
    """The tool to watch. Here and in `model`, `agent` and `edge`, `*` stands for any text."""
    model: Name | None = None
    """The model to watch."""
    agent: Name | None = None
    """The agent whose steps and model calls to watch."""
    edge: Name | None = None
    """The edge whose handoffs to watch. A refused one has failed."""
    opens: Opens = Field(default_factory=Opens)
    cool_down: Period = MINUTE
    """How long it stays open before it lets probes through."""
    probes: Annotated[int, Field(ge=1, le=100)] = 3
    """How many retries it lets through to see whether calls work again."""
    release_over: Duration | None = None
    """Once it has closed, the held retries go out over this time. Without it: 30s, or `cool_down` if shorter."""
    owner: Name | None = None
    """Who is paged when it opens. Without it: the scope's owner."""
    runbook: Text | None = None
    """Where a person finds what to do."""


class Price(Section):
    input: fields.Amount
    """For a million input tokens."""
    cached: fields.Amount | None = None
    """For a million input tokens that were read from the cache. Without it: `input`."""
    output: fields.Amount
    """For a million output tokens."""


class Redact(Section):
    field_names: Names = Field([], alias="fields")
    """Keys whose values are secret, at any depth and in any case."""
    patterns: fields.Patterns = []
    """Regular expressions (RE2) for secrets within a text."""
    digests_only: bool = False
    """Keep only a digest of each input, output and error message."""


class Use(Section):
    pattern: Name
    arguments: dict[str, Any] = Field({}, alias="with")
    """Values for the pattern's parameters."""


def _version(given: object) -> object:
    return 1 if str(given) in ("1", "1.0") else str(given) if given is True else given


class ScopeFile(Section):
    """One kind of task: its states, stages, policies, gates and objective."""

    version: Annotated[Literal[1], BeforeValidator(_version)]
    """The version of the format."""
    scope: Name
    """The name that events give."""
    description: Text | None = None
    owner: Name | None = None
    """Who answers for it, and gets its built-in alerts."""
    runbook: Text | None = None
    """Where a person finds what to do."""
    dry_run: bool = False
    """Record all actions, and deliver none."""
    deadline: Period | None = None
    """The time allowed for a run."""
    idle_timeout: Period | None = None
    """A run that hears nothing for this long is abandoned. Without it: 1h, or twice the deadline if longer."""
    remember: Duration | None = None
    """How long an ended run's id stays taken. Without it: 24h, or 30d if the run had effects."""
    use: list[Name | Use] = []
    """Patterns whose states and policies are added to these."""
    states: dict[str, State] = {}
    stages: dict[str, Stage] = {}
    score: Formula | None = None
    """The run's score. Without it: the lowest among its stages and its states outside any stage."""
    risk: Risk | None = None
    policies: list[Policy] = []
    steps: Steps | None = None
    invariants: Names = []
    """What `start` must pin before any handoff or effect is allowed."""
    edges: dict[str, Edge] = {}
    """The handoffs that are allowed."""
    effects: dict[str, Effect] = {}
    """The actions on the outside world that are allowed."""
    breakers: dict[str, Breaker] = {}
    """Each watches one tool, model, agent or edge across all runs, and holds retries while that keeps failing."""
    slo: Objective | None = None
    """The end-to-end objective."""
    prices: dict[Name, Price] = {}
    """By model, where `*` stands for any text. They come before the built-in prices, which are in US dollars."""
    redact: Redact | None = None
    """What is taken out of steps, model calls and rejected events before they are logged."""
    predictor: Text | None = None
    """A model from `keystate learn`, as a path from this file's folder. It gives `run.failure_risk` and
    `run.likely_to_fail`."""


class Parameter(Section):
    description: Text | None = None
    default: Any = None
    optional: bool = False
    is_list: bool = Field(False, alias="list")


class PatternFile(Section):
    version: Literal[1] = 1
    description: Text | None = None
    parameters: dict[str, Parameter] = {}
    states: dict[str, Any] = {}
    policies: list[Any] = []
