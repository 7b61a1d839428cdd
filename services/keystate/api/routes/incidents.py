"""Incidents, and one command for all the runs of one."""

import asyncio
import time
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Meta, Struct

from keystate.api.access.guard import Access, MayControl, MayRead
from keystate.api.answers import answer
from keystate.api.errors import ApiError
from keystate.api.inbound.bodies import read_body
from keystate.api.inbound.intake import read_batch, take
from keystate.api.openapi import answers, body_of, failures
from keystate.api.ports import Unavailable
from keystate.api.routes.lists import Limit, Offset
from keystate.collector.events.parse import Unreadable, decode_event
from keystate.history.rows import IncidentDetail, IncidentPage
from keystate.messages.events import Command
from keystate.messages.records import IgnoredRecord, RunRecord

router = APIRouter(tags=["Incidents"])

MOST_RUNS = 100_000
LONGEST_SPREAD = 3600
"""In seconds."""

_AT_ONCE = 20
"""Runs to a commit. A gate waits for the commit that is under way, so they are few."""
_REST = 0.004
"""Seconds between two commits, in which other requests get their turn."""

Seq = Annotated[int, Meta(ge=0, le=2**53)]


class SeenRun(Struct, kw_only=True, gc=False):
    run: str
    seq: Seq | None = None


class IncidentControl(Struct, kw_only=True, forbid_unknown_fields=True):
    """A `control` event for each run. Unknown fields are refused: a misspelt `runs` would mean all of them."""

    command: Command
    note: str | None = None
    mode: str | None = None
    agent: str | None = None
    id: Annotated[
        str | int | None, Meta(description="If it is sent again with the same id, no run takes the command twice.")
    ] = None
    seq: Annotated[Seq, Meta(description="For each run that is given none of its own.")] | None = None
    time: str | float | None = None
    type: Literal["control"] = "control"
    scope: str | None = None
    runs: Annotated[list[str | SeenRun], Meta(max_length=MOST_RUNS, description="Only these.")] | None = None
    per_second: Annotated[float, Meta(ge=0.1, description="How many runs get it in a second.")] | None = None


class RunResult(Struct, kw_only=True, gc=False):
    run: str
    done: bool
    reason: str | None = None
    """Why not: `not_in_incident`, `rejected`, or the `reason` of an `ignored` record, such as `paused_again`."""
    detail: str | None = None


class ControlResults(Struct, kw_only=True):
    results: list[RunResult]
    done: int


_decode = msgspec.json.Decoder(IncidentControl).decode
_REQUEST = {"requestBody": {"required": True, "content": body_of(IncidentControl, "")["content"]}}


@router.get("/v1/incidents", responses=answers(IncidentPage))
def list_incidents(
    access: MayRead,
    scope: str | None = None,
    run: Annotated[str | None, Query(description="Only the incident that this run is in.")] = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Response:
    """Paused and quarantined runs, grouped by cause. First come the largest that are not claimed or cleared."""
    return answer(access.backend.view.incidents(access.scopes(scope), run, limit, offset))


@router.get("/v1/incidents/{incident}", responses=answers(IncidentDetail, 404))
def show_incident(
    access: MayRead, incident: str, limit: Annotated[int, Query(ge=1, le=MOST_RUNS)] = 50, offset: Offset = 0
) -> Response:
    """An incident, with a page of its runs."""
    detail = access.backend.view.incident(incident, access.scopes(), limit, offset)
    if detail is None:
        raise _no_incident(incident)
    return answer(detail)


@router.post(
    "/v1/incidents/{incident}/control",
    responses=answers(ControlResults, 404) | failures(413, 415, 504),
    openapi_extra=_REQUEST,
)
async def control_incident(request: Request, access: MayControl, incident: str) -> Response:
    """Sends the command to each run of the incident, and answers for each once all have had it."""
    backend, allowed = access.backend, access.scopes()
    try:
        control = _decode(await read_body(request, backend.limits.request_bytes))
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f'{error}. Send a body such as {{"command": "resume", "per_second": 5}}') from None
    seen = dict((each, None) if isinstance(each, str) else (each.run, each.seq) for each in control.runs or ())
    named = None if control.runs is None else list(seen)
    scope, members = await run_in_threadpool(backend.view.incident_runs, incident, named)
    if scope is None or (allowed is not None and scope not in allowed) or control.scope not in (None, scope):
        raise _no_incident(incident)
    if control.per_second and len(members) > control.per_second * LONGEST_SPREAD:
        raise ApiError(400, f"{len(members):,} runs would take over an hour. Raise 'per_second', or give fewer 'runs'")
    event = _checked_event(access, control, scope)
    # Without the caller's own `seq`, this still spares a run that is paused again while the others have their turn.
    runs = [SeenRun(run=each.run, seq=_first(seen.get(each.run), control.seq, each.seq)) for each in members]
    results = await _spread(access, event, runs, control.per_second)
    gone = "the run is not in this incident. It may have been resumed, or have ended"
    listed = [
        results.get(run) or RunResult(run=run, done=False, reason="not_in_incident", detail=gone)
        for run in (results if named is None else named)
    ]
    return answer(ControlResults(results=listed, done=sum(each.done for each in listed)))


