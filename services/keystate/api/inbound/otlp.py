"""An OTLP export, whichever transport it came by."""

from collections import defaultdict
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
from keystate.messages.log import SpanCount, SpanCounts

Read = Callable[[bytes, Limits], list[Span | Broken]]

_REASONS_TOLD = 3
_MOST_KINDS = 1000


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
        step = StepEvent(scope=next(iter(caller.scopes or ()), ""), run="", name="", agent=agent)
        return not isinstance(caller.admit(step), str)

    def translate(body: bytes) -> list[Translation]:
        reading = Reading(
            limits=backend.limits, scope=scope or None, root_ends_run=backend.root_span_ends_run, may_name=may_name
        )
        found = translate_spans(read(body, backend.limits), reading)
        for (name, kind, skipped), count in found.counts.most_common(_MOST_KINDS):
            counts[name].append(SpanCount(kind=kind, skipped=skipped, count=count))
        return found.events

    counts: dict[str, list[SpanCount]] = defaultdict(list)
    request = await translated(access, where, body, translate)
    request.batch.span_counts = [
        SpanCounts(scope=name, counts=counts[name])
        for name in counts.keys() & backend.sink.scopes.keys()
        if caller.scopes is None or name in caller.scopes
    ]
    rejected = (await take_translated(access, request)).rejected
    if not rejected:
        return signal.response()
    reasons = list(dict.fromkeys(each.reason for each in rejected))[:_REASONS_TOLD]
    told = f"{'; '.join(cut(reason, 500) for reason in reasons)}. GET /v1/rejected has each of them"
    return signal.response(partial_success={signal.rejected: len(rejected), "error_message": told})
