"""The fast path: a plain state report, decoded and checked in one pass over its bytes.

It takes only what `wire` would read to the same event, and leaves all else, every refusal included, to `wire`.
"""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from keystate.collector.fields import LONGEST_ID
from keystate.collector.values import LARGEST_INTEGER, SMALLEST_INTEGER
from keystate.messages.events import StateEvent
from keystate.messages.limits import Limits
from keystate.messages.times import parse_time

_Name = Annotated[str, Meta(min_length=1, max_length=LONGEST_ID)]
_Time = str | int | float | None


class _Report(Struct, forbid_unknown_fields=True, gc=False):
    scope: _Name
    run: _Name
    state: _Name
    value: bool | Annotated[int, Meta(ge=SMALLEST_INTEGER, le=LARGEST_INTEGER)] | float | str | None
    type: Literal["state"] = "state"
    time: _Time = None
    received: _Time = None
    id: _Name | None = None
    agent: _Name | None = None
    confidence: Annotated[float, Meta(ge=0, le=1)] | None = None


_decode = msgspec.json.Decoder(_Report).decode
_from_iso = datetime.fromisoformat
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_BACKSLASH = ord("\\")

NOT_RECEIVED = -1
"""The `received` of an event from a file that gives no time at all."""


def quick_report(raw: bytes, limits: Limits, logged: bool = False) -> StateEvent | None:
    """The report, or None if it needs a closer look. Only a `logged` one, from a file, keeps its `received`."""
    if len(raw) > limits.value_bytes or len(raw) > limits.event_bytes or (_BACKSLASH in raw and b"\\u0000" in raw):
        return None
    try:
        report = _decode(raw)
        given = report.time
        time = None if given is None else _instant(given)
        received = 0
        if logged:
            if report.received is not None and report.received != given:
                received = _instant(report.received)
            else:
                received = NOT_RECEIVED if time is None else time
    except (ValueError, TypeError, OverflowError, msgspec.DecodeError):
        return None
    return StateEvent(
        scope=report.scope,
        run=report.run,
        time=time,
        received=received,
        id=report.id,
        agent=report.agent,
        state=report.state,
        value=report.value,
        confidence=report.confidence,
    )


def _instant(given: str | float) -> int:
    """`parse_time`, with a short cut for the two forms that programs write."""
    if type(given) is str:
        if given[-1:] == "Z" and (instant := (_from_iso(given) - _EPOCH) // _MILLISECOND) >= 0:
            return instant
    elif type(given) is int and 100_000_000_000 <= given < 100_000_000_000_000:
        return given
    return parse_time(given)
