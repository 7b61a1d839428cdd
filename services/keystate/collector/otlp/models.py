"""A model's span → the fields of its `model` event."""

import math
import re
from typing import Any

from keystate.calls import from_json, read_usage
from keystate.collector.events.fields import LONGEST_ID
from keystate.collector.events.translation import Json, cut, given
from keystate.collector.otlp import conventions as c
from keystate.collector.otlp.content import WITHHELD, error_of, has_failed, has_raised, longest_text
from keystate.collector.otlp.spans import Span
from keystate.messages.limits import Limits

_NOT_PROVIDERS = ("", "unknown", "langchain", "langgraph", "strands-agents", "gcp.vertex.agent", "crewai")
_VERCEL_API = re.compile(r"\.(?:chat|responses|completion|messages|generative-ai)$")
_RESPONSE_ID = re.compile(r'"id": ?"((?:chatcmpl-|msg_|resp_)[\w-]{1,100})"')
_SHORTEST_UNIQUE_ID = 20
_DEEPEST_TEXT = 8


def model_call_of(span: Span, limits: Limits) -> Json:
    answer, usage = _answer(span), _usage(span)
    failed = has_failed(span) or has_raised(span, has_result=bool(answer or usage))
    providers = (each.lower() for each in c.values_of(span, "provider") if isinstance(each, str))
    provider = next((each for each in providers if each not in _NOT_PROVIDERS), "")
    return usage | given(
        type="model",
        model=cut(c.text_of(span, "model"), LONGEST_ID) or None,
        provider=_VERCEL_API.sub("", provider[:LONGEST_ID]) or None,
        finish_reason=_finish_reason(span, answer),
        output=cut(_text_in(answer), longest_text(limits)) or None,
        cost=_cost(span),
        error=error_of(span, limits) if failed else None,
    )


def response_id(span: Span) -> str | None:
    """What every instrumentation that saw this call knows it by. Local servers give short ids, which repeat."""
    found = _RESPONSE_ID.search(c.text_of(span, "output"))
    name = span.attributes.get(c.ADK_EVENT) or c.text_of(span, "response_id") or (found and found[1])
    is_unique = isinstance(name, str) and len(name) >= _SHORTEST_UNIQUE_ID and any(map(str.isdigit, name))
    return str(name) if is_unique else None


def _usage(span: Span) -> Json:
    if isinstance(details := _data(span.attributes.get(c.LANGFUSE_USAGE)), dict):
        return _langfuse_usage(details)
    fields: tuple[c.Field, ...] = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
    taken, cached, written, made = (_count(span, field) for field in fields)
    # The conventions include the cache in the input. Some instrumentations pass on Anthropic's and Bedrock's counts,
    # which do not, and that shows in the sums.
    cache = (cached or 0) + (written or 0)
    if taken is not None and (cache > taken or _count(span, "total_tokens") == taken + cache + (made or 0)):
        taken += cache
    return given(input_tokens=taken, cached_tokens=cached or None, output_tokens=made)


def _langfuse_usage(details: Json) -> Json:
    """Each of Langfuse's own counts excludes the others: `input` is what `input_cache_read` leaves."""
    if "input" not in details and "output" not in details:
        return read_usage(details)
    counts = {
        name: int(count)
        for name, value in details.items()
        if (count := _number(value)) is not None and "priority" not in name and "ephemeral" not in name
    }

    def total(*words: str) -> int | None:
        parts = [count for name, count in counts.items() if any(word in name for word in words)]
        return sum(parts) if parts else None

    cached = total("cache_read", "cached") or None
    return given(input_tokens=total("input", "cache"), cached_tokens=cached, output_tokens=total("output"))


def _cost(span: Span) -> float | None:
    if isinstance(details := _data(span.attributes.get(c.LANGFUSE_COST)), dict) and details:
        total = _number(details.get("total"))
        return sum(_number(part) or 0 for part in details.values()) if total is None else total
    return next((cost for cost in map(_number, c.values_of(span, "cost")) if cost is not None), None)


def _count(span: Span, field: c.Field) -> int | None:
    return next((int(count) for count in map(_number, c.values_of(span, field)) if count is not None), None)


def _number(value: Any) -> float | None:
    value = _data(value)
    return value if type(value) in (int, float) and 0 <= value < 1e15 and math.isfinite(value) else None


def _answer(span: Span) -> Any:
    """Its messages or its text: from an attribute, an event of the span, or the `events` of Pydantic AI's version 1."""
    details = span.event("gen_ai.client.inference.operation.details").get("gen_ai.output.messages")
    choice = span.event("gen_ai.choice").get("message")
    for found in (*c.values_of(span, "answer"), details, choice):
        if found and found not in WITHHELD:
            return data if isinstance(data := _data(found), list | dict) and _is_message(data) else _plain(found)
    events = _data(span.attributes.get("events"))
    return events[-1] if isinstance(events, list) and events and _is_choice(events[-1]) else None


def _is_choice(event: Any) -> bool:
    return isinstance(event, dict) and event.get("event.name") == "gen_ai.choice"


def _is_message(data: list[Any] | Json) -> bool:
    """A model that answers in JSON has written text, not a message."""
    first = data[0] if isinstance(data, list) and data else data
    return isinstance(first, dict) and ("role" in first or first.keys() <= {"text", "toolUse", "reasoningContent"})


def _plain(found: Any) -> Any:
    return data if isinstance(data := _data(found), str) else found


def _text_in(answer: Any, depth: int = 0) -> str:
    """What the model said, without its reasoning and its tool calls."""
    if isinstance(answer, str) or depth > _DEEPEST_TEXT:
        return answer if isinstance(answer, str) else ""
    if isinstance(answer, list):
        return "".join(_text_in(part, depth + 1) for part in answer)
    if isinstance(answer, dict) and answer.get("type", "text") in ("text", "output_text", "message"):
        return _text_in(next(filter(None, map(answer.get, ("parts", "message", "content", "text"))), None), depth + 1)
    return ""


def _finish_reason(span: Span, answer: Any) -> str | None:
    message = answer[0] if isinstance(answer, list) and answer else answer
    others = (span.event("gen_ai.choice"), message if isinstance(message, dict) else {})
    for said in (*map(_data, c.values_of(span, "finish_reason")), *(each.get("finish_reason") for each in others)):
        reason = said[0] if isinstance(said, list) and said else said
        if isinstance(reason, str) and reason.strip():
            return cut(reason, LONGEST_ID)
    return None


def _data(value: Any) -> Any:
    return from_json(value) if isinstance(value, str) else value
