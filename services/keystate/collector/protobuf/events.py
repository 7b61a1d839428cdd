"""The events of schemas/keystate.proto → events as they are written in JSON, whose field names they share."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from keystate.collector.errors import Unreadable
from keystate.collector.events.translation import Json, TooMany, Translation, decode_foreign
from keystate.collector.events.wire import TYPES, as_sent
from keystate.collector.protobuf import keystate_pb2 as pb
from keystate.messages.limits import Limits

_BYTES_AN_EVENT = 256


def translate_events(events: Sequence[pb.Event], limits: Limits) -> list[Translation]:
    """Raises `Unreadable` only if the request as a whole cannot be taken."""
    if not events:
        raise Unreadable("the request has no events. Send at least one")
    # As in JSON: a flood of empty events would each cost a rejection, many times their own size.
    if len(events) > (most := max(limits.request_bytes // _BYTES_AN_EVENT, 1000)):
        raise TooMany(f"the request has {len(events):,} events, over the limit of {most:,}. Send smaller batches")
    return [_translate(place, event, limits) for place, event in enumerate(events)]


def _translate(place: int, event: pb.Event, limits: Limits) -> Translation:
    try:
        kind = event.WhichOneof("type")
        if kind is None:
            raise Unreadable(f"the event has no type that this server knows. Set one of: {', '.join(TYPES)}")
        fields = _fields(event, limits)
        own = as_sent(fields.pop(kind), TYPES[kind], str, str)
        return Translation(place, {"type": kind, **fields, **own})
    except Unreadable as error:
        return Translation(place, {"scope": event.scope, "run": event.run}, str(error), _as_text(event))


def _as_text(event: pb.Event) -> bytes:
    try:
        return MessageToJson(event, preserving_proto_field_name=True, indent=None).encode()
    except Exception:  # noqa: BLE001 - its errors share no class. A time that is out of range has no JSON form.
        return str(event).encode()


def _fields(message: Message, limits: Limits) -> Json:
    """Only those that were set, which is how an absent field stays different from null."""
    return {field.name: _field(field.name, value, limits) for field, value in message.ListFields()}


def _field(name: str, value: Any, limits: Limits) -> Any:
    match value:
        case pb.Value():
            return _json(name, value, limits)
        case Timestamp():
            try:
                return value.ToJsonString()
            except (ValueError, OverflowError):
                raise Unreadable(f"'{name}' is not a valid Timestamp. Give its `seconds` in seconds") from None
        case Duration():
            return f"{value.seconds * 1000 + value.nanos // 1_000_000}ms"
        case Message():
            return _fields(value, limits)
    return value


def _json(name: str, value: pb.Value, limits: Limits) -> Any:
    match value.WhichOneof("kind"):
        case None:
            raise Unreadable(f"'{name}' holds a Value with nothing set. Set one of its kinds; null is `null_value`")
        case "null_value":
            return None
        case "list_value":
            return [_json(name, item, limits) for item in value.list_value.values]
        case "object_value":
            # A map has no order of its own, and a repeated event must be the same event.
            return {key: _json(name, item, limits) for key, item in sorted(value.object_value.fields.items())}
        case "json":
            try:
                return decode_foreign(value.json.encode(), limits)
            except Unreadable as error:
                raise Unreadable(f"'{name}': {error}") from None
        case kind:
            return getattr(value, kind)
