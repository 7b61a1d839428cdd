"""A tool's span → the fields of its step."""

import json
from collections.abc import Iterable
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec

from keystate.collector.errors import Unreadable
from keystate.collector.events.fields import LONGEST_ID
from keystate.collector.events.translation import Json, cut, given
from keystate.collector.events.values import as_json, decode_json
from keystate.collector.otlp import conventions as c
from keystate.collector.otlp.spans import ERROR, OK, Attributes, Span
from keystate.messages.limits import Limits

_canonical = msgspec.json.Encoder(order="sorted").encode
_REDACTED = "__REDACTED__"
# Google's ADK adds this span beside those of the tools that it called at once.
_MERGED = "(merged tools)"
_LONGEST_TEXT = 2000


def is_tool_call(span: Span) -> bool:
    attributes = span.attributes
    if attributes.get(c.GEN_AI_TOOL) == _MERGED:
        return False
    return (
        attributes.get(c.OPERATION, "execute_tool" if c.GEN_AI_TOOL in attributes else None) == "execute_tool"
        or attributes.get(c.OPENINFERENCE_KIND) in ("TOOL", "tool")
        or c.VERCEL_TOOL in attributes
    )


def step_of(span: Span, limits: Limits) -> Json:
    name = _first_text(span.attributes, c.TOOL_NAMES) or span.name.removeprefix("execute_tool ")
    step = given(type="step", name=cut(name, LONGEST_ID) or None, error=_error(span, limits))
    # Content that was withheld is left out, or every call would repeat the one before.
    if span.attributes.get(c.ADK_INPUT) == span.attributes.get(c.ADK_OUTPUT) == "{}":
        return step
    for field, keys in (("input", c.INPUTS), ("output", c.OUTPUTS)):
        key = next((key for key in keys if key in span.attributes), None)
        if key is not None and span.attributes[key] != _REDACTED:
            step[field] = _fitted(_structured(span.attributes[key], limits), limits)
    return step


def agent_of(span: Span) -> str | None:
    """Never from a parent span, which may come in any request: an event must not depend on how spans were batched."""
    name = _first_text(span.attributes, c.AGENT_NAMES) or _first_text(span.resource, (*c.AGENT_NAMES, c.SERVICE))
    return cut(name, LONGEST_ID) if name and not name.startswith("unknown_service") else None


def has_failed(span: Span) -> bool:
    return span.status == ERROR or (span.status != OK and bool(span.attributes.get(c.ERROR_TYPE)))


def _error(span: Span, limits: Limits) -> Json | None:
    if not has_failed(span):
        return None
    thrown = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
    kind = _first_text(span.attributes | thrown, (c.ERROR_TYPE, c.EXCEPTION_TYPE))
    message = span.message or _first_text(thrown, (c.EXCEPTION_MESSAGE,)) or kind
    timed_out = any(word in kind.lower().replace("_", "") for word in ("timeout", "timedout", "deadlineexceeded"))
    return given(kind="timeout" if timed_out else "tool_error", message=cut(message, _longest_text(limits)) or None)


def _first_text(attributes: Attributes, keys: Iterable[str]) -> str:
    return next((text for key in keys if isinstance(text := attributes.get(key), str) and text), "")


def _structured(value: Any, limits: Limits) -> Any:
    """Attributes are mostly JSON in a string. Read, `[]` is an empty result, and the order of keys does not count."""
    if isinstance(value, str) and (value.lstrip().startswith(("{", "[", '"')) or value == "null"):
        with suppress(Unreadable):
            return as_json(decode_json(value.encode(), limits), limits, depth=2)
        return value
    try:
        return as_json(value, limits, depth=2)
    except Unreadable:
        # Too deep, or not finite. As text it can still be compared.
        return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _fitted(value: Any, limits: Limits) -> Any:
    """What is too large gives way to its hash and its start, so that the step still counts, also as a repeat."""
    text = _canonical(value)
    if len(text) <= min(limits.value_bytes, limits.event_bytes // 4):
        return value
    start = text[: _longest_text(limits)].decode(errors="ignore")
    return {"sha256": sha256(text).hexdigest(), "bytes": len(text), "start": start}


def _longest_text(limits: Limits) -> int:
    return max(min(_LONGEST_TEXT, limits.event_bytes // 32), 1)
