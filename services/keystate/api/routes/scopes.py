"""Scopes: their rules and their objectives."""

from fastapi import APIRouter, Response

from keystate.api.access.guard import MayRead
from keystate.api.answers import Objectives, answer
from keystate.api.errors import ApiError
from keystate.api.openapi import answers
from keystate.api.routes.paths import SCOPE_PATH
from keystate.history.holdouts import Holdouts
from keystate.history.rows import ScopeDetail, ScopePage

router = APIRouter(tags=["Scopes"])


@router.get("/v1/scopes", responses=answers(ScopePage))
def list_scopes(access: MayRead) -> Response:
    """Each scope's live revision, and any edits that were refused."""
    return answer(access.backend.view.scopes(access.scopes()))


@router.get(SCOPE_PATH + "/holdouts", responses=answers(Holdouts, 404))
def list_holdouts(access: MayRead, scope: str) -> Response:
    """For each policy with a holdout: the runs in which it fired, against those in which it would have."""
    found = access.backend.view.holdouts(scope)
    if found is None:
        raise ApiError(404, f"there is no scope {scope!r}. GET /v1/scopes lists them")
    return answer(found)


@router.get(SCOPE_PATH, responses=answers(ScopeDetail, 404))
def show_scope(access: MayRead, scope: str) -> Response:
    """A scope's text, its earlier revisions and its refused edits."""
    detail = access.backend.view.scope(scope)
    if detail is None:
        raise ApiError(404, f"there is no scope {scope!r}. GET /v1/scopes lists them")
    return answer(detail)


@router.get("/v1/objectives", responses=answers(Objectives))
async def list_objectives(access: MayRead, scope: str | None = None) -> Response:
    """The budget left and the burn rates of each objective and of its hops."""
    scopes = access.scopes(scope)
    reports = [report for report in access.backend.objectives() if scopes is None or report.scope in scopes]
    return answer(Objectives(objectives=reports))
