"""The fast path: an event as programs write it, decoded and checked by msgspec in one pass over its bytes.

It takes only what `wire` would read to the same event, and leaves all else, every refusal included, to `wire`.
"""

import re
from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import or_
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import asdict

from keystate.collector.events.fields import LONGEST_ID, Fields
from keystate.collector.events.values import LARGEST_INTEGER, SMALLEST_INTEGER, has_many_brackets
from keystate.collector.events.wire import FURTHER_CHECKS, TYPES, read_field
from keystate.messages.events import CommitmentEvent, Event, StateEvent, WaitEvent
from keystate.messages.fields import Sent, fields_of
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.times import parse_time

_Time = str | int | float | None
_Scalar = bool | Annotated[int, Meta(ge=SMALLEST_INTEGER, le=LARGEST_INTEGER)] | float | str | None
_BACKSLASH = ord("\\")
_FRACTIONS = {
    f"{fraction}{zone}": milliseconds
    for zone in ("Z", "+00:00")
    for milliseconds, fraction in ((0, ""), *((count, f".{count:03}") for count in range(1000)))
}
_WHOLE_SECOND = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")

NOT_RECEIVED = -1
"""The `received` of an event from a file that gives no time at all."""


def _checked_type(field: Sent) -> Any:
    """A type with which msgspec makes all of the field's checks, or None if there is none."""
    types: dict[str, Any] = {
        **dict.fromkeys(("text", "choice", "flag"), field.type),
        "id": Annotated[str, Meta(min_length=1, max_length=LONGEST_ID)],
        "count": Annotated[int, Meta(ge=0, le=LARGEST_INTEGER)],
        "number": Annotated[float, Meta(ge=0, le=field.most)],
        "json": _Scalar if field.kept else Any,
    }
    checked = types.get(field.kind)
    return checked | None if field.default is None and checked not in (None, Any) else checked


def _form(message: type[Event], *, tagged: bool = True) -> Any:
    """A struct that takes the event as it is sent, with a method that makes the event of it."""
    tag = message.__struct_config__.tag
    fields: list[Any] = []
    arguments = ["time=time", "received=received"]
    own = {field.name: field for field in fields_of(message) if field.kind != "never" and field.name != "time"}
    for name, field in own.items():
        checked = _checked_type(field)
        fields.append((name, checked or Any, field.default))
        read = f"read(own[{name!r}], sent.{name}, limits)"
        if field.default is None:
            read = f"None if sent.{name} is None else {read}"
        arguments.append(f"{name}=sent.{name}" if checked else f"{name}={read}")
    fields += [("time", _Time, None), ("received", _Time, None)]
    # Compiled, as a dataclass's `__init__` is: a loop over the fields would double the cost of a report.
    source = f"lambda sent, time, received, limits: message({', '.join(arguments)})"
    methods = {"event": eval(source, {"message": message, "own": own, "read": _read})}
    if check := FURTHER_CHECKS.get(message):
        methods["__post_init__"] = lambda sent: check(Fields(given := asdict(sent), DEFAULT_LIMITS), given)
    return msgspec.defstruct(
        message.__name__,
        fields if tagged else [*fields, ("type", Literal[tag], tag)],
        namespace=methods,
        tag=tag if tagged else None,
        kw_only=True,
        forbid_unknown_fields=True,
        gc=False,
    )


def _read(field: Sent, given: Any, limits: Limits) -> Any:
    return read_field(Fields({field.name: given}, limits), field)


# A report need not give its type, and a tagged union needs one. A `due` or an `until` fills one of two fields.
_decode_report = msgspec.json.Decoder(_form(StateEvent, tagged=False)).decode
_decode_any = msgspec.json.Decoder(
    reduce(or_, (_form(event) for event in TYPES.values() if event not in (CommitmentEvent, WaitEvent)))
).decode


def quick_events(raws: Iterable[bytes], limits: Limits, logged: bool = False) -> list[Event | None]:
    """Each event, or None where it needs a closer look. Only a `logged` one, from a file, keeps its `received`."""
    longest = min(limits.value_bytes, limits.event_bytes)
    # Looking for a report's mark costs a fifth of reading it, so that begins with the first event of another type.
    mixed = False
    events: list[Event | None] = []
    for raw in raws:
        if len(raw) > longest or (_BACKSLASH in raw and b"\\u0000" in raw):
            events.append(None)
            continue
        try:
            try:
                sent = _decode_other(raw, limits) if mixed and raw.find(b'"state":') < 0 else _decode_report(raw)
            except msgspec.ValidationError:
                sent, mixed = _decode_other(raw, limits), True
            given = sent.time
            # The two forms that programs write are read here, without the cost of a call.
            if given is None or (type(given) is int and 100_000_000_000 <= given < 100_000_000_000_000):
                time = given
            elif type(given) is str and (fraction := _FRACTIONS.get(given[19:])) is not None:
                time = _second(given[:19]) + fraction
            else:
                time = parse_time(given)
            if not logged:
                received = 0
            elif sent.received is None or sent.received == given:
                received = NOT_RECEIVED if time is None else time
            else:
                fraction = _FRACTIONS.get(sent.received[19:]) if type(sent.received) is str else None
                received = parse_time(sent.received) if fraction is None else _second(sent.received[:19]) + fraction
            events.append(sent.event(time, received, limits))
        except (ValueError, OverflowError, RecursionError, msgspec.DecodeError):
            events.append(None)
    return events


def _decode_other(raw: bytes, limits: Limits) -> Any:
    if len(raw) > 2 * limits.nesting and has_many_brackets(raw, limits):
        raise ValueError("it may be nested too deep")
    return _decode_any(raw)


@lru_cache(maxsize=1024)
def _second(text: str) -> int:
    if not _WHOLE_SECOND.fullmatch(text):
        raise ValueError(text)
    return parse_time(text)
