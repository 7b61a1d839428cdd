"""What the executor hands to a runtime to store."""

from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

MessageKind = Literal["instruction", "page", "update", "refresh", "resolve"]
ResultStatus = Literal["delivered", "grouped", "dropped", "rerouted", "failed", "unrouted"]


class Result(Struct, kw_only=True, omit_defaults=True, gc=False):
    """What became of one message on one channel."""

    time: str
    action: str
    scope: str | None
    run: str | None
    channel: str | None
    message: MessageKind
    status: ResultStatus
    attempts: int = 0
    detail: str | None = None
    page: str | None = None
    """The page that a grouped action joined."""
    source: int = 0


class Change(NamedTuple):
    """One entry of the executor's stored map. A `value` of None deletes it."""

    source: int
    key: str
    value: bytes | None


class Progress(NamedTuple):
    """Once `changes` are stored, the input up to and including each source's position is never needed again."""

    positions: dict[int, int]
    changes: list[Change]
    results: list[Result]


encode_result = msgspec.json.Encoder().encode
decode_result = msgspec.json.Decoder(Result).decode
