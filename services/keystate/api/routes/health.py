"""How the server itself is doing."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from msgspec import Struct, structs
from prometheus_client import generate_latest

from keystate.api.access.guard import MayMonitor, MayRead
from keystate.api.answers import ServerStatus, answer
from keystate.api.metrics import OfScopes
from keystate.api.openapi import answers, body_of
from keystate.api.ports import Backend, Health
from keystate.history.rows import Counts

router = APIRouter(tags=["The server"])


class Alive(Struct):
    status: str


@router.get("/v1/status", responses=answers(ServerStatus))
async def show_status(request: Request, access: MayRead) -> Response:
    """The clock, whether keystate is blind, and the counts of each scope's runs, which lag if runs are many."""
    backend, allowed = access.backend, access.scopes()
    counts = {name: Counts() for name in backend.sink.scopes} | await request.app.state.counts.get()
    scopes = {name: counts[name] for name in sorted(counts) if allowed is None or name in allowed}
    return answer(ServerStatus(**structs.asdict(backend.sink.health()), version=request.app.version, scopes=scopes))


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", responses={200: body_of(Alive, "The process answers.")})
async def show_liveness() -> Response:
    return answer(Alive("ok"))


@router.head("/readyz", include_in_schema=False)
@router.get(
    "/readyz", responses={200: body_of(Health, "Events can be taken."), 503: body_of(Health, "`problem` says why not.")}
)
async def show_readiness(request: Request) -> Response:
    backend: Backend = request.app.state.backend
    health = backend.sink.health()
    return answer(health, 200 if health.ready else 503)


@router.get("/metrics", response_class=PlainTextResponse)
async def show_metrics(access: MayMonitor) -> Response:
    """In Prometheus's text format. A token that is for some scopes gets no figure of the others."""
    metrics, scopes = access.backend.metrics, access.scopes()
    text = generate_latest(metrics if scopes is None else OfScopes(metrics, scopes))
    return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")
