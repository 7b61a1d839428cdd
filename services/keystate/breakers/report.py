"""Where a breaker stands, as the API and the commands show it."""

from msgspec import Struct

from keystate.breakers.circuit import Circuit
from keystate.messages.log import BreakerStatus
from keystate.messages.times import format_duration, format_time
from keystate.rules.model import Breaker, CallKind


class Threshold(Struct, kw_only=True):
    failure_rate: float
    min_calls: int
    window: str


class BreakerReport(Struct, kw_only=True):
    """A breaker holds retries while it is `open`, and all but its probes while it is `half_open`."""

    scope: str
    name: str
    status: BreakerStatus
    kind: CallKind
    target: str
    description: str | None
    owner: str | None
    runbook: str | None
    since: str | None
    """When it last opened or closed."""
    reason: str | None
    by: str | None
    """The operator who opened or closed it."""
    probe_at: str | None
    calls: int
    """With `failures`: those in its window while it is closed, and the probes while it is half open."""
    failures: int
    opens: Threshold
    cool_down: str


def report(scope: str, spec: Breaker, circuit: Circuit | None, now: int) -> BreakerReport:
    circuit = circuit or Circuit(spec.kind, spec.target)
    oldest = now - spec.window if circuit.status == "closed" else 0
    counts = [count for bucket, count in circuit.buckets.items() if bucket > oldest]
    return BreakerReport(
        scope=scope,
        name=spec.id,
        status=circuit.status,
        kind=spec.kind,
        target=spec.target,
        description=spec.description,
        owner=spec.owner,
        runbook=spec.runbook,
        since=None if circuit.since is None else format_time(circuit.since),
        reason=circuit.reason,
        by=circuit.by,
        probe_at=format_time(circuit.due_at) if circuit.status == "open" and circuit.due_at else None,
        calls=sum(calls for calls, _ in counts),
        failures=sum(failures for _, failures in counts),
        opens=Threshold(failure_rate=spec.failure_rate, min_calls=spec.min_calls, window=format_duration(spec.window)),
        cool_down=format_duration(spec.cool_down),
    )
