"""Circuit breakers, and the traffic that they watch."""

import asyncio
import time
from typing import Annotated, Literal
from uuid import uuid4

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Struct
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from keystate.api.access.guard import MayControl, MayRead
from keystate.api.answers import answer
from keystate.api.clock import now
from keystate.api.errors import ApiError
from keystate.api.inbound.bodies import read_body
from keystate.api.openapi import answers
from keystate.api.ports import Batch, Unanswered
from keystate.api.routes.counts import SharedCounts
from keystate.api.routes.paths import SCOPE_PATH
from keystate.breakers import BreakerReport
from keystate.history.traffic import Traffic
from keystate.messages.log import BreakerCommand
from keystate.messages.times import parse_duration
from keystate.rules.problems import suggestion
from keystate.rules.syntax.fields import Name, Period

router = APIRouter(tags=["Breakers"])

LONGEST_OPENING = "30d"
_LARGEST_BODY = 16_384
_OBEYED_WITHIN = 10.0
_MOST_QUESTIONS = 100


class Breakers(Struct, kw_only=True):
    breakers: list[BreakerReport]


class Command(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    command: Literal["open", "close"]
    duration: Period = Field("1h", validate_default=True)
    """With `open`: how long it stays open before it is probed."""
    note: Annotated[str, Field(max_length=1000)] | None = None
    agent: Name | None = None
    """Who you are. A token says that itself."""


_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": Command.model_json_schema()}}}}


@router.get("/v1/breakers", responses=answers(Breakers))
def list_breakers(access: MayRead, scope: str | None = None) -> Response:
    """Every breaker of the rules in force. Those that are not closed come first."""
    return answer(Breakers(breakers=access.backend.view.breakers(access.scopes(scope), now())))


@router.post(SCOPE_PATH + "/breakers/{name:segment}", responses=answers(BreakerReport, 404, 504), openapi_extra=_BODY)
async def control_breaker(request: Request, access: MayControl, scope: str, name: str) -> Response:
    """Opens or closes a breaker, and answers once that has taken effect. It is safe to repeat."""
    backend, given = access.backend, _read(await read_body(request, _LARGEST_BODY))
    backend.sign_in.confirm(access.caller)
    if (rules := backend.sink.scopes.get(scope)) is None:
        raise ApiError(404, f"there is no scope {scope!r}. GET /v1/scopes lists them")
    if name not in rules.breakers:
        fix = suggestion(name, rules.breakers, "Declare it under `breakers` in the scope file")
        raise ApiError(404, f"the scope {scope!r} has no breaker {name!r}. {fix}")
    command = BreakerCommand(
        scope=scope,
        id=uuid4().hex,
        name=name,
        command=given.command,
        duration=given.duration,
        agent=access.caller.name or given.agent,
        note=given.note,
    )
    await backend.sink.submit(Batch("POST to a breaker", breaker_command=command), wait=False)
    give_up_at = time.monotonic() + _OBEYED_WITHIN
    while (found := await run_in_threadpool(backend.view.breaker_after, command, now())) is None:
        if time.monotonic() > give_up_at:
            raise Unanswered("the command is stored, but no engine has carried it out yet")
        await asyncio.sleep(0.05)
    return answer(found)


@router.get("/v1/traffic", responses=answers(Traffic))
async def show_traffic(
    request: Request,
    access: MayRead,
    scope: str | None = None,
    window: Annotated[Literal["1m", "5m", "15m", "1h"], Query(description="How far back to look.")] = "5m",
) -> Response:
    """The call rate, failure rate, latency and spend of each tool, model, agent and edge, most failures first."""
    view, scopes, length = access.backend.view, access.scopes(scope), parse_duration(window)
    shared: dict[object, SharedCounts[Traffic]] = request.app.state.traffic
    question = None if scopes is None else frozenset(scopes), window
    if question not in shared:
        if len(shared) >= _MOST_QUESTIONS:
            shared.clear()
        shared[question] = SharedCounts(lambda: view.traffic(scopes, length, now()))
    return answer(await shared[question].get())


def _read(body: bytes) -> Command:
    try:
        given = Command.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        place = repr(first["loc"][0]) if first["loc"] else "the body"
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise ApiError(400, f'{place}: {problem}. Send a JSON object like {{"command": "open"}}') from None
    if given.duration > parse_duration(LONGEST_OPENING):
        raise ApiError(400, f"'duration' can be at most {LONGEST_OPENING}")
    return given
