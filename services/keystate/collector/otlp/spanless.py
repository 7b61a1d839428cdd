"""Tool calls that have no tool span, and show only in the content of another span.

Most are calls of a tool that does not exist, which a framework refuses before it starts a span.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec import UNSET

from keystate.calls import from_json, read_input, read_result
from keystate.collector.events.fields import LONGEST_ID
from keystate.collector.events.translation import Json, cut
from keystate.collector.otlp import conventions as c
from keystate.collector.otlp.content import error_texts, fitted
from keystate.collector.otlp.spans import Span
from keystate.messages.limits import Limits

IN_PROMPT = re.compile(r"(?:Unknown tool name: |Model tried to call unavailable tool )'([^'\n]{1,200})'")
"""Pydantic AI's and Vercel AI's."""
_LANGGRAPH = re.compile(r"Error: (\S{1,200}) is not a valid tool, try one of")
_SMOLAGENTS = re.compile(r"Unknown tool (\S{1,200}), should be one of")
_LLAMAINDEX = re.compile(
    r"ToolCallResult\(tool_name='([^']{1,200})', tool_kwargs=(.*?), tool_id=.*?(Tool \1 not found\.)", re.DOTALL
)
_ID_KEYS = ("tool_call_id", "toolCallId", "id")
_ARGUMENT_KEYS = ("args", "arguments", "input")


class Found(NamedTuple):
    step: Json
    call_id: str | None = None
    """The model's id for the call, if more than one span may show it."""


def calls_before(span: Span, limits: Limits) -> Iterator[Found]:
    """From the results that a model call was given since the model's last turn."""
    prompt = c.text_of(span, "prompt") or str(span.attributes.get("events", ""))
    if IN_PROMPT.search(prompt) and isinstance(messages := from_json(prompt), list):
        asked = [each for each in messages if isinstance(each, dict) and each.get("event.name") != "gen_ai.choice"]
        latest = [*takewhile(lambda message: message.get("role") != "assistant", reversed(asked))][::-1]
        yield from _refusals(latest, asked[-len(latest) - 1 :], IN_PROMPT, limits)


def calls_within(span: Span, limits: Limits) -> Iterator[Found]:
    """From a span of the framework that is neither a tool's nor a model's."""
    output = c.text_of(span, "output")
    if _LANGGRAPH.search(output):
        returned = from_json(output)
        # The node that runs tools returns only their messages. The graphs around it return the whole history.
        if not any(each.get("type") in ("ai", "human") for each in _objects(returned)):
            yield from _refusals(returned, from_json(c.text_of(span, "input")), _LANGGRAPH, limits)
    elif span.name.startswith("Step ") and (found := _SMOLAGENTS.search(message := error_texts(span)[1])):
        yield Found(_step(found[1], UNSET, message, True, limits))
    elif span.name.endswith(".call_tool") and (found := _LLAMAINDEX.match(output[:2000])):
        yield Found(_step(found[1], found[2], found[3], True, limits))
    elif output.startswith('{"tool_name"') and isinstance(call := from_json(output), dict) and "tool_output" in call:
        # OpenLLMetry marks none of LlamaIndex's spans as a tool's.
        yield Found(_step(str(call["tool_name"]), call.get("tool_kwargs", UNSET), call["tool_output"], False, limits))


def _refusals(results: Any, requests: Any, refusal: re.Pattern[str], limits: Limits) -> Iterator[Found]:
    arguments = {}
    for each in _objects(requests):
        call = each["function"] if isinstance(each.get("function"), dict) else each
        if key := next((key for key in _ARGUMENT_KEYS if key in call), None):
            arguments[_call_id(each)] = call[key]
    for each in _objects(results):
        said = next((each[key] for key in ("result", "response", "output", "content") if key in each), None)
        said = said.get("value") if isinstance(said, dict) else said
        if isinstance(said, str) and (found := refusal.match(said)) and (call_id := _call_id(each)):
            yield Found(_step(found[1], arguments.get(call_id, UNSET), said, True, limits), call_id)


def _step(name: str, arguments: Any, result: Any, failed: bool, limits: Limits) -> Json:
    step = {"type": "step", "name": cut(name, LONGEST_ID)} | read_result(result, failed).fields()
    if "output" in step:
        step["output"] = fitted(step["output"], limits)
    return step if arguments is UNSET else step | {"input": fitted(read_input(arguments), limits)}


def _call_id(data: Json) -> str | None:
    return next((name for key in _ID_KEYS if isinstance(name := data.get(key), str)), None)


def _objects(data: Any) -> Iterator[Json]:
    """`from_json` has bounded the depth."""
    if isinstance(data, dict):
        yield data
    for part in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _objects(part)
