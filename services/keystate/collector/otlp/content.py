"""What the spans of tools and of models have in common: their errors, and content that may be withheld or too large."""

import json
from hashlib import sha256
from typing import Any

import msgspec

from keystate.calls import read_result
from keystate.collector.errors import Unreadable
from keystate.collector.events.translation import Json, cut, given
from keystate.collector.events.values import as_json
from keystate.collector.otlp import conventions as c
from keystate.collector.otlp.spans import ERROR, OK, Span
from keystate.messages.limits import Limits

WITHHELD = ("__REDACTED__", "<redacted>", "[REDACTED]")

_canonical = msgspec.json.Encoder(order="sorted").encode
_LONGEST_TEXT = 2000
_TIMEOUTS = ("timeout", "timedout", "deadlineexceeded")


def has_failed(span: Span) -> bool:
    if span.status == ERROR or c.text_of(span, "status").lower() == "error":
        return True
    return span.status != OK and bool(span.attributes.get(c.ERROR_TYPE))


def has_raised(span: Span, *, has_result: bool) -> bool:
    """A call that recorded an exception and still gave a result has handled it."""
    thrown = span.event("exception")
    escaped = str(thrown.get(c.EXCEPTION_ESCAPED)).lower() == "true"
    return bool(thrown) and span.status != OK and (escaped or not has_result)


def error_texts(span: Span) -> tuple[str, str]:
    """The error's type and its message. Either may be empty."""
    thrown = span.event("exception")
    kind = _text(span.attributes.get(c.ERROR_TYPE) or thrown.get(c.ERROR_TYPE) or thrown.get(c.EXCEPTION_TYPE))
    status = span.message or _text(span.attributes.get(c.LANGFUSE_STATUS))
    # Some statuses only name the type, and some bury the message in a stack trace.
    says_little = not status or status == kind or status.endswith(": ")
    if says_little or "Traceback (most recent" in status:
        return kind, _text(thrown.get(c.EXCEPTION_MESSAGE)) or ("" if says_little else status)
    return kind, status


def error_of(span: Span, limits: Limits, fallback: str | None = None) -> Json:
    kind, message = error_texts(span)
    # MCP's and ADK's `tool_error` is the same for every failure, and would make different errors look alike.
    message = message or fallback or ("" if kind.lower() == "tool_error" else kind)
    error = read_result(message[:100], failed=True).error or {"kind": "tool_error"}
    timed_out = any(word in kind.lower().replace("_", "") for word in _TIMEOUTS)
    return given(kind="timeout" if timed_out else error["kind"], message=cut(message, longest_text(limits)) or None)


def fitted(value: Any, limits: Limits) -> Any:
    """What is too large gives way to its hash and its start, so that the step still counts, also as a repeat."""
    try:
        value = as_json(value, limits, depth=2)
    except Unreadable:
        # Too deep for an event. As text it can still be compared.
        value = json.dumps(value, ensure_ascii=False, sort_keys=True)
    text = _canonical(value)
    if len(text) <= min(limits.value_bytes, limits.event_bytes // 4):
        return value
    start = text[: longest_text(limits)].decode(errors="ignore")
    return {"sha256": sha256(text).hexdigest(), "bytes": len(text), "start": start}


def longest_text(limits: Limits) -> int:
    return max(min(_LONGEST_TEXT, limits.event_bytes // 32), 1)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
