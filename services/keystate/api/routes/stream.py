"""The stream of events and records across runs, which observers read."""

import asyncio
import time
from collections.abc import Collection
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from keystate.api.access.guard import MayRead
from keystate.api.answers import answer
from keystate.api.clock import now
from keystate.api.errors import ApiError
from keystate.api.openapi import answers
from keystate.api.routes.run import LONGEST_WAIT, PAGE, require_scope
from keystate.history.stream import (
    EVENT_TYPES,
    RECORD_KINDS,
    StreamPage,
    UnknownCursor,
    Wanted,
    format_cursor,
    parse_cursor,
)
from keystate.messages.times import SECOND, parse_duration

router = APIRouter(tags=["Across runs"])

_LOOK_EVERY = 0.1


@router.get("/v1/stream", responses=answers(StreamPage, 404))
async def read_stream(
    request: Request,
    access: MayRead,
    scope: Annotated[str, Query(description="Only this scope.")] = "",
    after: Annotated[str, Query(description="The `next` of an earlier page.")] = "",
    since: Annotated[str, Query(description="Without `after`: how far back to begin, such as `10m`. Else all.")] = "",
    types: Annotated[list[str], Query(alias="type", max_length=50, description="Only events of these types.")] = [],  # noqa: B006
    kind: Annotated[list[str], Query(max_length=50, description="Only records of these kinds.")] = [],  # noqa: B006
    limit: Annotated[int, Query(ge=1, le=PAGE, description="Events that were logged together may exceed it.")] = 100,
    wait: Annotated[str, Query(description="How long to wait for an item; at most 5m is used.")] = "0s",
) -> Response:
    """Events and records, as a long poll that can be resumed. A run's events are in order, and so are its records."""
    backend, everything = access.backend, not (types or kind)
    wanted = Wanted(
        scopes=access.scopes(scope or None),
        types=EVENT_TYPES if everything else _known("type", types, EVENT_TYPES),
        kinds=RECORD_KINDS if everything else _known("kind", kind, RECORD_KINDS),
        limit=limit,
    )
    give_up_at = time.monotonic() + min(_duration("wait", wait), LONGEST_WAIT) / SECOND
    first = max(0, now() - _duration("since", since)) if since else 0
    if scope:
        require_scope(backend, scope)
    try:
        cursor = parse_cursor(after) if after else await backend.stream.since(first)
        while True:
            items, cursor, more = await backend.stream.read(cursor, wanted)
            left = give_up_at - time.monotonic()
            if items or more or left <= 0 or backend.waiters.closed or await request.is_disconnected():
                return answer({"items": items, "next": format_cursor(cursor), "more": more})
            await asyncio.sleep(min(left, _LOOK_EVERY))
            backend.sign_in.confirm(access.caller)
    except UnknownCursor:
        raise ApiError(400, "'after' is not a `next` from this server's history. Leave it out to begin anew") from None


def _known(parameter: str, given: list[str], known: Collection[str]) -> Collection[str]:
    for name in given:
        if name not in known:
            raise ApiError(400, f"'{parameter}': the stream has no {name[:50]!r}. It has {', '.join(sorted(known))}")
    return given


def _duration(parameter: str, text: str) -> int:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise ApiError(400, f"'{parameter}': {error}") from None
