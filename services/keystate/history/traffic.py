"""The recent calls of each tool, model, agent and edge. It is read off the view on demand, so events pay nothing."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from typing import Literal, NamedTuple, get_args

from msgspec import Struct, json

from keystate.history.calls import logged
from keystate.history.lists import Scopes
from keystate.messages.events import RunRef
from keystate.messages.records import Outcome
from keystate.messages.times import MINUTE, SECOND, format_time, parse_time
from keystate.rules.model import CallKind

MOST_NAMES = 50
"""Of each kind. The rest are added up in one row."""
MOST_CALLS = 20_000
MOST_BYTES = 32 * 1024 * 1024
"""A question reads no more than these, newest first. The answer then covers less than the window."""
_DISORDER = MINUTE
"""Rows are added in order of time, but for the partitions of a cluster, which are read side by side."""


class TrafficRow(Struct, kw_only=True):
    """`scope` and `name` are null in the row that adds up the names beyond the limit."""

    kind: CallKind
    scope: str | None
    name: str | None
    calls: int
    failures: int
    per_second: float
    failure_rate: float
    latency_p50: float | None
    """In seconds, of the calls that gave a `duration`."""
    latency_p95: float | None
    cost: float
    tokens: int
    unpriced: int


class Traffic(Struct, kw_only=True):
    """`truncated` says that there were too many calls to read, so that `since` is later than the window's start."""

    since: str
    until: str
    truncated: bool
    traffic: list[TrafficRow]


class _Error(Struct, gc=False):
    kind: str = ""


class _Call(Struct, gc=False):
    """What is needed of a step, a model call or a child's end. Inputs and outputs are skipped unread."""

    type: Literal["step", "model", "child_ended"]
    name: str | None = None
    model: str | None = None
    agent: str | None = None
    error: _Error | None = None
    duration: int | None = None
    cost: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    child: RunRef | None = None
    outcome: Outcome | None = None


class _Gate(Struct, gc=False):
    allowed: bool
    edge: str | None = None
    replayed: bool = False


class _Sample(NamedTuple):
    received: int
    failed: bool
    duration: int | None = None
    cost: float = 0.0
    tokens: int = 0
    unpriced: bool = False


_Samples = defaultdict[tuple[CallKind, str, str], list[_Sample]]
_decode_call = json.Decoder(_Call).decode
_decode_gate = json.Decoder(_Gate).decode


def traffic(db: sqlite3.Connection, scopes: Scopes, window: int, now: int) -> Traffic:
    samples: _Samples = defaultdict(list)
    start, among = now - window, None if scopes is None else json.encode(list(scopes)).decode()
    since = max(_read_calls(db, among, start, samples), _read_handoffs(db, among, start, samples))
    rows = [row for kind in get_args(CallKind) for row in _rows(kind, samples, since, max(now - since, 1))]
    return Traffic(since=format_time(since), until=format_time(now), truncated=since > start, traffic=rows)


def _newest_first(table: str, columns: str, time: str, condition: str) -> str:
    return f"""SELECT scope, {time}, {columns} FROM {table} NOT INDEXED
        WHERE rowid > coalesce((SELECT rowid FROM {table} WHERE {time} < ?1 ORDER BY rowid DESC LIMIT 1), 0)
        AND {time} >= ?2 AND {condition} AND (?3 IS NULL OR scope IN (SELECT value FROM json_each(?3)))
        ORDER BY rowid DESC"""


def _read_calls(db: sqlite3.Connection, among: str | None, since: int, samples: _Samples) -> int:
    """Gives the time from which it has read them all."""
    query, read = _newest_first("calls", "size, body, log_row, start", "received", "size > 0"), 0
    with closing(db.execute(query, (since - _DISORDER, since, among))) as rows:
        for count, (scope, received, size, body, log_row, start) in enumerate(rows):
            if count == MOST_CALLS or (read := read + size) > MOST_BYTES:
                return int(received)
            call = _decode_call(body or logged(db, log_row, start, size))
            failed = call.error is not None or call.outcome not in (None, "success")
            tokens = (call.input_tokens or 0) + (call.output_tokens or 0)
            unpriced = call.type == "model" and call.cost is None and bool(tokens or not failed)
            sample = _Sample(received, failed, call.duration, call.cost or 0.0, tokens, unpriced)
            if call.type == "model":
                samples["model", scope, call.model or ""].append(sample)
            else:
                samples["step", scope, call.child.scope if call.child else call.name or ""].append(sample)
            if call.agent:
                samples["agent", scope, call.agent].append(sample)
    return since


def _read_handoffs(db: sqlite3.Connection, among: str | None, since: int, samples: _Samples) -> int:
    query = _newest_first("records", "body", "time", "kind = 'gate'")
    with closing(db.execute(query, (format_time(since - _DISORDER), format_time(since), among))) as rows:
        for count, (scope, time, body) in enumerate(rows):
            if count == MOST_CALLS:
                return parse_time(time)
            gate = _decode_gate(body)
            if gate.edge is not None and not gate.replayed:
                samples["edge", scope, gate.edge].append(_Sample(parse_time(time), not gate.allowed))
    return since


def _rows(kind: CallKind, samples: _Samples, since: int, length: int) -> Iterator[TrafficRow]:
    """Those with the most failures come first, so that the limit never hides them behind busier ones."""
    named = [(key, [one for one in some if one.received >= since]) for key, some in samples.items() if key[0] == kind]
    named = [(key, some) for key, some in named if some]
    named.sort(key=lambda item: (-sum(one.failed for one in item[1]), -len(item[1]), item[0]))
    for (_, scope, name), some in named[:MOST_NAMES]:
        yield _row(kind, scope, name, some, length)
    if rest := [one for _, some in named[MOST_NAMES:] for one in some]:
        yield _row(kind, None, None, rest, length)


def _row(kind: CallKind, scope: str | None, name: str | None, samples: list[_Sample], length: int) -> TrafficRow:
    failures = sum(one.failed for one in samples)
    durations = sorted(one.duration for one in samples if one.duration is not None)
    p50, p95 = (
        durations[math.ceil(share * len(durations)) - 1] / SECOND if durations else None for share in (0.5, 0.95)
    )
    return TrafficRow(
        kind=kind,
        scope=scope,
        name=name,
        calls=len(samples),
        failures=failures,
        per_second=len(samples) * SECOND / length,
        failure_rate=failures / len(samples),
        latency_p50=p50,
        latency_p95=p95,
        cost=round(sum(one.cost for one in samples), 12),
        tokens=sum(one.tokens for one in samples),
        unpriced=sum(one.unpriced for one in samples),
    )
