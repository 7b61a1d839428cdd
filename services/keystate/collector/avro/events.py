"""An event in Avro → the event, by way of the checks that JSON goes through."""

from functools import cache, partial

from keystate.collector.avro.encoding import HEADER_BYTES, MAGIC, Damaged, Form, reading_forms
from keystate.collector.avro.schema import Conversion, from_avro
from keystate.collector.events.parse import Unreadable, parse_event
from keystate.collector.events.values import as_json, check_event_size, decode_json
from keystate.collector.events.wire import TYPES, as_sent
from keystate.messages.events import ControlEvent, Event, GateEvent
from keystate.messages.limits import DEFAULT_LIMITS, Limits

SENDABLE = tuple(event for event in TYPES.values() if not issubclass(event, GateEvent | ControlEvent))
"""The others need a sender whom keystate has identified, so they never come through Kafka."""

_CONTAINER = b"Obj\x01"
_REGISTRY = b"\x00\x00"
_USE = "Use Avro's single-object encoding, with a schema from schemas/ just as it is"


def is_avro(raw: bytes) -> bool:
    """Also true of the framings that keystate does not read, so that the sender is told what to use instead."""
    return raw.startswith((MAGIC, _CONTAINER, _REGISTRY))


def decode_avro_event(raw: bytes, limits: Limits = DEFAULT_LIMITS) -> Event:
    if raw.startswith(_CONTAINER):
        raise Unreadable(f"this is an Avro container file. {_USE}")
    if not raw.startswith(MAGIC):
        raise Unreadable(f"this looks like Avro framed for a schema registry. {_USE}")
    check_event_size(len(raw), limits)
    form = _forms().get(raw[:HEADER_BYTES])
    if form is None:
        raise Unreadable(f"no schema of an event has the Avro fingerprint {raw[2:HEADER_BYTES].hex()}. {_USE}")
    try:
        data = form.read(raw)
    except Damaged as error:
        raise Unreadable(f"this is not one Avro {form.message.__name__}: {error}") from None
    # In Avro, null is how a field is left out. Only a state's value is always there.
    given = {name: value for name, value in data.items() if value is not None or name == "value"}
    # Avro's durations are milliseconds, where a bare number in JSON would be seconds.
    sent = as_sent(_unwrapping(form.message, limits)(given), form.message, int, "{}ms".format)
    return parse_event({**sent, "type": form.message.__struct_config__.tag}, limits)


@cache
def _forms() -> dict[bytes, Form]:
    return reading_forms(SENDABLE)


@cache
def _unwrapping(message: type, limits: Limits) -> Conversion:
    return from_avro(message, partial(decode_json, limits=limits, repair=as_json))
