"""Plain data, as senders write it, to an event and back. Both ways follow the definitions in `messages/events.py`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, get_args

from msgspec import Struct

from keystate.collector.errors import Unreadable
from keystate.collector.events.fields import Fields
from keystate.collector.events.values import storable
from keystate.messages.events import AckEvent, CommitmentEvent, ControlEvent, Event, StepError, WaitEvent
from keystate.messages.fields import Kind, Sent, fields_of
from keystate.messages.times import parse_duration, parse_time

ALIASES = {"state_id": "state", "run_id": "run", "timestamp": "time", "producer": "agent"}
"""Other names of a field. Where both are given, its own name wins."""

EARLIEST_DUE = 10**9
"""A `due` below this is a number of seconds. As an epoch time it would be before September 2001."""

TYPES: Mapping[str, type[Event]] = {event.__struct_config__.tag: event for event in get_args(Event)}

Json = dict[str, Any]


def as_object(data: Any) -> Json:
    if not isinstance(data, dict):
        raise Unreadable('an event must be a JSON object, like {"scope": "s", "run": "r", "state": "x", "value": 1}')
    return data


def read_event(fields: Fields) -> Event:
    """Takes the fields that any sender may set. It moves aliases to their own names, in place."""
    data = fields.data
    for alias, name in ALIASES.items():
        if alias in data and data.get(name) is None:
            data[name] = data[alias]
    message = TYPES[fields.choice("type", TYPES, "state")]
    values = _read(fields, message)
    if message in FURTHER_CHECKS:
        FURTHER_CHECKS[message](fields, values)
    return message(**values)


def _read(fields: Fields, message: type[Struct]) -> Json:
    return {
        field.name: read_field(fields, field)
        for field in fields_of(message)
        if (field.name in fields.data or field.required) and field.kind in _READ and not field.under
    }


def read_field(fields: Fields, field: Sent) -> Any:
    if field.kind == "json" and field.name in fields.data:
        value = fields.data[field.name]
    elif (value := _READ[field.kind](fields, field)) is None:
        if field.required:
            fields.refuse(field.name, "Write true or false" if field.kind == "flag" else f"Give {field.hint or 'it'}")
        return field.default
    return storable(value, field.name, fields.limits) if field.kept else value


def _struct(fields: Fields, field: Sent) -> Any:
    given = fields.data.get(field.name)
    if field.type is StepError and not isinstance(given, dict | None):
        if not isinstance(given, str | bool):
            fields.refuse(
                "error", 'Write the message as text, or an object such as {"kind": "timeout", "message": "…"}'
            )
        return StepError(message=None if given is True else given) if given else None
    parts = fields.object(field.name)
    return None if parts is None else field.type(**_read(Fields(parts, fields.limits, f"{field.name}."), field.type))


_READ: Mapping[Kind, Callable[[Fields, Sent], Any]] = {
    "id": lambda fields, it: fields.optional_name(it.name),
    "text": lambda fields, it: fields.text(it.name),
    "choice": lambda fields, it: fields.choice(it.name, it.type.__args__, None if it.required else it.default),
    "flag": lambda fields, it: fields.flag(it.name),
    "count": lambda fields, it: fields.count(it.name),
    "number": lambda fields, it: fields.number(it.name, it.most, f"Write {it.hint}"),
    "time": lambda fields, it: fields.time(it.name),
    "duration": lambda fields, it: fields.duration(it.name),
    "json": lambda fields, it: fields.data.get(it.name),
    "object": lambda fields, it: fields.object(it.name),
    "struct": _struct,
}


def _ack(fields: Fields, values: Json) -> None:
    if values.get("action") is None and values.get("policy") is None:
        fields.refuse("action", "Give the id of the action that is answered, or its 'policy'")


def _commitment(fields: Fields, values: Json) -> None:
    if fields.data.get("due") is not None or values["status"] == "promised":
        _time_or_duration(fields, values, "due", "A promise needs")


def _wait(fields: Fields, values: Json) -> None:
    if fields.data.get("until") is not None:
        _time_or_duration(fields, values, "until", "Write")


def _control(fields: Fields, values: Json) -> None:
    if values["command"] == "mode" and values.get("mode") is None:
        fields.refuse("mode", "Give the mode to set, such as normal")


def _time_or_duration(fields: Fields, values: Json, name: str, advice: str) -> None:
    given = fields.data.get(name)
    try:
        length = parse_duration(given)
        if length < EARLIEST_DUE * 1000 or str(given).strip()[-1].isalpha():
            values[f"{name}_in"] = length
            return
    except (ValueError, OverflowError):
        pass
    try:
        values[name] = parse_time(given)
    except (ValueError, OverflowError):
        fields.refuse(name, f"{advice} a time such as 2026-03-01T10:04:00Z, or a duration such as 10m")


FURTHER_CHECKS: Mapping[type, Callable[[Fields, Json], None]] = {
    AckEvent: _ack,
    CommitmentEvent: _commitment,
    ControlEvent: _control,
    WaitEvent: _wait,
}
"""For the events whose fields depend on each other."""


def as_sent(data: Json, message: type[Struct], time: Callable[[Any], Any], duration: Callable[[Any], Any]) -> Json:
    """From the fields as an event holds them to those that a sender writes. It changes `data`."""
    for field in fields_of(message):
        if (value := data.get(field.name)) is None:
            continue
        if field.kind == "struct":
            as_sent(value, field.type, time, duration)
        elif field.kind in ("time", "due"):
            data[field.name] = time(value)
        elif field.kind == "duration" and field.under:
            data.setdefault(field.under, duration(data.pop(field.name)))
        elif field.kind == "duration":
            data[field.name] = duration(value)
    return data


def names_of(*kinds: Kind) -> frozenset[str]:
    """The fields of these kinds in any event. A nested one is named as in `error.kind`."""
    return frozenset(name for event in TYPES.values() for name, field in _paths(event) if field.kind in kinds)


def _paths(message: type[Struct]) -> Iterator[tuple[str, Sent]]:
    for field in fields_of(message):
        yield field.name, field
        if field.kind == "struct":
            yield from ((f"{field.name}.{name}", inner) for name, inner in _paths(field.type))
