"""Taking events. The body and `wait` are read by hand: this is the hot path."""

from typing import get_args

from fastapi import APIRouter, Request, Response

from keystate.api.access.guard import MaySend
from keystate.api.answers import Failure, Receipt, answer
from keystate.api.errors import ApiError
from keystate.api.inbound.bodies import read_body
from keystate.api.inbound.cloudevents import CLOUDEVENT_BODIES, has_cloudevents, take_cloudevents
from keystate.api.inbound.intake import read_batch, take
from keystate.api.openapi import body_of, either, failures
from keystate.api.routes.following import followed, read_wanted
from keystate.collector.events.body import split_body
from keystate.collector.events.parse import Unreadable
from keystate.messages.events import Event
from keystate.messages.limits import Limits

router = APIRouter(tags=["Events"])

_MOST_STRAY_LINES = 1000
_WAIT = {"true": True, "1": True, "false": False, "0": False}
_EVENT = {
    "type": "object",
    "description": "Each `type` has its own further fields. Unknown fields are ignored.",
    "properties": {
        "scope": {"type": "string"},
        "run": {"type": ["string", "integer"], "description": "Or `run_id`."},
        "type": {"enum": [form.__struct_config__.tag for form in get_args(Event)], "default": "state"},
        "id": {"type": ["string", "integer"], "description": "Makes it safe to send the event again."},
        "agent": {"type": "string"},
        "time": {"type": ["string", "number"], "description": "RFC 3339, or epoch seconds, ms, µs or ns."},
        "state": {"type": "string"},
        "value": {},
        "confidence": {"type": "number", "minimum": 0, "maximum": 1},
    },
    "required": ["scope"],
}
_REQUEST = {
    "parameters": [
        {
            "name": "wait",
            "in": "query",
            "description": "Answer with the records that the events caused. Gates need this.",
            "schema": {"type": "boolean", "default": False},
        },
        {
            "name": "follow",
            "in": "query",
            "description": "With `wait`: a body of `POST /v1/records` for up to 20 runs, answered as `followed`.",
            "schema": {"type": "string"},
        },
    ],
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": {"anyOf": [_EVENT, {"type": "array", "items": _EVENT, "minItems": 1}]},
                "example": {"scope": "content", "run": "a-17", "state": "outline_quality", "value": 0.65},
            },
            "application/x-ndjson": {"schema": {"type": "string", "description": "One event a line."}},
            **CLOUDEVENT_BODIES,
        },
    },
}
_RESPONSES = {
    200: body_of(Receipt, "With `wait=true`: they are durable, and these are their records."),
    202: body_of(Receipt, "They are durable."),
    400: either((Receipt, Failure), "No event could be taken."),
} | failures(413, 415, 503, 504)


@router.post("/v1/events", status_code=202, responses=_RESPONSES, openapi_extra=_REQUEST)
async def send_events(request: Request, access: MaySend) -> Response:
    """One event, an array, JSON Lines or CloudEvents, gzipped or not. A bad event does not stop the good ones."""
    backend = access.backend
    wait = _WAIT.get(request.query_params.get("wait", "false").lower())
    if wait is None:
        raise ApiError(400, "'wait' must be true or false")
    follow = wait and request.query_params.get("follow")
    wanted = read_wanted(follow, "'follow' must be JSON") if isinstance(follow, str) else None
    if has_cloudevents(request):
        return _told(await take_cloudevents(request, access, wait=wait), wait)
    try:
        parts = _split(await read_body(request, backend.limits.request_bytes), backend.limits)
    except Unreadable as error:
        return answer(Receipt(accepted=0, rejected=[], error=str(error)), 400)
    receipt = await take(backend, access.caller, read_batch(parts, "POST /v1/events", backend.limits), wait=wait)
    if wanted:
        receipt.followed = followed(access, wanted)
    return _told(receipt, wait)


def _told(receipt: Receipt, wait: bool) -> Response:
    if receipt.rejected and not receipt.accepted:
        receipt.error = f"no event could be taken: {receipt.rejected[0].reason}"
        return answer(receipt, 400)
    return answer(receipt, 200 if wait else 202)


def _split(body: bytes, limits: Limits) -> list[bytes]:
    parts = split_body(body, limits)
    if not parts:
        raise Unreadable("the array is empty. Send at least one event")
    # The wrong file was posted. A rejection for each of its lines would hold up every other sender for seconds.
    if len(parts) > _MOST_STRAY_LINES and not any(part.startswith(b"{") for part in parts):
        raise Unreadable(f"none of the body's {len(parts):,} parts is a JSON object. Send events as JSON Lines")
    return parts
