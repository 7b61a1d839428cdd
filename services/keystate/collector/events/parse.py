"""What a sender wrote → an event, or the reason why it is not one."""

from contextlib import suppress
from typing import Any

from keystate.collector.errors import Unreadable
from keystate.collector.events.fields import LONGEST_ID, Fields
from keystate.collector.events.quick import quick_events
from keystate.collector.events.values import as_event, check_event_size, decode_json, encode_json
from keystate.collector.events.wire import as_object, read_event
from keystate.messages.events import Event
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.log import Rejection

__all__ = ["LONGEST_ID", "Unreadable", "decode_event", "parse_event", "rejection"]


def parse_event(data: object, limits: Limits = DEFAULT_LIMITS) -> Event:
    """Reads a sender's JSON object. `received` and `validations` are dropped, and internal types refused."""
    event = as_object(as_event(data, limits))
    check_event_size(len(encode_json(event)), limits)
    return read_event(Fields(event, limits))


def decode_event(raw: bytes, limits: Limits = DEFAULT_LIMITS) -> Event:
    """`parse_event`, from the bytes of one event."""
    if (event := quick_events((raw,), limits)[0]) is not None:
        return event
    check_event_size(len(raw), limits)
    return read_event(Fields(as_object(decode_json(raw, limits, as_event)), limits))


def rejection(
    raw: bytes, reason: str, *, where: str | None = None, received: int = 0, limits: Limits = DEFAULT_LIMITS
) -> Rejection:
    """The entry that stands in for an event, with its scope and run where those can be made out.

    The event is kept whole, unless it is itself over the limit of an event.
    """
    fields = Fields(salvage(raw, limits), limits)
    return Rejection(
        reason=reason,
        raw=raw[: limits.event_bytes].decode(errors="backslashreplace"),
        where=where,
        received=received,
        scope=_name(fields, "scope"),
        run=_name(fields, "run") or _name(fields, "run_id"),
    )


def salvage(raw: bytes, limits: Limits) -> dict[str, Any]:
    """The fields of an event that was refused, if it is at least a JSON object."""
    if len(raw) <= limits.event_bytes:
        with suppress(Unreadable):
            return as_object(decode_json(raw, limits))
    return {}


def _name(fields: Fields, field: str) -> str | None:
    with suppress(Unreadable):
        return fields.optional_name(field)
    return None
