"""The log that a partition reads: events, and the entries that only keystate itself appends."""

from typing import Literal

import msgspec
from msgspec import Struct

from keystate.messages.events import Event, RunRef, StepError, StepEvent
from keystate.messages.records import Outcome, RejectedRecord, Spend


class BaseEntry(Struct, tag_field="type", kw_only=True, frozen=True, omit_defaults=True, gc=False):
    received: int = 0


class RulesEntry(BaseEntry, tag="rules", kw_only=True, frozen=True):
    """From here on `scope` has these rules. Without `text` it is deleted, and its live runs finish as they were."""

    scope: str
    text: str | None = None
    patterns: dict[str, str] | None = None
    """The text of each pattern that the scope uses, and of its predictor, so that the entry compiles alone."""
    paced: bool = False
    """Live runs take the change a few at each tick, or before their own next event. Each gets the same records."""


class Tick(BaseEntry, tag="tick", kw_only=True, frozen=True):
    """The clock has reached `received`, and the engine has judged all that came before."""

    beat: int = 0
    """The time between a cluster's ticks. A log without it is from an engine that knew no stalls, and is judged so."""
    retired_after: int = 0
    """With `beat`: how long the APIs, or the executors, are waited for once they have all gone."""


class Mark(BaseEntry, tag="mark", kw_only=True, frozen=True):
    """A collector has forwarded all that waited in one of `sources` partitions of reports.

    Or else an API takes events, or an executor has taken all actions. Older engines skip those, for
    they have no sources.
    """

    source: int
    sources: int
    by: Literal["collector", "api", "executor"] = "collector"


class Stall(BaseEntry, tag="stall", kw_only=True, frozen=True):
    """What was sent after `since` was held up. Timers that are due since then wait until `grace` after `received`."""

    since: int
    grace: int


class Gap(BaseEntry, tag="gap", kw_only=True, frozen=True):
    """keystate was blind from `since` to `received`. Timers and policies wait until `grace` after that."""

    since: int
    grace: int


class Rejection(BaseEntry, tag="rejected", kw_only=True, frozen=True):
    """An event that could not be taken, kept whole."""

    reason: str
    raw: str
    where: str | None = None
    scope: str | None = None
    run: str | None = None

    @staticmethod
    def of(record: RejectedRecord, received: int) -> "Rejection":
        return Rejection(
            received=received,
            reason=record.reason,
            raw=record.raw,
            where=record.where,
            scope=record.scope,
            run=record.run,
        )


class SpanCount(Struct, kw_only=True, gc=False):
    kind: str
    """A convention and its word for the span, such as `OpenInference TOOL`, or else the library that made it."""
    skipped: str | None
    """Why they gave no event. Null for spans that were read."""
    count: int


class SpanCounts(BaseEntry, tag="spans", kw_only=True, frozen=True):
    """What became of a scope's spans in one OTLP request. It causes no record, so exports may leave it out."""

    scope: str
    counts: list[SpanCount]


class BaseDerived(BaseEntry, kw_only=True, frozen=True):
    """An entry that the engine derives while it judges one run, and that reaches another only through the log."""

    scope: str
    run: str
    """With `scope`: where it goes."""
    id: str
    """Deriving it again gives the same id, so it counts once."""


class ChildStarted(BaseDerived, tag="child_started", kw_only=True, frozen=True):
    child: RunRef
    attempt: int = 1


class ChildEnded(BaseDerived, tag="child_ended", kw_only=True, frozen=True):
    child: RunRef
    outcome: Outcome
    duration: int
    spend: Spend
    """What it has used since its parent last heard."""
    attempt: int = 1
    reason: str | None = None

    def as_step(self) -> StepEvent:
        error = None
        if self.outcome != "success":
            ending = "failed" if self.outcome == "failure" else f"was {self.outcome}"
            message = f"the run {self.child} {ending}{f': {self.reason}' if self.reason else ''}"
            # An abort is a decision, which no retry should undo.
            error = StepError(kind="policy_block" if self.outcome == "aborted" else "tool_error", message=message)
        return StepEvent(
            received=self.received,
            scope=self.scope,
            run=self.run,
            name=self.child.scope,
            input={"run": self.child.run},
            output={"run": self.child.run, "outcome": self.outcome},
            error=error,
            cost=self.spend.cost,
            duration=self.duration,
        )


class ChildDetached(BaseDerived, tag="child_detached", kw_only=True, frozen=True):
    child: RunRef
    reason: str


class FromParent(BaseDerived, tag="parent", kw_only=True, frozen=True):
    """`link` gives the child its ancestors, `detach` turns it away, and `ended` says that no resume will come."""

    parent: RunRef
    command: Literal["link", "detach", "pause", "resume", "abort", "ended"]
    ancestors: tuple[RunRef, ...] = ()
    """Those of the parent, nearest first."""
    agent: str | None = None
    note: str | None = None


BreakerStatus = Literal["closed", "open", "half_open"]


class BaseBreakerEntry(BaseDerived, kw_only=True, frozen=True):
    """Without a `run` it goes to the scope's home: the partition that decides for its breakers."""

    run: str = ""
    id: str = ""


class BreakerCalls(BaseBreakerEntry, tag="breaker_calls", kw_only=True, frozen=True):
    """What one partition of a cluster has counted. It causes no record, so exports may leave it out."""

    counts: list[tuple[str, int, int, int, int]]
    """Each is a breaker, its version, a time, and the calls and failures of that time."""


class BreakerCommand(BaseBreakerEntry, tag="breaker_command", kw_only=True, frozen=True):
    """An operator's command, which the API logs."""

    name: str
    command: Literal["open", "close"]
    duration: int = 0
    agent: str | None = None
    note: str | None = None


class BreakerChanged(BaseBreakerEntry, tag="breaker", kw_only=True, frozen=True):
    """A breaker's transition. Every partition gets a copy."""

    name: str
    version: int
    status: BreakerStatus
    previous: BreakerStatus
    reason: str
    alert: str
    """The id of the page."""
    probes: int = 0
    """How many of this partition's runs may probe."""
    home: bool = True
    """This is the home's copy, which pages or resolves."""


class BreakerProbe(BaseBreakerEntry, tag="breaker_probe", kw_only=True, frozen=True):
    """The run may send one retry through this breaker."""

    name: str


class PredictionResult(BaseDerived, tag="prediction_result", kw_only=True, frozen=True):
    """A run that the predictor scored has succeeded. It goes to the scope's home, which counts the false alarms.

    Its `run` is the one that it comes from, so that retention drops the two together.
    """

    id: str = ""
    model: str
    flagged: bool


BreakerEntry = BreakerCalls | BreakerCommand | BreakerChanged | BreakerProbe
Derived = ChildStarted | ChildEnded | ChildDetached | FromParent | BreakerEntry | PredictionResult
Entry = Event | RulesEntry | Tick | Mark | Stall | Gap | Rejection | SpanCounts | Derived

encode_entry = msgspec.json.Encoder().encode
"""The stored form of an entry. It is not the form that senders write, which the collector reads."""
decode_entry = msgspec.json.Decoder[Entry](Entry).decode
