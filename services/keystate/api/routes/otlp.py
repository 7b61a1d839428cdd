"""OTLP over HTTP. An answer is in the request's own encoding, and a failure is a google.rpc.Status."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.routing import APIRoute
from google.protobuf.json_format import MessageToDict

from keystate.api.access.guard import Access, MaySend
from keystate.api.answers import answer
from keystate.api.inbound.bodies import read_body
from keystate.api.inbound.otlp import SIGNALS, export
from keystate.api.inbound.statuses import TURNED_AWAY, turned_away
from keystate.api.openapi import Responses
from keystate.collector.cloudevents import media_type

_PROTOBUF = "application/x-protobuf"
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_STATUS = {
    "type": "object",
    "description": "A google.rpc.Status. `error` is its message again, as on every other route.",
    "properties": {"code": {"type": "integer"}, "message": {"type": "string"}, "error": {"type": "string"}},
    "required": ["error"],
}
_FAILURES = {
    400: "The body cannot be read. Do not send it again.",
    401: "A token is needed.",
    403: "The token may not send events.",
    413: "The body is over the limit.",
    415: "The Content-Encoding is not supported.",
    429: "Over the rate limit. Send it again after Retry-After.",
    503: "The storage cannot be used just now. Send it again.",
    504: "It may not have been stored. Send it again.",
}
_TOOL = {"key": "gen_ai.tool.name", "value": {"stringValue": "get_weather"}}
_SPAN = {"traceId": "5b8efff798038103d269b633813fc60c", "spanId": "eee19b7ec3c1b174", "attributes": [_TOOL]}

ScopeParameter = Annotated[str | None, Query(description="The scope of spans that have no `keystate.scope` attribute.")]


class _OtlpRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Around the dependencies too, so that a refused token is also told in OTLP's way."""
        handle = super().get_route_handler()

        async def handle_as_otlp(request: Request) -> Response:
            try:
                return await handle(request)
            except TURNED_AWAY as error:
                http, headers, status = turned_away(error)
            if _is_protobuf(request):
                return Response(status.SerializeToString(), http, headers, _PROTOBUF)
            return answer(MessageToDict(status) | {"error": status.message}, http, headers)

        return handle_as_otlp


def _described(key: str, count: str, example: list[Any]) -> dict[str, Any]:
    def content(schema: dict[str, Any], **more: Any) -> dict[str, Any]:
        return {"application/json": {"schema": schema, **more}, _PROTOBUF: _BINARY}

    partial = {"type": "object", "properties": {count: {"type": "string"}, "errorMessage": {"type": "string"}}}
    request = {"type": "object", "properties": {key: {"type": "array", "items": {"type": "object"}}}}
    responses: Responses = {
        status: {"description": why, "content": content(_STATUS)} for status, why in _FAILURES.items()
    }
    responses[200] = {
        "description": "Its events are durable. `partialSuccess` tells of those that were rejected.",
        "content": content({"type": "object", "properties": {"partialSuccess": partial}}),
    }
    body = {"required": True, "content": content(request, example={key: example})}
    return {"responses": responses, "openapi_extra": {"requestBody": body}}


router = APIRouter(tags=["Other ways in"], route_class=_OtlpRoute)


@router.post("/v1/traces", **_described("resourceSpans", "rejectedSpans", [{"scopeSpans": [{"spans": [_SPAN]}]}]))
async def export_traces(request: Request, access: MaySend, scope: ScopeParameter = None) -> Response:
    """OTLP. Tool spans become steps, model spans model calls, and evaluation results reports. Others are counted."""
    return await _export(request, access, "traces", scope)


@router.post("/v1/logs", **_described("resourceLogs", "rejectedLogRecords", []))
async def export_logs(request: Request, access: MaySend, scope: ScopeParameter = None) -> Response:
    """OTLP. Evaluation results become reports. Other log records are skipped."""
    return await _export(request, access, "logs", scope)


async def _export(request: Request, access: Access, signal: str, scope: str | None) -> Response:
    body, protobuf = await read_body(request, access.backend.limits.request_bytes), _is_protobuf(request)
    response = await export(access, SIGNALS[signal], f"POST /v1/{signal}", body, scope, protobuf)
    return Response(response.SerializeToString(), media_type=_PROTOBUF) if protobuf else answer(MessageToDict(response))


def _is_protobuf(request: Request) -> bool:
    return media_type(request.headers.get("content-type", "")) in (_PROTOBUF, "application/protobuf")
