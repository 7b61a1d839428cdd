"""The items of OpenAI's Responses API, which the OpenAI Agents SDK and Codex keep too."""

import re
from typing import Any

from keystate.calls import Result, read_result, read_usage
from keystate.collector.transcripts.shapes import Data, field, inner, objects, text, words
from keystate.collector.transcripts.timeline import Timeline

_ANSWERED_LATER = (
    *("function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call"),
    *("tool_search_call", "program"),
)
_HOSTED = (
    *("mcp_call", "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    "hosted_tool_call",
)
_RESULTS = ("_call_output", "_call_result", "program_output", "tool_search_output")
_OTHERS = ("reasoning", "mcp_list_tools", "item_reference", "compaction")
_WALL_TIME = re.compile(r"^Wall time: (\d+(?:\.\d+)?) seconds$", re.MULTILINE)
"""Codex's. The times of its lines include the wait for an approval."""
_ARGUMENTS = ("arguments", "args", "input", "action", "actions", "operation", "queries", "code", "revised_prompt")


def read(item: Data, timeline: Timeline) -> bool:
    kind, item_id = text(item, "type"), text(item, "id")
    call_id, name = text(item, "call_id", "tool_call_id") or item_id, text(item, "name")
    if item.get("object") == "response":
        _response(item, timeline)
    elif kind in _ANSWERED_LATER or kind == "mcp_approval_request":
        name = name if kind in ("function_call", "custom_tool_call") else name or kind.removesuffix("_call")
        timeline.call(call_id, name, _arguments(item), (item_id, call_id) if item_id else None)
    elif kind in _HOSTED and (request := text(item, "approval_request_id")) and ("asked", request) in timeline.memory:
        timeline.answer(request, _hosted_result(item), name)
    elif kind in _HOSTED:
        timeline.step(name or kind.removesuffix("_call"), _arguments(item), _hosted_result(item), item_id or None)
    elif kind.endswith(_RESULTS):
        took = _WALL_TIME.search(text(item, "output")[:200])
        timeline.answer(call_id, _result(item), name, took and float(took[1]))
    elif kind == "mcp_approval_response":
        if item.get("approve") is False:
            timeline.answer(text(item, "approval_request_id"), Result.denied(text(item, "reason")))
    else:
        return kind in _OTHERS
    if kind == "mcp_approval_request":
        timeline.memory["asked", item_id] = True
    return True


def _response(response: Data, timeline: Timeline) -> None:
    items = objects(response.get("output"))
    if usage := read_usage(response.get("usage")):
        timeline.model(
            ("response", text(response, "id")) if response.get("id") else None,
            model=text(response, "model"),
            finish_reason=text(inner(response, "incomplete_details"), "reason"),
            output="".join(words(item.get("content")) for item in items if item.get("type") == "message"),
            **usage,
        )
    for item in items:
        if not read(item, timeline) and text(item, "type").endswith("_call"):
            timeline.skip(f"the type '{item['type']}'")


def _arguments(item: Data) -> Any:
    given = field(item, *_ARGUMENTS)
    if item["type"] == "web_search_call" and isinstance(given, dict):
        return {name: value for name, value in given.items() if name != "sources"}  # They are its result.
    return given


def _hosted_result(item: Data) -> Result:
    """Most hosted tools show their result only on request, and one that is not shown is not empty."""
    if item.get("error") or item.get("status") == "failed":
        return read_result(item.get("error") or item.get("output"), failed=True)
    output = field(item, "output", "results", "outputs", "result")
    output = inner(item, "action").get("sources") if output is None else output
    return Result() if output is None else read_result(output)


def _result(item: Data) -> Result:
    output = field(item, "output", "content", "result", "tools")
    failed = item.get("status") in ("failed", "error") or item.get("is_error") is True
    if item["type"] == "shell_call_output" and (commands := objects(output)):
        failed = any(inner(each, "outcome").get("exit_code", "timeout") for each in commands if each.get("outcome"))
        output = "".join(text(each, "stdout") + text(each, "stderr") for each in commands)
    elif isinstance(output, dict) and output.keys() == {"content", "success"}:  # As early versions of Codex wrote it.
        output, failed = output["content"], output["success"] is False
    if output is None and item["type"] == "apply_patch_call_output" and not failed:
        return Result()
    return read_result(output, failed)
