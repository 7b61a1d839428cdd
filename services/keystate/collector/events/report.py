"""The fast path: a plain state report, decoded and checked in one pass over its bytes.

It takes only what `wire` would read to the same event, and leaves all else, every refusal included, to `wire`.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from keystate.collector.events.fields import LONGEST_ID
from keystate.collector.events.values import LARGEST_INTEGER, SMALLEST_INTEGER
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
_BACKSLASH = ord("\\")
_FRACTIONS = {
    f"{fraction}{zone}": milliseconds
    for zone in ("Z", "+00:00")
    for milliseconds, fraction in ((0, ""), *((count, f".{count:03}") for count in range(1000)))
}
_WHOLE_SECOND = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")

NOT_RECEIVED = -1
"""The `received` of an event from a file that gives no time at all."""


def quick_report(raw: bytes, limits: Limits) -> StateEvent | None:
    return quick_reports((raw,), limits)[0]


def quick_reports(raws: Iterable[bytes], limits: Limits, logged: bool = False) -> list[StateEvent | None]:
    """Each report, or None where it needs a closer look. Only a `logged` one, from a file, keeps its `received`."""
    longest = min(limits.value_bytes, limits.event_bytes)
    events: list[StateEvent | None] = []
    for raw in raws:
        if len(raw) > longest or (_BACKSLASH in raw and b"\\u0000" in raw):
            events.append(None)
            continue
        try:
            report = _decode(raw)
            given = report.time
            time = None if given is None else _instant(given)
            if not logged:
                received = 0
            elif report.received is None or report.received == given:
                received = NOT_RECEIVED if time is None else time
            else:
                received = _instant(report.received)
        except (ValueError, OverflowError, msgspec.DecodeError):
            events.append(None)
            continue
        events.append(
            StateEvent(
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
        )
    return events


def _instant(given: str | float) -> int:
    """`parse_time`, with a short cut for the two forms that programs write."""
    if type(given) is str:
        if (fraction := _FRACTIONS.get(given[19:])) is not None:
            return _second(given[:19]) + fraction
    elif type(given) is int and 100_000_000_000 <= given < 100_000_000_000_000:
        return given
    return parse_time(given)


@lru_cache(maxsize=1024)
def _second(text: str) -> int:
    if not _WHOLE_SECOND.fullmatch(text):
        raise ValueError(text)
    return parse_time(text)
