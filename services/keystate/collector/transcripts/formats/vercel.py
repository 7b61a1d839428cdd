"""The parts of the Vercel AI SDK's UI messages and model messages, from version 4 to 6."""

from collections.abc import Hashable
from typing import Any

from keystate.calls import Result, read_result, read_usage
from keystate.collector.transcripts.shapes import Data, field, inner, objects, text
from keystate.collector.transcripts.timeline import Timeline

_OUTPUT_TYPES = ("text", "json", "content", "error-text", "error-json")


def ui_parts(message: Data) -> list[Data]:
    """Version 4 writes each call in `toolInvocations`, and from 4.2 in `parts` as well."""
    parts = objects(message.get("parts"))
    if any(part.get("type") == "tool-invocation" for part in parts):
        return parts
    return parts + [
        {"type": "tool-invocation", "toolInvocation": call} for call in objects(message.get("toolInvocations"))
    ]


def is_approval(message: Data) -> bool:
    return any(part.get("type") == "tool-approval-response" for part in objects(message.get("content")))


def read_part(part: Data, timeline: Timeline, key: Hashable) -> bool:
    kind, call_id = text(part, "type"), text(part, "tool_call_id")
    name, arguments = text(part, "tool_name"), field(part, "input", "args", "raw_input")
    if kind == "tool-invocation" and (call := inner(part, "tool_invocation")):
        result = read_result(call["result"]) if "result" in call else Result()
        timeline.step(text(call, "tool_name"), call.get("args"), result, key)
    elif "state" in part and (kind.startswith("tool-") or kind == "dynamic-tool"):
        timeline.step(name or kind.partition("tool-")[2], arguments, _ui_result(part), key)
    elif kind == "tool-call":
        timeline.call(call_id, name, arguments)
    elif kind == "tool-result":
        timeline.answer(call_id, _model_result(field(part, "output", "result"), part.get("isError") is True), name)
    elif kind == "tool-error":
        timeline.answer(call_id, read_result(part.get("error"), failed=True), name)
    else:
        return kind.startswith(("tool-approval-", "data-"))
    return True


def model_calls(message: Data, timeline: Timeline) -> None:
    """A UI message has token counts only if the application put them in its metadata. They cover all its steps."""
    metadata, seen = inner(message, "metadata"), ("usage", text(message, "id") or timeline.turn)
    if (usage := read_usage(field(metadata, "total_usage", "usage"))) and seen not in timeline.memory:
        timeline.memory[seen] = True
        steps = sum(part.get("type") == "step-start" for part in objects(message.get("parts")))
        timeline.models([], steps or 1, usage, None, text(metadata, "model", "model_id"))


def _ui_result(part: Data) -> Result:
    approval = inner(part, "approval")
    if part["state"] == "output-denied" or approval.get("approved") is False:
        return _denied(approval)
    if part["state"] == "output-error":
        return read_result(field(part, "error_text"), failed=True)
    return read_result(part.get("output")) if part["state"] == "output-available" else Result()


def _model_result(output: Any, failed: bool) -> Result:
    if isinstance(output, dict) and output.get("type") == "execution-denied":
        return _denied(output)
    if isinstance(output, dict) and output.get("type") in _OUTPUT_TYPES and "value" in output:
        return read_result(output["value"], failed or output["type"].startswith("error"))
    return read_result(output, failed)


def _denied(decision: Data) -> Result:
    return Result.denied(text(decision, "reason"))
