"""Puts the routes together."""

import asyncio
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI

from keystate.api import console
from keystate.api.access.sites import RefuseOtherSites
from keystate.api.errors import handle_errors
from keystate.api.metrics import ApiMetrics
from keystate.api.openapi import describe_api
from keystate.api.ports import Backend
from keystate.api.routes import (
    a2a,
    breakers,
    events,
    following,
    health,
    incidents,
    lists,
    me,
    otlp,
    preview,
    reference,
    run,
    scopes,
    stream,
)
from keystate.api.routes.counts import SharedCounts
from keystate.api.routes.paths import RouteAsSent
from keystate.api.routes.queries import DropBlankParameters

# Routes are tried in order, so the busiest come first.
ROUTERS = (
    events.router,
    following.router,
    run.router,
    otlp.router,
    a2a.router,
    lists.router,
    stream.router,
    incidents.router,
    scopes.router,
    preview.router,
    breakers.router,
    health.router,
    me.router,
    console.router,
    reference.router,
)


def create_app(backend: Backend) -> FastAPI:
    app = FastAPI(
        title="keystate",
        summary="Send the events of agent runs, and hear what to do about them.",
        version=version("keystate"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.backend = backend
    app.state.counts = SharedCounts(backend.view.counts)
    app.state.previewing = asyncio.Lock()
    app.state.traffic = {}
    for router in ROUTERS:
        app.include_router(router)
    app.add_middleware(RouteAsSent)
    app.add_middleware(DropBlankParameters)
    app.add_middleware(RefuseOtherSites, backend.hosts, backend.sign_in)
    handle_errors(app)
    app.openapi = partial(describe_api, app)  # type: ignore[method-assign]
    backend.metrics.register(ApiMetrics(backend))
    return app
