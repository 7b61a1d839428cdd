"""A tool's span → the fields of its step."""

from typing import Any

from msgspec import UNSET

from keystate.calls import Result, from_json, is_interrupt, read_function_response, read_input, read_result
from keystate.collector.events.fields import LONGEST_ID
from keystate.collector.events.translation import Json, cut, given
from keystate.collector.otlp import conventions as c
from keystate.collector.otlp.content import WITHHELD, error_of, error_texts, fitted, has_failed, has_raised
from keystate.collector.otlp.spans import Span
from keystate.messages.limits import Limits

_NAME_PREFIXES = ("execute_tool ", "MCP send ", "tools/call ")
_NEVER_RESUMED = ("ParentCommand", "CallDeferred")
"""These end the call without a result, as a handoff or for another program to answer. No second span follows."""


def step_of(span: Span, limits: Limits) -> Json | None:
    """None for a call that was interrupted: the span of its resumption is the step."""
    arguments, returned = _content(span)
    failed = has_failed(span) or has_raised(span, has_result=returned is not UNSET)
    result = _result(span, returned, failed=False)
    name = _name(span)
    step = given(type="step", name=cut(name, LONGEST_ID) or None)
    if arguments is not UNSET:
        step["input"] = fitted(read_input(arguments, tool=name), limits)
    if interrupt := _interrupt(span):
        return step if any(each in interrupt for each in _NEVER_RESUMED) else None
    if result.interrupted or _is_paused_by_strands(span, failed):
        return None
    if failed:
        reported = result.error or _result(span, returned, failed=True).error or {}
        if not (result.error and reported.get("message")):
            return step | {"error": error_of(span, limits, reported.get("message"))}
    if result.error:
        return step | {"error": result.error}
    return step if result.output is UNSET else step | {"output": fitted(result.output, limits)}


def _name(span: Span) -> str:
    name = span.name.removesuffix(".tool")
    for prefix in _NAME_PREFIXES:
        name = name.removeprefix(prefix)
    return c.text_of(span, "tool") or name


def _content(span: Span) -> tuple[Any, Any]:
    """Content that was withheld is left out, or every call would repeat the one before."""
    arguments, returned = [*c.values_of(span, "input")], [*c.values_of(span, "output")]
    if span.attributes.get(c.ADK_INPUT) == span.attributes.get(c.ADK_OUTPUT) == "{}":
        arguments.remove("{}")
        returned.remove("{}")
    # Strands writes them as events of the span.
    arguments.append(span.event("gen_ai.tool.message").get("content", UNSET))
    returned.append(span.event("gen_ai.choice").get("message", UNSET))
    return (UNSET if arguments[0] in WITHHELD else arguments[0]), (UNSET if returned[0] in WITHHELD else returned[0])


def _result(span: Span, returned: Any, *, failed: bool) -> Result:
    if returned is UNSET:
        return Result()
    if returned is span.attributes.get(c.ADK_OUTPUT):
        return read_function_response(returned, failed)
    if _is_from_strands(span) and isinstance(returned, str):  # It records the content of a Bedrock result alone.
        returned = {"toolUseId": "", "content": from_json(returned)}
    return read_result(returned, failed)


def _interrupt(span: Span) -> str | None:
    """The name of the exception that paused the call, or the start of its text."""
    said = (span.attributes.get(c.PYDANTIC_DEFERRAL), *error_texts(span))
    return next((text[:60] for text in said if isinstance(text, str) and is_interrupt(text)), None)


def _is_paused_by_strands(span: Span, failed: bool) -> bool:
    """It gives a status to every call that has a result."""
    return span.library.startswith("strands") and not failed and not c.text_of(span, "status")


def _is_from_strands(span: Span) -> bool:
    return span.library.startswith("strands") or c.text_of(span, "provider") == "strands-agents"
