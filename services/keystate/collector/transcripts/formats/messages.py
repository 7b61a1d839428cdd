"""Messages with a role: OpenAI chat, Anthropic, Bedrock Converse and Vercel AI. Also the replies that hold one."""

import re
from typing import Any

from keystate.calls import Result, read_result, read_usage
from keystate.collector.transcripts.formats import anthropic, vercel
from keystate.collector.transcripts.shapes import Data, field, inner, objects, text, words
from keystate.collector.transcripts.timeline import Timeline
from keystate.messages.limits import KIB

_CALL_TYPE = re.compile(r"(?:tool|function)[-_. ]?(?:call|use|invocation|request)|[-_]call$|^(?:tool|action)$", re.I)
_CALL_KEY = re.compile(r"(?:tool|function)_?(?:calls?|uses?|name|invocations?)|tool", re.I)


def read(message: Data, timeline: Timeline) -> bool:
    if choices := objects(message.get("choices")):  # A chat completion.
        message = {**message, **choices[0], **inner(choices[0], "message"), "choices": None}
    elif reply := inner(inner(message, "output"), "message"):  # Converse's response.
        message = {**message, **reply}
    if "role" not in message and not ("content" in message and field(message, "finish_reason")):
        return False
    role, call_id = text(message, "role").lower(), text(message, "tool_call_id", "call_id")
    if isinstance(ids := message.get("tool_call_ids"), list) and ids:  # SWE-agent's.
        call_id = str(ids[0])
    is_result, before = role in ("tool", "function"), timeline.found
    if not is_result:
        _model_call(message, timeline)
        function_calls(message, timeline)
    if not (is_result and call_id):
        read_parts(message, timeline, has_calls=timeline.found > before)
    if is_result and timeline.found == before and not vercel.is_approval(message):
        failed = field(message, "is_error") is True or message.get("status") == "error"
        timeline.answer(call_id, read_result(field(message, "content", "output"), failed), text(message, "name"))
    if refusal := message.get("refusal"):
        timeline.step("reply", None, Result(error={"kind": "refusal", "message": str(refusal)[:KIB]}))
    if timeline.found == before and role == "assistant":
        skip_calls_in({name: value for name, value in message.items() if name not in ("content", "parts")}, timeline)
    return True


def function_calls(message: Data, timeline: Timeline) -> None:
    """Chat Completions has `tool_calls`, and once had `function_call`."""
    calls = field(message, "tool_calls") or []
    older = field(message, "function_call")
    for call in [*(calls if isinstance(calls, list) else [calls]), *([older] if older else [])]:
        if not isinstance(call, dict):
            timeline.skip("a tool call that is no object")
            continue
        function = inner(call, "function", "custom") or call
        arguments = field(function, "arguments", "args", "input", "parameters")
        timeline.call(text(call, "call_id", "id", "tool_call_id"), text(function, "name", "tool_name"), arguments)


def read_parts(message: Data, timeline: Timeline, *, has_calls: bool = False) -> None:
    """With `has_calls` the message's calls have been read from `tool_calls`, and its parts only repeat them."""
    message_id = text(message, "id")
    for number, part in enumerate(objects(message.get("content")) + vercel.ui_parts(message)):
        if has_calls and part.get("type") in ("tool_use", "tool_call", "tool-call", "function_call"):
            continue
        key = (message_id, number, text(inner(part, "tool_invocation") or part, "tool_call_id")) if message_id else None
        if not (anthropic.read_part(part, timeline, message_id) or vercel.read_part(part, timeline, key)):
            skip_calls_in(part, timeline)


def skip_calls_in(value: Any, timeline: Timeline, depth: int = 4) -> None:
    """Counts what looks like a call in a form that no reader knows, or its run would pass for one without steps."""
    if isinstance(value, list):
        for item in objects(value):
            skip_calls_in(item, timeline, depth)
    elif isinstance(value, dict) and depth:
        if _CALL_TYPE.search(kind := text(value, "type")):
            timeline.skip(f"the type '{kind}'")
        elif key := next((key for key in value if _CALL_KEY.fullmatch(key) and value[key]), None):
            for _ in objects(value[key]) or [key]:
                timeline.skip(f"the field '{key}'")
        else:
            skip_calls_in([item for item in value.values() if isinstance(item, dict)], timeline, depth - 1)
            skip_calls_in([item for items in value.values() for item in objects(items)], timeline, depth - 1)


def _model_call(message: Data, timeline: Timeline) -> None:
    """Only a message with token counts records one. Any other reply may be an example that a person wrote."""
    if usage := read_usage(field(message, "usage", "usage_metadata")):
        timeline.model(
            ("reply", text(message, "id")) if message.get("id") else None,
            model=text(message, "model", "model_id") or text(inner(message, "response"), "model_id"),
            finish_reason=text(message, "finish_reason", "stop_reason"),
            output=words(message.get("content")),
            **usage,
        )
    else:
        vercel.model_calls(message, timeline)