def _checked_event(access: Access, control: IncidentControl, scope: str) -> dict[str, Any]:
    """A fault in the command is told once, and does not become a rejection for every run."""
    given = {name: getattr(control, name) for name in ("type", "command", "note", "mode", "agent", "id", "time")}
    event = {"scope": scope, **{name: value for name, value in given.items() if value is not None}}
    try:
        admitted = access.caller.admit(decode_event(msgspec.json.encode(event | {"run": "any"}), access.backend.limits))
    except Unreadable as error:
        raise ApiError(400, str(error)) from None
    if isinstance(admitted, str):
        raise ApiError(403, admitted)
    return event


async def _spread(
    access: Access, event: dict[str, Any], runs: Sequence[SeenRun], per_second: float | None
) -> dict[str, RunResult]:
    results: dict[str, RunResult] = {}
    # Small enough for ten commits a second, so that the runs do not go on in bursts.
    size = min(_AT_ONCE, max(1, int(per_second / 10))) if per_second else _AT_ONCE
    due = 0.0
    for start in range(0, len(runs), size):
        await asyncio.sleep(max(_REST, due - time.monotonic()))
        if access.backend.waiters.closed:
            raise Unavailable(f"the server is shutting down, after {start:,} of {len(runs):,} runs")
        due = time.monotonic() + (size / per_second if per_second else 0)
        results |= await _send(access, event, runs[start : start + size])
    return results


async def _send(access: Access, event: dict[str, Any], runs: Sequence[SeenRun]) -> dict[str, RunResult]:
    parts = [msgspec.json.encode(event | {"run": each.run, "seq": each.seq}) for each in runs]
    batch = read_batch(parts, "POST /v1/incidents/control", access.backend.limits)
    receipt = await take(access.backend, access.caller, batch, wait=True)
    results = {each.run: RunResult(run=each.run, done=True) for each in runs}
    for record in receipt.records or ():
        if record.scope == event["scope"] and (result := results.get(record.run or "")):
            if type(record) is IgnoredRecord:
                result.done, result.reason, result.detail = False, record.reason, record.detail
            elif type(record) is RunRecord and record.status in ("claimed", "released"):
                result.detail = record.reason
    for rejected in receipt.rejected:
        result = results[runs[rejected.index].run]
        result.done, result.reason, result.detail = False, "rejected", rejected.reason
    return results


def _first(*seqs: int | None) -> int | None:
    return next((seq for seq in seqs if seq is not None), None)


def _no_incident(incident: str) -> ApiError:
    return ApiError(404, f"no run waits in an incident {incident[:100]!r}. GET /v1/incidents lists those that are open")
