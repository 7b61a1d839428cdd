"""One run: where it stands, its records and calls, and the long poll for its actions."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool

from keystate.api.access.guard import MayFollow, MayRead
from keystate.api.answers import Actions, Deliveries, RecordPage, answer
from keystate.api.clock import now
from keystate.api.errors import ApiError
from keystate.api.openapi import answers
from keystate.api.ports import Backend
from keystate.api.routes.paths import RUN_PATH, SCOPE_PATH
from keystate.history.calls import NO_END, CallOrder
from keystate.history.rows import CallPage, EffectDetail
from keystate.messages.limits import MIB
from keystate.messages.standing import Handoff, RunStanding
from keystate.messages.times import MINUTE, SECOND, parse_duration

router = APIRouter(tags=["A run"])

LONGEST_WAIT = 5 * MINUTE
PAGE = 1000
PAGE_BYTES = 8 * MIB

After = Annotated[int, Query(ge=0, le=2**53, description="Only what has a higher `seq`.")]


@router.get(SCOPE_PATH + "/runs/{run:segment}/handoffs/{edge:segment}", responses=answers(Handoff, 404))
async def show_handoff(access: MayFollow, scope: str, run: str, edge: str) -> Response:
    """The latest allowed handoff at this edge, as the gate saw it. It is kept until the run succeeds or is aborted."""
    backend = access.backend
    require_scope(backend, scope)
    await backend.sink.catch_up(scope, run)
    if handoff := backend.view.handoff(scope, run, edge):
        return answer(handoff)
    rules = backend.sink.scopes.get(scope)
    if rules and edge not in rules.edges:
        raise ApiError(
            404, f"the scope {scope!r} declares no edge {edge!r}. It has: {', '.join(rules.edges) or 'none'}"
        )
    raise ApiError(404, f"the run {run!r} has no handoff at {edge!r}: none was allowed yet, or the run is over")


@router.get(SCOPE_PATH + "/runs/{run:segment}/effects/{effect:segment}", responses=answers(EffectDetail, 404))
async def show_effect(access: MayRead, scope: str, run: str, effect: str) -> Response:
    """An effect, with the run's open challenges, the calls that led to it, and other effects with the same key."""
    backend = access.backend
    judged = await backend.freshness.calls(scope, run) if backend.freshness else NO_END

    def read() -> Response:
        if detail := backend.view.effect(scope, run, effect, now(), judged):
            return answer(detail)
        if (standing := backend.view.standing(scope, run, now())) is None:
            raise _no_run(backend, scope, run)
        known = ", ".join(map(repr, list(standing.effects)[:10]))
        raise ApiError(404, f"run {run!r} has no effect {effect!r}. It has{f': {known}' if known else ' none'}")

    return await run_in_threadpool(read)


@router.get(RUN_PATH + "/actions", responses=answers(Actions, 404))
async def poll_actions(
    access: MayFollow,
    scope: str,
    run: str,
    target: Annotated[str, Query(description="Only the actions that reach this agent.")] = "",
    after: After = 0,
    wait: Annotated[str, Query(description="How long to wait for one, such as `30s`; at most 5m is used.")] = "0s",
) -> Response:
    """A long poll. Pass the `seq` of the last action as `after`, and none is lost or repeated."""
    backend = access.backend
    try:
        give_up_at = time.monotonic() + min(parse_duration(wait), LONGEST_WAIT) / SECOND
    except ValueError as error:
        raise ApiError(400, f"'wait': {error}") from None
    require_scope(backend, scope)
    while True:
        # No await may come between this look and the wait, or an action committed in between would wake nobody.
        actions = backend.view.actions(scope, run, after, target or None, PAGE)
        left = give_up_at - time.monotonic()
        if actions or left <= 0 or backend.waiters.closed:
            return answer(Actions(actions=actions))
        await backend.waiters.wait(scope, run, left)
        backend.sign_in.confirm(access.caller)


@router.get(RUN_PATH + "/records", responses=answers(RecordPage, 404))
def list_records(
    access: MayFollow,
    scope: str,
    run: str,
    after: After = 0,
    limit: Annotated[int, Query(ge=1, le=PAGE)] = PAGE,
    kind: Annotated[list[str], Query(max_length=50, description="Only these kinds.")] = [],  # noqa: B006
) -> Response:
    """The run's records, in order."""
    view = access.backend.view
    found = view.records(scope, run, after, limit + 1, kind, PAGE_BYTES)
    if not found and not view.records(scope, run, 0, 1):
        raise _no_run(access.backend, scope, run)
    page = found[:limit]
    more = len(found) > limit or sum(len(body) for _, body in page) > PAGE_BYTES
    return answer({"records": [body for _, body in page], "next": page[-1][0] if more else None})


@router.get(RUN_PATH + "/calls", responses=answers(CallPage, 404))
async def list_calls(
    access: MayFollow,
    scope: str,
    run: str,
    after: Annotated[int, Query(ge=0, le=2**53, description="Go on past the call with this `position`.")] = 0,
    limit: Annotated[int, Query(ge=1, le=PAGE, description="A page also ends once it holds 2 MiB.")] = 100,
    order: Annotated[CallOrder, Query(description="Which calls come first.")] = "oldest",
) -> Response:
    """The run's steps and model calls, without those that were ignored or rejected."""
    backend = access.backend
    judged = await backend.freshness.calls(scope, run) if backend.freshness else NO_END

    def read() -> Response:
        if backend.view.standing(scope, run, now()) is None:
            raise _no_run(backend, scope, run)
        return answer(backend.view.calls(scope, run, order, after, limit, judged))

    return await run_in_threadpool(read)


@router.get(RUN_PATH + "/deliveries", responses=answers(Deliveries, 404))
def list_deliveries(access: MayFollow, scope: str, run: str) -> Response:
    """What became of the run's actions on each channel: the latest 1000 results, oldest first."""
    view = access.backend.view
    found = view.deliveries(scope, run, PAGE)
    if not found and view.standing(scope, run, now()) is None:
        raise _no_run(access.backend, scope, run)
    return answer({"deliveries": found})


@router.get(RUN_PATH, responses=answers(RunStanding, 404))
def show_run(access: MayFollow, scope: str, run: str) -> Response:
    """The run's status, with reasons."""
    standing = access.backend.view.standing(scope, run, now())
    if standing is None:
        raise _no_run(access.backend, scope, run)
    access.backend.view.add_children(standing, access.caller.scopes)
    return answer(standing)


def require_scope(backend: Backend, scope: str) -> None:
    if scope not in backend.sink.scopes and not backend.view.scopes([scope]).scopes:
        raise ApiError(404, f"there is no scope {scope!r}. GET /v1/scopes lists them")


def _no_run(backend: Backend, scope: str, run: str) -> ApiError:
    require_scope(backend, scope)
    return ApiError(404, f"the scope {scope!r} has no run {run!r}: it has not started, or its history has expired")
