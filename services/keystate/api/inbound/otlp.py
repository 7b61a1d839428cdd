"""An OTLP export, whichever transport it came by."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from keystate.api.access.guard import Access
from keystate.api.inbound.translated import take_translated, translated
from keystate.collector.events.translation import Translation, cut
from keystate.collector.otlp import from_json, from_protobuf
from keystate.collector.otlp.events import Reading, translate_spans
from keystate.collector.otlp.spans import Broken, Span
from keystate.messages.events import StepEvent
from keystate.messages.limits import Limits

Read = Callable[[bytes, Limits], list[Span | Broken]]

_REASONS_TOLD = 3


class Signal(NamedTuple):
    read_json: Read
    read_protobuf: Read
    response: Callable[..., Message]
    rejected: str
    """The response's field for how many were rejected."""


SIGNALS = {
    "traces": Signal(from_json.read_traces, from_protobuf.read_traces, ExportTraceServiceResponse, "rejected_spans"),
    "logs": Signal(from_json.read_logs, from_protobuf.read_logs, ExportLogsServiceResponse, "rejected_log_records"),
}


async def export(access: Access, signal: Signal, where: str, body: bytes, scope: str | None, protobuf: bool) -> Message:
    """Gives the signal's response. Raises `ApiError`, `Unavailable` or `Unanswered`."""
    backend, caller = access.backend, access.caller
    read = signal.read_protobuf if protobuf else signal.read_json

    @cache
    def may_name(agent: str) -> bool:
        return caller.admit(StepEvent(scope=next(iter(caller.scopes or ()), ""), run="", name="", agent=agent)) is None

    def translate(body: bytes) -> list[Translation]:
        reading = Reading(
            limits=backend.limits, scope=scope or None, root_ends_run=backend.root_span_ends_run, may_name=may_name
        )
        return translate_spans(read(body, backend.limits), reading).events

    rejected = (await take_translated(access, await translated(access, where, body, translate))).rejected
    if not rejected:
        return signal.response()
    reasons = list(dict.fromkeys(each.reason for each in rejected))[:_REASONS_TOLD]
    told = f"{'; '.join(cut(reason, 500) for reason in reasons)}. GET /v1/rejected has each of them"
    return signal.response(partial_success={signal.rejected: len(rejected), "error_message": told})
