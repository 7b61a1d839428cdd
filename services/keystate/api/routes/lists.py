"""Lists across runs, for the console and the operator's commands. Each is read on a thread, away from decisions."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from keystate.api.access.guard import MayRead
from keystate.api.answers import Decisions, RejectedPage, answer
from keystate.api.clock import now
from keystate.api.errors import ApiError
from keystate.api.openapi import answers
from keystate.history.lists import EndedAs, NeedKind, RunFilter, RunOrder
from keystate.history.rejections import RejectedFilter
from keystate.history.rows import EffectPage, NeedPage, RejectedGroups, RunPage, RunStatus
from keystate.history.schema import OPEN, UNSETTLED
from keystate.messages.records import EffectStatus, Outcome, Risk
from keystate.messages.times import HOUR, format_time, parse_time

router = APIRouter(tags=["Across runs"])

Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=2**53)]
Search = Annotated[str | None, Query(max_length=1000, description="Words that must all be found, in any case.")]

_STATUS_GROUPS = {"open": OPEN, "unsettled": UNSETTLED}


@router.get("/v1/runs", responses=answers(RunPage))
def list_runs(
    access: MayRead,
    scope: str | None = None,
    status: Annotated[
        Literal[RunStatus, "open", "waiting"] | None, Query(description="`open` is all but `ended`.")
    ] = None,
    outcome: Outcome | None = None,
    risk: Risk | None = None,
    label: Annotated[list[str], Query(max_length=20, description="`NAME=VALUE`; all must match.")] = [],  # noqa: B006
    search: Search = None,
    ended_as: EndedAs | None = None,
    ended_since: Annotated[str | None, Query(description="A time, such as `2026-03-01T10:00:00Z`.")] = None,
    failed_hop: Annotated[str | None, Query(description="Only ended runs in which this hop failed.")] = None,
    order: RunOrder = "risk",
    limit: Limit = 50,
    offset: Offset = 0,
) -> Response:
    """Runs, the most at risk or the most recently started first."""
    labels = [_label(text) for text in label]
    scopes = access.scopes(scope)
    wanted = RunFilter(
        scopes=scopes,
        status=status,
        outcome=outcome,
        risk=risk,
        labels=labels,
        search=search,
        ended_as=ended_as,
        ended_since=ended_since and _time(ended_since),
        failed_hop=failed_hop,
    )
    return answer(access.backend.view.runs(wanted, order, limit, offset))


@router.get("/v1/needs", responses=answers(NeedPage))
def list_needs(
    access: MayRead, scope: str | None = None, kind: NeedKind | None = None, limit: Limit = 50, offset: Offset = 0
) -> Response:
    """What waits for a person, oldest first: paused and quarantined runs, approvals, and effects of unknown outcome."""
    return answer(access.backend.view.needs(access.scopes(scope), limit, offset, kind))


@router.get("/v1/effects", responses=answers(EffectPage))
def list_effects(
    access: MayRead,
    scope: str | None = None,
    run: str | None = None,
    status: Annotated[list[Literal[EffectStatus, "open", "unsettled"]], Query()] = [],  # noqa: B006
    name: Annotated[str | None, Query(description="The effect's name in the rules.")] = None,
    key: Annotated[str | None, Query(description="Only effects with this `once_per` key, in any run.")] = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Response:
    """Effects, oldest first."""
    statuses = {each for given in status for each in _STATUS_GROUPS.get(given, (given,))} or None
    return answer(access.backend.view.effects(access.scopes(scope), run, statuses, now(), limit, offset, name, key))


@router.get("/v1/approvals", responses=answers(EffectPage))
def list_approvals(
    access: MayRead, scope: str | None = None, run: str | None = None, limit: Limit = 50, offset: Offset = 0
) -> Response:
    """The effects that wait for a decision, oldest first."""
    return answer(access.backend.view.effects(access.scopes(scope), run, ["planned"], now(), limit, offset))


@router.get("/v1/decisions", responses=answers(Decisions))
def count_decisions(
    access: MayRead,
    reviewer: str,
    scope: str | None = None,
    name: Annotated[str | None, Query(description="The effect's name in the rules.")] = None,
) -> Response:
    """How many approvals a reviewer has decided in the last hour."""
    since, view = now() - HOUR, access.backend.view
    scopes = access.scopes(scope)
    count = sum(view.decisions(reviewer, since, each, name) for each in ([None] if scopes is None else scopes))
    return answer(Decisions(reviewer=reviewer, last_hour=count))


@router.get("/v1/rejected", responses=answers(RejectedPage))
def list_rejected(
    access: MayRead,
    scope: str | None = None,
    run: str | None = None,
    search: Search = None,
    group: Annotated[str | None, Query(description="An `id` from `/v1/rejected/groups`.")] = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Response:
    """Events that could not be taken, with their reasons, newest first."""
    wanted = RejectedFilter(scopes=access.scopes(scope), run=run, search=search, group=group)
    records, total = access.backend.view.rejected(wanted, limit, offset)
    return answer({"rejected": records, "total": total})


@router.get("/v1/rejected/groups", responses=answers(RejectedGroups))
def group_rejected(
    access: MayRead,
    scope: str | None = None,
    run: str | None = None,
    search: Search = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Response:
    """The same, grouped by scope and reason, each with the start of its latest event."""
    wanted = RejectedFilter(scopes=access.scopes(scope), run=run, search=search)
    unscoped = scope is not None and run is None and access.scopes() is None
    return answer(access.backend.view.rejected_groups(wanted, limit, offset, unscoped=unscoped))


def _time(text: str) -> str:
    try:
        return format_time(parse_time(text))
    except ValueError as error:
        raise ApiError(400, f"'ended_since': {error}") from None


def _label(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ApiError(400, f"'label': write it as NAME=VALUE, not {text!r}")
    return name, value
