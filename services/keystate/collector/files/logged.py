"""A line of a file → an entry. Unlike a sender, a file may say what keystate itself added to its log."""

from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from keystate.collector.errors import Unreadable
from keystate.collector.events.fields import Fields
from keystate.collector.events.quick import NOT_RECEIVED
from keystate.collector.events.values import as_event, check_event_size, decode_json, encode_json
from keystate.collector.events.wire import as_object, read_event
from keystate.messages.events import BaseEvent, GateEvent, Validation
from keystate.messages.limits import Limits
from keystate.messages.log import Entry, Mark

_INTERNAL = {form.__struct_config__.tag: form for form in get_args(Entry) if not issubclass(form, BaseEvent)}
_ADDED_BY_THE_LOG = ("type", "time", "received", "validations", "agent")


def decode_logged(raw: bytes, limits: Limits) -> Entry:
    """A missing `received` is `time`; with neither it is `NOT_RECEIVED`."""
    if len(raw) > limits.request_bytes:
        check_event_size(len(raw), limits)
    data = as_object(decode_json(raw, limits, as_event))
    fields = Fields(data, limits)
    kind = data.get("type")
    if isinstance(kind, str) and kind in _INTERNAL:
        return _internal(fields, _INTERNAL[kind])
    if len(raw) > limits.event_bytes:
        check_event_size(len(encode_json({k: v for k, v in data.items() if k not in _ADDED_BY_THE_LOG})), limits)
    event = read_event(fields)
    received = fields.time("received")
    if isinstance(event, GateEvent) and data.get("validations") is not None:
        event = replace(event, validations=_converted(data["validations"], tuple[Validation, ...], "'validations'"))
    if received is None:
        received = NOT_RECEIVED if event.time is None else event.time
    return replace(event, received=received)


def _internal(fields: Fields, form: type[Entry]) -> Entry:
    """It is exported as it is stored, but for its times and durations."""
    data, kind = fields.data, fields.data["type"]
    for name, read in (("received", fields.time), ("since", fields.time), ("grace", fields.duration)):
        if name in form.__struct_fields__:
            if (value := read(name)) is None:
                fields.refuse(name, f"A '{kind}' line needs it: export the log again")
            data[name] = value
    entry: Entry = _converted(data, form, f"this '{kind}' line")
    if isinstance(entry, Mark) and entry.by == "collector" and not 0 <= entry.source < entry.sources <= 100_000:
        fields.refuse("sources", "It counts the partitions of the reports topic, and must be above 'source'")
    return entry


def _converted(given: Any, form: Any, what: str) -> Any:
    try:
        return msgspec.convert(given, form)
    except msgspec.ValidationError as error:
        raise Unreadable(f"{what} is not as keystate exports it ({error}). Export the log again") from None
