"""An entry of the log → a line in the form that senders write, which `keystate replay` reads back."""

from typing import Any

import msgspec

from keystate.messages.log import Entry
from keystate.messages.times import format_duration, format_time

_encode = msgspec.json.Encoder().encode


def export_line(entry: Entry) -> bytes:
    """One JSON object, with no newline after it."""
    return _encode(wire_form(entry))


def wire_form(entry: Entry) -> dict[str, Any]:
    """The entry as JSON data, with times and durations as text."""
    data: dict[str, Any] = msgspec.to_builtins(entry)
    data["received"] = entry.received
    for field in ("time", "received", "since", "due"):
        if field in data:
            data[field] = format_time(data[field])
    if "due_in" in data:
        data["due"] = format_duration(data.pop("due_in"))
    for field in ("grace", "duration"):
        if field in data:
            data[field] = format_duration(data[field])
    if "retry_after" in data.get("error", ()):
        data["error"]["retry_after"] = format_duration(data["error"]["retry_after"])
    return data
