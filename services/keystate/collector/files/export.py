"""An entry of the log → a line in the form that senders write, which `keystate replay` reads back."""

from typing import Any

import msgspec

from keystate.collector.events.wire import as_sent
from keystate.messages.events import BaseEvent
from keystate.messages.log import Entry, Gap, Stall
from keystate.messages.times import format_duration, format_time

_encode = msgspec.json.Encoder().encode


def export_line(entry: Entry) -> bytes:
    """One JSON object, with no newline after it."""
    return _encode(wire_form(entry))


def wire_form(entry: Entry) -> dict[str, Any]:
    """The entry as JSON data, with times and durations as text."""
    data: dict[str, Any] = msgspec.to_builtins(entry)
    data["received"] = format_time(entry.received)
    if isinstance(entry, Gap | Stall):
        return data | {"since": format_time(entry.since), "grace": format_duration(entry.grace)}
    return as_sent(data, type(entry), format_time, format_duration) if isinstance(entry, BaseEvent) else data
