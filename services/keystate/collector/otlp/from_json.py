"""OTLP/JSON requests → spans. It differs from protobuf's own JSON, above all in writing ids as hex."""

import base64
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Raw, Struct

from keystate.collector.errors import Unreadable
from keystate.collector.events.body import split_body
from keystate.collector.otlp.conventions import is_read
from keystate.collector.otlp.spans import (
    ERROR,
    OK,
    SERVER,
    Attributes,
    Broken,
    Span,
    SpanEvent,
    check_count,
    log_record,
)
from keystate.messages.limits import Limits

Form = TypeVar("Form")
Nanoseconds = Annotated[int, Meta(ge=0)]

_STATUS_NAMES = {"STATUS_CODE_UNSET": 0, "STATUS_CODE_OK": OK, "STATUS_CODE_ERROR": ERROR}
_ANY_HALF = re.compile(rb"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)


class _Part(Struct, rename="camel", gc=False):
    """Any field may be null, which protobuf's JSON reads as left out."""


class _Value(_Part):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: "_Values | None" = None
    kvlist_value: "_Pairs | None" = None


class _Pair(_Part):
    key: str = ""
    value: _Value | None = None


class _Values(_Part):
    values: list[_Value] | None = None


class _Pairs(_Part):
    values: list[_Pair] | None = None


class _Described(_Part):
    attributes: list[_Pair] | None = None


class _Event(_Described):
    name: str | None = None
    time_unix_nano: Nanoseconds | None = None


class _Status(_Part):
    code: int | Literal["STATUS_CODE_UNSET", "STATUS_CODE_OK", "STATUS_CODE_ERROR"] | None = None
    message: str | None = None


class _Span(_Described):
    trace_id: str | None = None
    span_id: str | None = None
    parent_span_id: str | None = None
    name: str | None = None
    kind: int | str | None = None
    start_time_unix_nano: Nanoseconds | None = None
    end_time_unix_nano: Nanoseconds | None = None
    status: _Status | None = None
    events: list[_Event] | None = None


class _Log(_Described):
    trace_id: str | None = None
    span_id: str | None = None
    event_name: str | None = None
    time_unix_nano: Nanoseconds | None = None
    observed_time_unix_nano: Nanoseconds | None = None


class _Named(_Part):
    name: str | None = None


class _Library(_Part):
    scope: _Named | None = None
    spans: list[Raw] | None = None
    log_records: list[Raw] | None = None


class _Group(_Part):
    resource: _Described | None = None
    scope_spans: list[_Library] | None = None
    scope_logs: list[_Library] | None = None


def read_traces(body: bytes, limits: Limits) -> list[Span | Broken]:
    """Raises `Unreadable`."""
    found = [
        (raw, resource, (library.scope and library.scope.name) or "")
        for group, resource in _groups(body, "resourceSpans", limits)
        for library in group.scope_spans or ()
        for raw in library.spans or ()
    ]
    return _read_each(found, _span, limits)


def read_logs(body: bytes, limits: Limits) -> list[Span | Broken]:
    """Raises `Unreadable`."""
    found = [
        (raw, resource, "")
        for group, resource in _groups(body, "resourceLogs", limits)
        for library in group.scope_logs or ()
        for raw in library.log_records or ()
    ]
    return _read_each(found, _log, limits)


def _groups(body: bytes, key: str, limits: Limits) -> Iterable[tuple[_Group, Attributes]]:
    """Takes several requests too, one a line, as the Collector's file exporter writes them."""
    if _ANY_HALF.search(body):
        # JavaScript's SDK cuts a long attribute even inside an emoji, which must not cost the span.
        body = _ESCAPES.sub(lambda found: found[1] or rb"\ufffd", body)
    for part in split_body(body, limits):
        request = _decode(part, dict[str, Raw], "the body")
        if request and key not in request:
            raise Unreadable(f"the body has no '{key}'. Send an OTLP export request, with its keys in lowerCamelCase")
        groups = _decode(request.get(key, b"[]"), list[_Group] | None, f"'{key}'") or ()  # type: ignore[arg-type]
        check_count(len(groups), limits)
        for group in groups:
            yield group, _attributes(group.resource or _Described())


def _read_each(
    found: list[tuple[Raw, Attributes, str]], read: Callable[[Raw, Attributes, str], Span], limits: Limits
) -> list[Span | Broken]:
    check_count(len(found), limits)
    spans: list[Span | Broken] = []
    for raw, resource, library in found:
        try:
            spans.append(read(raw, resource, library))
        except Unreadable as error:
            spans.append(Broken(bytes(raw), str(error)))
    return spans


def _span(raw: Raw, resource: Attributes, library: str) -> Span:
    span = _decode(raw, _Span, "the span")
    status = span.status or _Status()
    return Span(
        trace_id=_hex(span.trace_id),
        span_id=_hex(span.span_id),
        parent_id=_hex(span.parent_span_id),
        library=library,
        is_server=span.kind in (SERVER, "SPAN_KIND_SERVER"),
        start=span.start_time_unix_nano or 0,
        name=span.name or "",
        end=span.end_time_unix_nano or 0,
        status=_STATUS_NAMES[status.code] if isinstance(status.code, str) else status.code or 0,
        message=status.message or "",
        attributes=_attributes(span),
        resource=resource,
        events=[
            SpanEvent(name=event.name or "", time=event.time_unix_nano or 0, attributes=_attributes(event))
            for event in span.events or ()
        ],
    )


def _log(raw: Raw, resource: Attributes, _: str) -> Span:
    record = _decode(raw, _Log, "the log record")
    time = record.time_unix_nano or record.observed_time_unix_nano or 0
    event = SpanEvent(name=record.event_name or "", time=time, attributes=_attributes(record))
    return log_record(_hex(record.trace_id), _hex(record.span_id), event, resource)


def _decode(raw: bytes | Raw, form: type[Form], what: str) -> Form:
    try:
        # Not strict, since 64-bit integers come as text.
        return msgspec.json.decode(raw, type=form, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreadable(
            f"{what} is not OTLP/JSON: {str(error)[:300]}. Protobuf needs the Content-Type application/x-protobuf"
            if what == "the body"
            else f"{what} is not OTLP/JSON: {str(error)[:300]}. Write it as the OTLP specification does"
        ) from None
    except RecursionError:
        raise Unreadable(f"{what} is nested too deeply. Flatten its attributes") from None


def _hex(written: str | None) -> str:
    """Also takes base64, which is what protobuf's own JSON printers write."""
    if written and written.endswith("="):
        with suppress(ValueError):
            return base64.b64decode(written, altchars=b"-_", validate=True).hex()
    return (written or "").lower()


def _attributes(part: _Described) -> Attributes:
    try:
        return {pair.key: _plain(pair.value) for pair in part.attributes or () if is_read(pair.key)}
    except RecursionError:
        raise Unreadable("an attribute is nested too deeply. Flatten it") from None


def _plain(value: _Value | None) -> Any:
    if value is None:
        return None
    if value.array_value is not None:
        return [_plain(item) for item in value.array_value.values or ()]
    if value.kvlist_value is not None:
        return {pair.key: _plain(pair.value) for pair in value.kvlist_value.values or ()}
    scalars = (value.string_value, value.int_value, value.double_value, value.bool_value, value.bytes_value)
    return next((scalar for scalar in scalars if scalar is not None), None)
