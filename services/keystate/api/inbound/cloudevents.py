"""Tells CloudEvents from plain events on `POST /v1/events`, and takes them."""

from fastapi import Request

from keystate.api.access.guard import Access
from keystate.api.answers import Receipt
from keystate.api.errors import ApiError
from keystate.api.inbound.bodies import read_body
from keystate.api.inbound.translated import take_translated, translated
from keystate.collector.cloudevents import media_type, translate_binary, translate_structured
from keystate.collector.errors import shown
from keystate.collector.events.translation import Translation
from keystate.messages.secrets import masked_text

_FAMILY = "application/cloudevents"
_STRUCTURED, _BATCH = f"{_FAMILY}+json", f"{_FAMILY}-batch+json"
_ENVELOPE = {
    "type": "object",
    "description": "A CloudEvent whose `data` is an event. Or send `data` as the body, and the rest as `ce-` headers.",
    "properties": {
        "specversion": {"const": "1.0"},
        **{name: {"type": "string"} for name in ("id", "source", "type", "subject", "keystatescope", "keystatestate")},
        "data": {},
    },
    "required": ["specversion", "id", "source", "type"],
}
CLOUDEVENT_BODIES = {_STRUCTURED: {"schema": _ENVELOPE}, _BATCH: {"schema": {"type": "array", "items": _ENVELOPE}}}


def has_cloudevents(request: Request) -> bool:
    """One pass over the raw headers, since every plain event comes by here."""
    for name, value in request.scope["headers"]:
        if name.startswith(b"ce-") or (name == b"content-type" and b"cloudevents" in value.lower()):
            return True
    return False


async def take_cloudevents(request: Request, access: Access, *, wait: bool) -> Receipt:
    limits, media = access.backend.limits, media_type(request.headers.get("content-type", ""))
    structured = media.startswith(_FAMILY)
    if structured and media not in (_STRUCTURED, _BATCH):
        raise ApiError(415, f"the CloudEvents format {shown(media)} is not supported. Send {_STRUCTURED} or {_BATCH}")
    headers = [(name, masked_text(value)) for name, value in request.headers.items()]

    def translate(body: bytes) -> list[Translation]:
        return translate_structured(body, limits) if structured else translate_binary(headers, media, body, limits)

    body = await read_body(request, limits.request_bytes)
    events = await translated(access, "POST /v1/events (CloudEvents)", body, translate)
    return await take_translated(access, events, wait=wait)
