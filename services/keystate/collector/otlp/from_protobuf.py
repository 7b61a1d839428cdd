"""OTLP requests in protobuf → spans."""

import base64
from collections.abc import Iterable
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from keystate.collector.otlp.conventions import is_read
from keystate.collector.otlp.spans import SERVER, Attributes, Broken, Span, SpanEvent, check_count, log_record
from keystate.collector.protobuf.parse import parse_message
from keystate.messages.limits import Limits

_EVENT_NAME_FIELD = 12


def read_traces(body: bytes, limits: Limits) -> list[Span | Broken]:
    """Raises `Unreadable`."""
    groups = parse_message(ExportTraceServiceRequest, body, limits).resource_spans
    check_count(sum(len(library.spans) for group in groups for library in group.scope_spans), limits)
    spans: list[Span | Broken] = []
    for group in groups:
        resource = _attributes(group.resource.attributes)
        spans += (
            Span(
                trace_id=span.trace_id.hex(),
                span_id=span.span_id.hex(),
                parent_id=span.parent_span_id.hex(),
                library=library.scope.name,
                is_server=span.kind == SERVER,
                start=span.start_time_unix_nano,
                name=span.name,
                end=span.end_time_unix_nano,
                status=span.status.code,
                message=span.status.message,
                attributes=_attributes(span.attributes),
                resource=resource,
                events=[
                    SpanEvent(name=event.name, time=event.time_unix_nano, attributes=_attributes(event.attributes))
                    for event in span.events
                ],
            )
            for library in group.scope_spans
            for span in library.spans
        )
    return spans


def read_logs(body: bytes, limits: Limits) -> list[Span | Broken]:
    """Raises `Unreadable`."""
    groups = parse_message(ExportLogsServiceRequest, body, limits).resource_logs
    check_count(sum(len(library.log_records) for group in groups for library in group.scope_logs), limits)
    spans: list[Span | Broken] = []
    for group in groups:
        resource = _attributes(group.resource.attributes)
        for record in (record for library in group.scope_logs for record in library.log_records):
            time = record.time_unix_nano or record.observed_time_unix_nano
            event = SpanEvent(name=_event_name(record), time=time, attributes=_attributes(record.attributes))
            spans.append(log_record(record.trace_id.hex(), record.span_id.hex(), event, resource))
    return spans


def _event_name(record: LogRecord) -> str:
    """opentelemetry-proto knows the field from 1.35 on, and the exporters beside an agent's SDK pin older ones."""
    if hasattr(record, "event_name"):
        return record.event_name
    unknown = UnknownFieldSet(record)
    names = (unknown[at].data for at in range(len(unknown)) if unknown[at].field_number == _EVENT_NAME_FIELD)
    return next((name.decode(errors="replace") for name in names if isinstance(name, bytes)), "")


def _attributes(pairs: Iterable[KeyValue]) -> Attributes:
    return {pair.key: _plain(pair.value) for pair in pairs if is_read(pair.key)}


def _plain(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "string_value" | "bool_value" | "int_value" | "double_value" as kind:
            return getattr(value, kind)
        case "array_value":
            return [_plain(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _plain(pair.value) for pair in value.kvlist_value.values}
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return None
