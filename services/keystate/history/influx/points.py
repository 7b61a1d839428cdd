"""What each event and record becomes in InfluxDB. docs/guides/grafana.md lists the schema.

The same input always gives the same lines, so writing them again changes nothing.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import msgspec

from keystate.history.influx import traffic
from keystate.history.influx.protocol import Field, line, number, series, stamp_of
from keystate.messages import records
from keystate.messages.events import ModelEvent, StateEvent, StepEvent
from keystate.messages.log import Entry
from keystate.messages.records import Record
from keystate.messages.spend import is_unpriced
from keystate.messages.times import SECOND, parse_time

Point = tuple[str, dict[str, Field]]

_instant = lru_cache(maxsize=1024)(parse_time)


def entry_lines(entry: Entry, position: int) -> list[str]:
    """`position` is the entry's place in its log. Points stand at `received`, the clock that records use too."""
    if isinstance(entry, StateEvent):
        key = series("reading", scope=entry.scope, state=entry.state)
        fields = {**_value(entry.value), "confidence": number(entry.confidence)}
    elif isinstance(entry, StepEvent):
        key = series("step", scope=entry.scope)
        fields = {
            "step": entry.name,
            "caller": entry.caller,
            "cost": number(entry.cost),
            "failed": int(bool(entry.error)),
        }
        fields |= _call(entry)
    elif isinstance(entry, ModelEvent):
        # Senders name the model, so it is no tag.
        key = series("model_call", scope=entry.scope)
        fields = {"model": entry.model, "provider": entry.provider, "cost": number(entry.cost), **_call(entry)}
        fields |= {name: getattr(entry, name) for name in ("input_tokens", "cached_tokens", "output_tokens")}
        fields |= {"failed": int(bool(entry.error)), "unpriced": int(is_unpriced(entry))}
    else:
        return []
    stamp = stamp_of(entry.received, entry.run, position)
    lines = [line(key, {"run": entry.run, "agent": entry.agent, **fields}, stamp)]
    return lines if isinstance(entry, StateEvent) else [*lines, line(*traffic.of_call(entry), stamp)]


def record_lines(record: Record) -> list[str]:
    points = POINTS.get(type(record))
    if points is None:
        return []
    # A record without a `seq` has only its content to tell it from others of the same instant.
    identity = record.run if record.run is not None and record.seq else repr(record)
    stamp = stamp_of(_instant(record.time), identity, record.seq or 0)
    return [line(key, {"run": record.run, "seq": record.seq, **fields}, stamp) for key, fields in points(record)]


def _call(call: StepEvent | ModelEvent) -> dict[str, Field]:
    error: dict[str, Field] = {"error": call.error.kind, "message": call.error.message} if call.error else {}
    return error | {"duration": None if call.duration is None else call.duration / SECOND}


def _value(value: Any) -> dict[str, Field]:
    """A value is any JSON and a field has one type, so numbers (and booleans, as 1 and 0) go apart from the rest."""
    if (plain := number(value)) is not None:
        return {"value": plain}
    return {"text": value if isinstance(value, str) else msgspec.json.encode(value).decode()}


def _state(record: records.StateRecord) -> Iterator[Point]:
    fields: dict[str, Field] = {
        "status": record.status,
        "previous": record.previous,
        "score": number(record.score),
        "reason": record.reason,
    }
    if record.value is not None:
        fields |= _value(record.value)
    yield series("evaluation", scope=record.scope, state=record.state), fields


def _stage(record: records.StageRecord) -> Iterator[Point]:
    yield series("stage", scope=record.scope, stage=record.stage), {"status": record.status}


def _reliability(record: records.ReliabilityRecord) -> Iterator[Point]:
    fields: dict[str, Field] = {"score": number(record.score), "causes": ", ".join(record.causes)}
    yield series("run_score", scope=record.scope, risk=record.risk), fields
    for stage, score in record.stages.items():
        if score is not None:
            yield series("stage_score", scope=record.scope, stage=stage), {"score": number(score)}
    for state in record.causes:
        yield series("cause", scope=record.scope, state=state), {}


