"""CloudEvents 1.0, in the three modes of its HTTP binding → events. The envelope fills in what `data` leaves out."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from keystate.collector.errors import Unreadable, shown
from keystate.collector.events.body import as_utf8, split_body
from keystate.collector.events.fields import Fields
from keystate.collector.events.translation import Json, Translation, decode_foreign, given, identity
from keystate.collector.events.values import encode_json
from keystate.collector.events.wire import ALIASES
from keystate.messages.encoding import HALF_EMOJI
from keystate.messages.limits import Limits

_TYPE_PREFIX = "keystate."
# What curl sends when it is told no type.
_UNTYPED = ("", "application/x-www-form-urlencoded")
_PYTHON_WORDS = {"True": True, "False": False, **{word: float(word) for word in ("nan", "inf", "-inf")}}
_HOW = (
    "Put a keystate event in 'data' as a JSON object, or name a state in the extension 'keystatestate' "
    "to report 'data' as its value"
)


def translate_structured(body: bytes, limits: Limits) -> list[Translation]:
    """One CloudEvent in JSON, or a batch of them. Raises `Unreadable` only if the body as a whole cannot be taken."""
    translations = []
    for place, part in enumerate(split_body(body, limits)):
        try:
            translations.append(Translation(place, _event(decode_foreign(part, limits), limits), original=part))
        except Unreadable as error:
            translations.append(Translation(place, {}, str(error), part))
    return translations


def translate_binary(headers: Iterable[tuple[str, str]], media: str, body: bytes, limits: Limits) -> list[Translation]:
    """`headers` have lower-case names. A rejection keeps the CloudEvent in its structured form."""
    envelope: Json = {name[3:]: _header(value) for name, value in headers if name.startswith("ce-")}
    envelope |= given(datacontenttype=media or None)
    try:
        if body:
            envelope["data"] = _payload(body, media, envelope, limits)
        return [Translation(0, _event(envelope, limits), original=encode_json(envelope))]
    except Unreadable as error:
        if body and "data" not in envelope:
            envelope["data_base64"] = base64.b64encode(body).decode()
        return [Translation(0, {}, str(error), encode_json(envelope))]


def _header(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] == '"':
        value = value[1:-1].replace('\\"', '"').replace("\\\\", "\\")
    # Headers arrive read as Latin-1. Senders that skip the percent-encoding write that, or UTF-8, and a bare `%`.
    with suppress(UnicodeError):
        value = value.encode("latin-1").decode()
    with suppress(UnicodeError):
        value = unquote(value, errors="strict")
    return value


def _event(envelope: Any, limits: Limits) -> Json:
    if not isinstance(envelope, dict):
        raise Unreadable("a CloudEvent must be a JSON object with 'specversion', 'id', 'source' and 'type'")
    fields = Fields(envelope, limits)
    if envelope.get("specversion") != "1.0":
        fields.refuse("specversion", 'A CloudEvent must say "1.0" there, as text')
    source, own_id, kind = (
        fields.text(name) or fields.refuse(name, "Every CloudEvent must have it") for name in ("source", "id", "type")
    )
    event = _content(fields)
    defaults = given(
        scope=envelope.get("keystatescope"),
        run=envelope.get("subject"),
        time=envelope.get("time"),
        type=kind.removeprefix(_TYPE_PREFIX) if kind.startswith(_TYPE_PREFIX) else None,
    )
    said = {ALIASES.get(name, name) for name, value in event.items() if value is not None}
    event = event | {name: value for name, value in defaults.items() if name not in said}
    if "scope" not in said and "scope" not in defaults:
        raise Unreadable("the CloudEvent names no scope. Give 'scope' in its data, or the extension 'keystatescope'")
    if "run" not in said and "run" not in defaults:
        raise Unreadable("the CloudEvent names no run. Give 'run' in its data, or make the run its 'subject'")
    return event | {"id": identity(source, own_id)}


def _content(fields: Fields) -> Json:
    envelope = fields.data
    data = envelope.get("data")
    if (packed := fields.text("data_base64")) is not None:
        try:
            body = base64.b64decode(packed, validate=True)
        except ValueError:
            fields.refuse("data_base64", "Write it in base64, or send 'data'")
        data = _payload(body, media_type(fields.text("datacontenttype") or ""), envelope, fields.limits)
    has_data = "data" in envelope or packed is not None
    if (state := envelope.get("keystatestate")) is not None:
        if not has_data:
            fields.refuse("data", "Give the state's value there")
        return {"type": "state", "state": state, "value": data}
    if data is not None and not isinstance(data, dict):
        raise Unreadable(f"'data' is {shown(data)}. {_HOW}")
    return data or {}


def _payload(body: bytes, media: str, envelope: Json, limits: Limits) -> Any:
    if media.startswith("text/"):
        return _text(body)
    if media not in _UNTYPED and not media.endswith(("/json", "+json")):
        raise Unreadable(f"the data is of the type {shown(media)}, which keystate does not read. Send JSON")
    try:
        return decode_foreign(as_utf8(body), limits)
    except Unreadable as error:
        if envelope.get("keystatestate") is None or as_utf8(body).lstrip().startswith((b"{", b"[", b'"')):
            raise Unreadable(f"the data: {error}. Encode it as JSON yourself, or send in structured mode") from None
    # The SDKs call it JSON, but write a string without quotes, and Python's writes a boolean as `str` does.
    text = _text(body)
    return _PYTHON_WORDS.get(text, text)


def _text(body: bytes) -> str:
    try:
        return as_utf8(body).decode(errors=HALF_EMOJI)
    except UnicodeDecodeError:
        raise Unreadable("the data is not UTF-8. Encode it as UTF-8") from None


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()
