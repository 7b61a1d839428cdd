"""A request that is turned away, as gRPC and OTLP tell it."""

from typing import NamedTuple

from google.rpc import code_pb2 as codes  # type: ignore[import-untyped]
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

from keystate.api.errors import ApiError
from keystate.api.ports import Unanswered, Unavailable
from keystate.messages.secrets import masked_text

TURNED_AWAY = (ApiError, Unavailable, Unanswered)

_CODES = {
    401: codes.UNAUTHENTICATED,
    403: codes.PERMISSION_DENIED,
    413: codes.RESOURCE_EXHAUSTED,
    429: codes.RESOURCE_EXHAUSTED,
    503: codes.UNAVAILABLE,
    504: codes.DEADLINE_EXCEEDED,
}


class TurnedAway(NamedTuple):
    http: int
    headers: dict[str, str]
    status: Status


def turned_away(error: ApiError | Unavailable | Unanswered) -> TurnedAway:
    if isinstance(error, ApiError):
        http, text, headers = error.status_code, error.detail, dict(error.headers or {})
    elif isinstance(error, Unavailable):
        http, text, headers = 503, f"{error}. Send the events again, with the same ids", {"Retry-After": "1"}
    else:
        http, text, headers = 504, f"{error}. Do not act: ask again with the same id", {}
    status = Status(code=_CODES.get(http, codes.INVALID_ARGUMENT), message=masked_text(text))
    # By this an OTLP exporter tells a rate limit, which it should retry, from a request that is too large.
    if (seconds := headers.get("Retry-After", "")).isdecimal():
        status.details.add().Pack(RetryInfo(retry_delay={"seconds": int(seconds)}))
    return TurnedAway(http, headers, status)