def _action(record: records.ActionRecord) -> Iterator[Point]:
    # A built-in alert has no policy, and its command is its name.
    policy = record.policy or record.command
    tags = {"policy": policy, "type": record.type, "tier": str(record.tier), "dry_run": str(record.dry_run).lower()}
    yield (
        series("action", scope=record.scope, **tags),
        {
            "id": record.id,
            "attempt": record.attempt,
            "target": record.target,
            "command": record.command,
            "owner": record.owner,
            "reason": record.reason,
            "rules": record.rules,
        },
    )


def _held(record: records.HeldRecord) -> Iterator[Point]:
    yield series("held", scope=record.scope, policy=record.policy, hold=record.reason), {"detail": record.detail}


def _resolved(record: records.ResolvedRecord) -> Iterator[Point]:
    tags = {"policy": record.policy, "result": record.reason, "dry_run": str(record.dry_run).lower()}
    yield series("resolved", scope=record.scope, **tags), {"actions": len(record.actions)}


def _run(record: records.RunRecord) -> Iterator[Point]:
    yield series("run_status", scope=record.scope, status=record.status), {"agent": record.agent, "note": record.note}
    summary = record.summary
    if summary is None:
        return
    counters = ("steps", "errors", "repeats", "empties", "overdue", "partial", "denials", "unsettled")
    fields: dict[str, Field] = {name: int(getattr(summary, name)) for name in counters}
    fields |= {name: number(getattr(summary, name)) for name in ("duration", "score", "lowest_score")}
    spend = ("model_calls", "model_errors", "input_tokens", "output_tokens", "tokens", "unpriced")
    # Dashboards add these up, so they leave out what earlier attempts and children have reported.
    fields |= {name: getattr(summary, name) and int(summary.own(name)) for name in spend}
    fields["cost"] = number(summary.own("cost"))
    fields |= {"verified": int(bool(record.verified)), "mode": summary.mode, "causes": ", ".join(summary.causes)}
    yield series("ended_run", scope=record.scope, outcome=record.outcome), fields | {"rules": summary.rules}


def _gate(record: records.GateRecord) -> Iterator[Point]:
    if not record.replayed:
        if record.edge is not None:
            yield traffic.of_handoff(record)
        # A refused edge is named by its sender, and need not be in the rules: so it is no tag.
        yield (
            series("gate", scope=record.scope, gate=record.gate),
            {
                "allowed": int(record.allowed),
                "subject": record.edge or record.effect or record.claim,
                "agent": record.agent,
                "reasons": "; ".join(record.reasons),
            },
        )


def _effect(record: records.EffectRecord) -> Iterator[Point]:
    fields: dict[str, Field] = {"effect": record.effect, "effect_name": record.name, "reason": record.reason}
    yield series("effect", scope=record.scope, status=record.status), fields


def _verdict(record: records.VerdictRecord) -> Iterator[Point]:
    yield series("verdict", scope=record.scope, judge=record.judge), {"passed": int(record.passed)}


def _rejected(record: records.RejectedRecord) -> Iterator[Point]:
    yield series("rejected"), {"claimed_scope": record.scope, "reason": record.reason, "source": record.where}


def _blind(record: records.BlindRecord) -> Iterator[Point]:
    yield series("blind"), {"reason": record.reason, "since": record.since, "until": record.until}


POINTS: dict[type, Callable[[Any], Iterator[Point]]] = {
    records.StateRecord: _state,
    records.StageRecord: _stage,
    records.ReliabilityRecord: _reliability,
    records.ActionRecord: _action,
    records.HeldRecord: _held,
    records.ResolvedRecord: _resolved,
    records.RunRecord: _run,
    records.GateRecord: _gate,
    records.EffectRecord: _effect,
    records.VerdictRecord: _verdict,
    records.RejectedRecord: _rejected,
    records.BlindRecord: _blind,
}
