"""What a sender wrote → an event, or the reason why it is not one."""

import re
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

from keystate.collector.errors import Unreadable
from keystate.collector.events.fields import LONGEST_ID, Fields
from keystate.collector.events.quick import quick_events
from keystate.collector.events.values import as_event, check_event_size, decode_json, encode_json
from keystate.collector.events.wire import as_object, read_event
from keystate.messages.events import Event
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.log import Rejection

_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.DOTALL)
_ANY_SCOPE = re.compile(rb'"scope"\s*+:\s*+"([^"]{0,500})')
_MOST_TOKENS = 2000
_NAMES = (b'"scope"', b'"run"', b'"run_id"')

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
    fields = Fields(salvage(raw, limits) or _names_in(raw, limits), limits)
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


def _names_in(raw: bytes, limits: Limits) -> dict[str, Any]:
    """The scope and run of an object that is too large or too broken to decode."""
    names: dict[str, Any] = {}
    depth = 0
    for token, following in pairwise(islice(_TOKEN.finditer(raw), _MOST_TOKENS)):
        depth += (token[0] in (b"{", b"[")) - (token[0] in (b"}", b"]"))
        between = raw[token.end() : following.start()].strip()
        if depth == 1 and token[0] in _NAMES and between == b":" and len(following[0]) <= 8 * LONGEST_ID:
            with suppress(Unreadable):
                names.setdefault(token[0][1:-1].decode(), decode_json(following[0], limits))
    # Events of several scopes may have been run together. Filed under one, they would escape the others' redaction.
    return names if len(set(_ANY_SCOPE.findall(raw))) <= 1 else {}


def _name(fields: Fields, field: str) -> str | None:
    with suppress(Unreadable):
        return fields.optional_name(field)
    return None
