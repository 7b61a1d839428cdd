"""The bodies that routes answer with, beside those of the view."""

from collections.abc import Mapping, Sequence

import msgspec
from fastapi import Response
from msgspec import Struct

from keystate.api.ports import Health
from keystate.executor.results import Result
from keystate.history.rows import Counts
from keystate.messages.records import ActionRecord, Record, RejectedRecord
from keystate.slo import ObjectiveReport

_encode = msgspec.json.Encoder().encode


def answer(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(_encode(body), status, headers, "application/json")


class Failure(Struct, kw_only=True):
    """What went wrong, and what to do about it."""

    error: str


class RejectedEvent(Struct, kw_only=True):
    index: int
    reason: str


class Receipt(Struct, kw_only=True, omit_defaults=True):
    """What became of a request's events. `records` comes with `wait=true`, and `error` when none could be taken."""

    accepted: int
    rejected: list[RejectedEvent]
    records: Sequence[Record] | None = None
    error: str | None = None
    followed: Sequence[Record] | None = None
    """With `follow`: what `POST /v1/records` would answer next. Left out if that is more than a page."""


class RecordPage(Struct, kw_only=True):
    """Records in order. Pass `next` as `after` for more; it is null on the last page."""

    records: list[Record]
    next: int | None


class RecordsOfRuns(Struct, kw_only=True):
    """With `more`, ask again from where these end. `refused_scopes` are those that the token is not for."""

    records: list[Record]
    more: bool
    refused_scopes: list[str]


class Actions(Struct, kw_only=True):
    actions: list[ActionRecord]


class Deliveries(Struct, kw_only=True):
    deliveries: list[Result]


class RejectedPage(Struct, kw_only=True):
    rejected: list[RejectedRecord]
    total: int


class Decisions(Struct, kw_only=True):
    reviewer: str
    last_hour: int


class Objectives(Struct, kw_only=True):
    objectives: list[ObjectiveReport]


class ServerStatus(Health, kw_only=True):
    version: str
    scopes: dict[str, Counts]
