"""What a runtime hands to the API. The embedded server and the cluster differ only in these."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import Struct
from prometheus_client import CollectorRegistry

from keystate.api.access.callers import Caller, NoSignIn, SignIn
from keystate.api.access.hosts import Hosts
from keystate.api.waiters import Waiters
from keystate.collector.prepare import prepare
from keystate.history.stream import Cursor, Read, Wanted
from keystate.history.view import View
from keystate.messages.events import Event, GateEvent, ModelEvent, Validation
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.log import BreakerCommand, Rejection, SpanCounts
from keystate.messages.records import Record
from keystate.rules.model import Scope
from keystate.slo import ObjectiveReport


class Unavailable(Exception):
    """The events could not be made durable. The text says why; the sender gets a 503 and tries again."""


class CatchingUp(Unavailable):
    """The view is behind the log, so an answer from it would be wrong. The caller gets a 503 and tries again."""


class Unanswered(Exception):
    """The events may be in the log, but their records did not come in time. The sender gets a 504."""


@dataclass(slots=True)
class Batch:
    """The events of one request, in order. One that cannot be taken gives its place to its rejection."""

    where: str
    """How it came in, as a rejection tells it: `POST /v1/events`."""
    entries: list[Event | Rejection] = field(default_factory=list)
    originals: Sequence[bytes] = ()
    """Each entry as its sender wrote it."""
    span_counts: Sequence[SpanCounts] = ()
    breaker_command: BreakerCommand | None = None

    def prepare(self, scopes: Mapping[str, Scope], now: int) -> None:
        """Prices and redacts. The sink calls it, since only that knows the rules under which the batch is logged."""
        redacting = any(scope.redaction for scope in scopes.values())
        if redacting or ModelEvent in map(type, self.entries):
            both = [prepare(*each, scopes, now) for each in zip(self.entries, self.originals, strict=True)]
            self.entries[:], self.originals = [entry for entry, _ in both], [original for _, original in both]

    def origin(self, index: int) -> tuple[bytes, str]:
        return self.originals[index], f"{self.where}, index {index}"

    def rejection(self, index: int, reason: str, event: Event | None = None) -> Rejection:
        raw, where = self.origin(index)
        return Rejection(
            reason=reason,
            raw=raw.decode(errors="backslashreplace"),
            where=where,
            scope=event.scope if event else None,
            run=event.run if event else None,
        )


class Health(Struct, kw_only=True):
    """How the runtime itself is doing."""

    ready: bool
    problem: str | None
    """Why it is not ready."""
    clock: str
    """The time up to which everything has been judged."""
    blind: bool
    blind_until: str | None


class Sink(Protocol):
    """The way into the log."""

    @property
    def scopes(self) -> Mapping[str, Scope]:
        """The rules in force."""

    async def submit(self, batch: Batch, *, wait: bool) -> Sequence[Record]:
        """Returns once all entries are durable; with `wait`, once the view has the records that they caused, with them.

        An event that the rules refuse is replaced in `batch.entries` by its rejection. Raises `Unavailable` or
        `Unanswered`.
        """

    async def catch_up(self, scope: str, run: str) -> None:
        """Returns once the view has all that any API has accepted for this run so far. It raises as `submit` does."""

    def health(self) -> Health: ...


class Freshness(Protocol):
    """Waits a moment for a view that follows the log. Both raise `CatchingUp`."""

    async def records(self) -> None:
        """Returns once the view has all that the log held when this process started."""

    async def calls(self, scope: str, run: str) -> int:
        """Returns once the view has the run's calls that are judged, with the position below which they lie."""


class Stream(Protocol):
    """The log and the records, in the order in which they were written. Both may raise `CatchingUp`."""

    async def since(self, instant: int) -> Cursor: ...

    async def read(self, after: Cursor, wanted: Wanted) -> Read:
        """One page, without waiting for news. Raises `UnknownCursor`."""


GateCheck = Callable[[GateEvent, Scope, Batch], Awaitable[Sequence[Validation]]]
"""Runs before the engine, and gives the verdicts to log with the event. It does not raise."""


@dataclass(slots=True, kw_only=True)
class Backend:
    sink: Sink
    view: View
    stream: Stream
    waiters: Waiters
    """The runtime wakes them once the view has new records, and closes them when it drains."""
    objectives: Callable[[], Sequence[ObjectiveReport]] = tuple
    """The report of each scope that has an objective. It is called on the event loop, for the metrics too."""
    freshness: Freshness | None = None
    """None if the view is written in the same commit as the log."""
    checks: Sequence[GateCheck] = ()
    sign_in: SignIn = field(default_factory=NoSignIn)
    hosts: Hosts = field(default_factory=Hosts)
    limits: Limits = DEFAULT_LIMITS
    root_span_ends_run: bool = False
    metrics: CollectorRegistry = field(default_factory=CollectorRegistry)
    taken: dict[str, int] = field(default_factory=lambda: {"accepted": 0, "rejected": 0})
    """The API's own count of events, for the metrics."""

    def authenticate(self, authorization: str | None, peer: str = "") -> Caller:
        """Raises `ApiError`."""
        return self.sign_in.authenticate(authorization, peer)
