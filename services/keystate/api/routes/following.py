"""The records of many runs in one request, so that a process with a thousand runs needs one connection."""

import asyncio
import time
from collections.abc import Sequence
from typing import Annotated, Any, cast

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Meta, Raw, Struct

from keystate.api.access.callers import Permission
from keystate.api.access.guard import Access, MayFollow
from keystate.api.answers import RecordsOfRuns, answer
from keystate.api.errors import ApiError
from keystate.api.inbound.bodies import read_body
from keystate.api.openapi import answers, body_of, failures
from keystate.api.routes.run import LONGEST_WAIT, PAGE, PAGE_BYTES
from keystate.history.view import View
from keystate.messages.records import Record
from keystate.messages.times import SECOND, parse_duration

router = APIRouter(tags=["A run"])

_READ_ON_THE_LOOP = 20
"""For so few runs, the way to a thread and back takes longer than the reading."""


class RunPosition(Struct, kw_only=True):
    scope: str
    run: str
    after: Annotated[int, Meta(ge=0, le=2**53, description="Only what has a higher `seq`.")] = 0


class RecordsWanted(Struct, kw_only=True):
    runs: Annotated[list[RunPosition], Meta(max_length=50_000)]
    kinds: Annotated[list[str], Meta(max_length=50, description="Only these kinds.")] = []
    wait: Annotated[str, Meta(description="If there are none: how long to wait for an action, up to 5m.")] = "0s"


_decode = msgspec.json.Decoder(RecordsWanted).decode
_REQUEST = {"requestBody": {"required": True, "content": body_of(RecordsWanted, "")["content"]}}


@router.post("/v1/records", responses=answers(RecordsOfRuns) | failures(400, 413, 415), openapi_extra=_REQUEST)
async def follow_runs(request: Request, access: MayFollow) -> Response:
    """Each run's records after its `after`, in order. A run that has not started has none."""
    backend = access.backend
    wanted = read_wanted(await read_body(request, backend.limits.request_bytes), "Send a body")
    give_up_at = time.monotonic() + min(parse_duration(wanted.wait), LONGEST_WAIT) / SECOND
    # One run in the wrong scope must not cut off all the others of its process.
    allowed = access.scopes()
    refused = set() if allowed is None else {each.scope for each in wanted.runs}.difference(allowed)
    runs = [each for each in wanted.runs if each.scope not in refused]
    while True:
        left = give_up_at - time.monotonic()
        with backend.waiters.listening([(each.scope, each.run) for each in runs] if left > 0 else ()) as woken:
            if len(runs) <= _READ_ON_THE_LOOP:
                records, more = _read(backend.view, runs, wanted.kinds)
            else:
                records, more = await run_in_threadpool(_read, backend.view, runs, wanted.kinds)
            if records or left <= 0 or backend.waiters.closed or await _hangs_up(request, woken, left):
                return answer({"records": records, "more": more, "refused_scopes": sorted(refused)})
        backend.sign_in.confirm(access.caller)


def read_wanted(text: bytes | str, advice: str) -> RecordsWanted:
    try:
        wanted = _decode(text)
        parse_duration(wanted.wait)
    except (ValueError, RecursionError) as error:
        example = '{"runs": [{"scope": "content", "run": "a-17", "after": 0}]}'
        raise ApiError(400, f"{error}. {advice} such as {example}") from None
    return wanted


def followed(access: Access, wanted: RecordsWanted) -> Sequence[Record] | None:
    """For the answer to a request that sends events. It spares a checkpoint its second round trip."""
    allowed = access.scopes()
    may = access.caller.may(Permission.FOLLOW) and all(allowed is None or r.scope in allowed for r in wanted.runs)
    if not may or len(wanted.runs) > _READ_ON_THE_LOOP:
        return None
    records, more = _read(access.backend.view, wanted.runs, wanted.kinds)
    return None if more else cast(Sequence[Record], records)


def _read(view: View, runs: list[RunPosition], kinds: list[str]) -> tuple[list[Raw], bool]:
    records: list[Raw] = []
    room = PAGE_BYTES
    for each in runs:
        found = [body for _, body in view.records(each.scope, each.run, each.after, PAGE, kinds, room)]
        records += found
        room -= sum(map(len, found))
        if room < 0 or len(found) == PAGE:
            return records, True
    return records, False


async def _hangs_up(request: Request, woken: asyncio.Future[None], seconds: float) -> bool:
    """A client hangs up whenever it has a further run to follow, and its old polls must not pile up."""
    gone: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([gone, woken], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return gone.done()
    finally:
        gone.cancel()
