"""Taking the task status updates of A2A agents."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response

from keystate.api.access.callers import Permission
from keystate.api.access.guard import Access, Needs
from keystate.api.answers import Failure, Receipt, answer
from keystate.api.inbound.bodies import read_body
from keystate.api.inbound.translated import take_translated, translated
from keystate.api.openapi import body_of, either, failures
from keystate.collector.a2a import Address, translate_updates
from keystate.collector.events.fields import LONGEST_ID
from keystate.collector.events.translation import Translation

router = APIRouter(tags=["Other ways in"])

# A2A's Python SDK 0.3 never sends a push notification's credentials, only its `token`.
_MayPush = Annotated[Access, Depends(Needs(Permission.SEND, "x-a2a-notification-token"))]

_UPDATE = {"type": "object", "description": "A Task or TaskStatusUpdateEvent: bare, wrapped, or a JSON-RPC result."}
_CONTENT = {
    "schema": {"anyOf": [_UPDATE, {"type": "array", "items": _UPDATE}]},
    "example": {"statusUpdate": {"taskId": "t-17", "status": {"state": "TASK_STATE_WORKING"}}},
}
_REQUEST = {"requestBody": {"required": True, "content": {"application/json": _CONTENT}}}
_RESPONSES = {
    200: body_of(Receipt, "Their events are durable. `accepted` and `index` count updates."),
    400: either((Receipt, Failure), "No update could be taken."),
} | failures(413, 415, 503, 504)


def _name(description: str) -> Any:
    return Query(description=description, max_length=LONGEST_ID)


@router.post("/v1/a2a", responses=_RESPONSES, openapi_extra=_REQUEST)
async def send_task_updates(
    request: Request,
    access: _MayPush,
    scope: Annotated[str | None, _name("For a task with no `keystate.scope` in its metadata.")] = None,
    run: Annotated[str | None, _name("A run that the task is part of. Else the task is the run.")] = None,
    state: Annotated[str | None, _name("Also report the task's state as this state.")] = None,
    agent: Annotated[str | None, _name("The agent that works on the task.")] = None,
) -> Response:
    """A2A v0.3 and v1.0. Give this address as the `url` of a task's push notifications."""
    limits, updates = access.backend.limits, 0
    address = Address(scope or None, run or None, state or None, agent or None)

    def translate(body: bytes) -> list[Translation]:
        nonlocal updates
        updates, translations = translate_updates(body, address, limits)
        return translations

    body = await read_body(request, limits.request_bytes)
    receipt = await take_translated(access, await translated(access, "POST /v1/a2a", body, translate))
    if receipt.rejected and not receipt.accepted and len(receipt.rejected) == updates:
        receipt.error = f"no update could be taken: {receipt.rejected[0].reason}"
    receipt.accepted = updates - len(receipt.rejected)
    return answer(receipt, 400 if receipt.error else 200)
