"""A run's steps and model calls. They make no records, so the view indexes them from the log."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from typing import Literal, NamedTuple

from msgspec import json

from keystate.history.rows import CallError, CallPage, CallRow
from keystate.messages.events import ModelEvent, StepEvent
from keystate.messages.log import ChildEnded
from keystate.messages.times import SECOND, format_time, parse_time

CallOrder = Literal["oldest", "newest"]
CallEvent = StepEvent | ModelEvent | ChildEnded
CALL_TYPES = frozenset((StepEvent, ModelEvent, ChildEnded))
NO_END = 2**62
PAGE_BYTES = 2 * 1024 * 1024

_decode = json.Decoder[CallEvent](CallEvent).decode


class StoredCall(NamedTuple):
    """A row of the table `calls`, which the schema explains."""

    scope: str
    run: str
    position: int
    received: int
    size: int
    body: bytes | None = None
    log_row: int | None = None
    start: int | None = None


def add_calls(db: sqlite3.Connection, calls: Iterable[StoredCall]) -> None:
    """A call that is known to have been ignored stays so."""
    db.executemany("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?)", calls)


def ignore_calls(db: sqlite3.Connection, calls: Iterable[StoredCall]) -> None:
    """Takes them with a size of 0, before or after they were added."""
    db.executemany("INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?)", calls)


def call_page(
    db: sqlite3.Connection,
    scope: str,
    run: str,
    order: CallOrder,
    after: int,
    limit: int,
    judged: int,
    until: int = NO_END,
) -> CallPage:
    """Of the run's latest life, and below the position `judged`. A page ends with the call that fills `PAGE_BYTES`."""
    of_run = "WHERE scope = ? AND run = ?"
    started, ended = db.execute(f"SELECT started, ended FROM runs {of_run}", (scope, run)).fetchone() or (None, None)
    life = parse_time(started) if started else 0, min(until, parse_time(ended) if ended else NO_END)
    between = (after, judged) if order == "oldest" else (0, min(after or judged, judged))
    query = f"""SELECT position, size, body, log_row, start FROM calls {of_run}
                AND position > ? AND position < ? AND received BETWEEN ? AND ? AND size > 0
                ORDER BY position {"ASC" if order == "oldest" else "DESC"}"""
    (kept_since,) = db.execute(f"SELECT max(kept_since) FROM trimmed {of_run}", (scope, run)).fetchone()
    page = CallPage(calls=[], next=None, kept_since=kept_since if kept_since and kept_since > (started or "") else None)
    filled = 0
    with closing(db.execute(query, (scope, run, *between, *life))) as rows:
        for position, size, body, log_row, start in rows:
            if len(page.calls) == limit or filled >= PAGE_BYTES:
                page.next = page.calls[-1].position
                break
            page.calls.append(call_row(position, _decode(body or logged(db, log_row, start, size))))
            filled += size
    return page


def logged(db: sqlite3.Connection, log_row: int, start: int, size: int) -> bytes:
    with db.blobopen("log", "entries", log_row, readonly=True) as entries:
        entries.seek(start)
        return entries.read(size)


def call_row(position: int, entry: CallEvent) -> CallRow:
    event = entry.as_step() if isinstance(entry, ChildEnded) else entry
    error = event.error
    row = CallRow(
        position=position,
        time=format_time(event.received if event.time is None else min(event.time, event.received)),
        type="step" if isinstance(event, StepEvent) else "model",
        name=event.name if isinstance(event, StepEvent) else event.model,
        id=event.id,
        agent=event.agent,
        output=event.output,
        duration=_seconds(event.duration),
        cost=event.cost,
    )
    if error is not None:
        row.error = CallError(
            kind=error.kind, message=error.message, retryable=error.retryable, retry_after=_seconds(error.retry_after)
        )
    if isinstance(event, StepEvent):
        row.input, row.caller, row.version = event.input, event.caller, event.version
        row.tokens = (entry.spend.tokens or None) if isinstance(entry, ChildEnded) else None
    else:
        row.provider, row.finish_reason = event.provider, event.finish_reason
        row.input_tokens, row.output_tokens = event.input_tokens, event.output_tokens
        row.cached_tokens = event.cached_tokens
        if event.input_tokens is not None or event.output_tokens is not None:
            row.tokens = (event.input_tokens or 0) + (event.output_tokens or 0)
    return row


def _seconds(length: int | None) -> float | None:
    return None if length is None else length / SECOND
