"""A line of a file → an entry. Unlike a sender, a file may say what keystate itself added to its log."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from keystate.collector.errors import Unreadable
from keystate.collector.events.fields import Fields
from keystate.collector.events.quick import NOT_RECEIVED
from keystate.collector.events.values import as_event, check_event_size, decode_json, encode_json
from keystate.collector.events.wire import as_object, read_event
from keystate.messages.events import GateEvent, Validation
from keystate.messages.limits import Limits
from keystate.messages.log import Entry, Gap, Mark, Rejection, RulesEntry, SpanCount, SpanCounts, Tick

_ADDED_BY_THE_LOG = ("type", "time", "received", "validations", "agent")


def decode_logged(raw: bytes, limits: Limits) -> Entry:
    """A missing `received` is `time`; with neither it is `NOT_RECEIVED`."""
    if len(raw) > limits.request_bytes:
        check_event_size(len(raw), limits)
    data = as_object(decode_json(raw, limits, as_event))
    fields = Fields(data, limits)
    kind = data.get("type")
    if isinstance(kind, str) and kind in _INTERNAL:
        return replace(_INTERNAL[kind](fields), received=_needed(fields, "received", fields.time("received")))
    if len(raw) > limits.event_bytes:
        check_event_size(len(encode_json({k: v for k, v in data.items() if k not in _ADDED_BY_THE_LOG})), limits)
    event = read_event(fields)
    received = fields.time("received")
    if isinstance(event, GateEvent) and data.get("validations") is not None:
        event = replace(event, validations=_converted(data, "validations", tuple[Validation, ...]))
    if received is None:
        received = NOT_RECEIVED if event.time is None else event.time
    return replace(event, received=received)


def _needed(fields: Fields, field: str, given: int | None) -> int:
    if given is None:
        fields.refuse(field, f"A '{fields.data['type']}' line needs it: export the log again")
    return given


def _converted(data: dict[str, Any], field: str, form: Any) -> Any:
    try:
        return msgspec.convert(data.get(field), form)
    except msgspec.ValidationError as error:
        raise Unreadable(f"'{field}' is not as keystate exports it ({error}). Export the log again") from None


def _rules(fields: Fields) -> Entry:
    patterns = _converted(fields.data, "patterns", dict[str, str] | None)
    return RulesEntry(scope=fields.name("scope", "the scope's name"), text=fields.text("text"), patterns=patterns)


def _mark(fields: Fields) -> Entry:
    source, sources = (_needed(fields, field, fields.count(field)) for field in ("source", "sources"))
    if not source < sources <= 100_000:
        fields.refuse("sources", "It counts the partitions of the reports topic, and must be above 'source'")
    return Mark(source=source, sources=sources)


def _gap(fields: Fields) -> Entry:
    return Gap(
        since=_needed(fields, "since", fields.time("since")), grace=_needed(fields, "grace", fields.duration("grace"))
    )


def _rejected(fields: Fields) -> Entry:
    return Rejection(
        reason=fields.text("reason") or "",
        raw=fields.text("raw") or "",
        where=fields.text("where"),
        scope=fields.text("scope"),
        run=fields.text("run"),
    )


def _spans(fields: Fields) -> Entry:
    counts = _converted(fields.data, "counts", list[SpanCount])
    return SpanCounts(scope=fields.name("scope", "the scope's name"), counts=counts)


_INTERNAL: Mapping[str, Callable[[Fields], Entry]] = {
    "rules": _rules,
    "tick": lambda fields: Tick(),
    "mark": _mark,
    "gap": _gap,
    "rejected": _rejected,
    "spans": _spans,
}
