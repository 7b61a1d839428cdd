"""What an edit of a scope's rules would do to its live runs."""

import asyncio
import sys
from asyncio.subprocess import PIPE

import msgspec
from fastapi import APIRouter, Request, Response

from keystate.api.access.guard import MayRead
from keystate.api.clock import now
from keystate.api.errors import ApiError
from keystate.api.inbound.bodies import read_body
from keystate.api.openapi import answers, body_of
from keystate.api.routes.paths import SCOPE_PATH
from keystate.history import preview
from keystate.messages.limits import MIB

router = APIRouter(tags=["Scopes"])

_PATIENCE = 90
"""Seconds, with the wait for other previews."""
_REQUEST = {"requestBody": body_of(preview.Draft, "The scope file.") | {"required": True}}


@router.post(f"{SCOPE_PATH}/preview", responses=answers(preview.Preview, 413, 415), openapi_extra=_REQUEST)
async def preview_rules(request: Request, access: MayRead, scope: str) -> Response:
    """What these rules would do to the live runs, at once and as timers fall due. It changes nothing."""
    body = await read_body(request, 4 * MIB)
    try:
        msgspec.json.decode(body, type=preview.Draft)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ApiError(400, f'send the scope file as {{"text": "version: 1…"}} ({error})') from None
    if "\0" in scope:
        raise ApiError(400, "a scope's name cannot hold a NUL character")
    try:
        async with asyncio.timeout(_PATIENCE), request.app.state.previewing:
            code, output = await _in_a_process(body, str(access.backend.view.path), scope, str(now()))
    except TimeoutError:
        raise ApiError(503, f"the preview did not finish within {_PATIENCE} s. Try again") from None
    if code == preview.REFUSED:
        raise ApiError(400, output.decode())
    if code:
        raise ApiError(503, "the preview failed. The server's log says why")
    return Response(output, media_type="application/json")


async def _in_a_process(body: bytes, *arguments: str) -> tuple[int | None, bytes]:
    command = (sys.executable, "-P", "-m", preview.__name__, *arguments)
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
    try:
        output, _ = await process.communicate(body)
    finally:
        if process.returncode is None:
            process.kill()
    return process.returncode, output
