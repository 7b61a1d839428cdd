"""The wrappers that frameworks put around a tool's result. They hold call ids and timings, which would hide a repeat.

Each is recognised by its whole shape, so that a user's data that shares a key or two with one is left alone.
"""

import re
from typing import Any, NamedTuple

from keystate.calls.text import as_text

Data = dict[str, Any]


class Opened(NamedTuple):
    content: Any
    failed: bool = False
    is_final: bool = False
    """The envelope has given its verdict, so the content is not searched for errors."""


_OBJECT_FIELDS = {
    "ToolMessage": ("content", "tool_call_id", "status"),
    "Command": ("graph", "update", "resume", "goto"),
    "CallToolResult": ("content", "structuredContent", "structured_content", "isError", "is_error"),
    "TextContent": ("type", "text"),
}
_COMMAND_KEYS = {*_OBJECT_FIELDS["Command"]}
_MCP_KEYS = {*_OBJECT_FIELDS["CallToolResult"], "_meta", "meta", "resultType", "result_type", "data"}
_MESSAGE_KEYS = {
    *("content", "tool_call_id", "tool_use_id", "toolUseId", "call_id", "status", "is_error", "type", "role", "name"),
    *("id", "artifact", "additional_kwargs", "response_metadata", "metadata", "cache_control"),
}
_TEXT_TYPES = ("text", "input_text", "output_text")
_TEXT_KEYS = {"type", "text", "annotations", "_meta", "meta", "id", "index", "citations", "cache_control", "extras"}
_MEDIA_TYPES = ("image", "audio", "resource", "resource_link")
_SHELL_HEADER = re.compile(
    r"(?:(?:Chunk ID: |Wall time: |Exit code: |Process exited with code |Process running with session ID "
    r"|Original token count: |Total output lines: )[^\n]*\n){1,7}Output:(?:\n|$)"
)
_SHELL_TAGS = re.compile(r"<returncode>(-?\d{1,10})</returncode>\n?(.*)", re.DOTALL)
_EXIT_CODE = re.compile(r"(?:Exit code:|exited with code) (-?\d{1,10})")
_STILL_RUNNING = re.compile(r"Process running[^\n]*\n")


def opened(value: Any) -> Opened | None:
    """What is directly inside, or None if the value is no envelope."""
    value = _as_data(value)
    if isinstance(value, str):
        return _shell_text(value)
    if isinstance(value, list):
        return _blocks(value)
    if isinstance(value, dict):
        return next((found for envelope in _ENVELOPES if (found := envelope(value))), None)
    return None


def command_result(output: Any, exit_code: Any) -> Opened:
    if exit_code:
        return Opened(f"Exit code {exit_code}\n{as_text(output)}".rstrip(), failed=True)
    return Opened(output, is_final=exit_code == 0)


def _as_data(value: Any) -> Any:
    if not isinstance(value, str | dict | list):
        for kind in type(value).__mro__:
            if (names := _OBJECT_FIELDS.get(kind.__name__)) and hasattr(value, names[0]):
                return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return value


def _serialised_by_langchain(data: Data) -> Opened | None:
    """`dumpd` and `message_to_dict`."""
    if data.keys() == {"type", "data"} and isinstance(data["data"], dict):
        return _tool_message(data["data"])
    if "lc" in data and isinstance(path := data.get("id"), list) and path[-1:] in (["ToolMessage"], ["Command"]):
        fields = data.get("kwargs", data.get("repr"))
        return _tool_message(fields) if isinstance(fields, dict) else Opened(fields)
    if data.get("lc_serializable") is True and "tool_call_id" in data:  # LangChain.js
        return Opened(data.get("content"), data.get("status") == "error")
    return None


def _tool_message(data: Data) -> Opened | None:
    """LangChain's, OpenAI's, Anthropic's, AutoGen's and Bedrock's."""
    has_id = any(name in data for name in ("tool_call_id", "tool_use_id", "toolUseId"))
    if not (has_id or {"call_id", "is_error"} <= data.keys()) or not data.keys() <= _MESSAGE_KEYS:
        return None
    if "content" not in data and data.get("type") != "tool_result":
        return None
    content = data.get("content", "")
    if "toolUseId" in data and isinstance(content, list):
        content = [_bedrock_block(block) for block in content]
        content = content[0] if len(content) == 1 else content
    return Opened(content, data.get("status") == "error" or data.get("is_error") is True)


def _bedrock_block(block: Any) -> Any:
    if isinstance(block, dict) and "text" in block:
        return {"type": "text", "text": block["text"]}
    return block.get("json", block) if isinstance(block, dict) else block


def _langgraph_command(data: Data) -> Opened | None:
    """The model is shown the last tool message of the update. A handoff puts the whole history before it."""
    if not {"update", "goto"} <= data.keys() <= _COMMAND_KEYS | {"lg_name", "lc_direct_tool_output"}:
        return None
    update = data["update"]
    for channel in update.values() if isinstance(update, dict) else [update]:
        for message in map(_as_data, reversed(channel) if isinstance(channel, list | tuple) else [channel]):
            if isinstance(message, dict) and (found := _tool_message(message) or _serialised_by_langchain(message)):
                return found
            if isinstance(message, str) and message.startswith("content=") and "tool_call_id=" in message:
                return Opened(message)
    return None


def _mcp_result(data: Data) -> Opened | None:
    if data.get("jsonrpc") == "2.0" and isinstance(data.get("result"), dict):
        data = data["result"]
    content = data.get("content")
    if not isinstance(content, list) or not data.keys() <= _MCP_KEYS:
        return None
    blocks = [_as_data(block) for block in content]
    if not all(isinstance(block, dict) and block.get("type") in ("text", *_MEDIA_TYPES) for block in blocks):
        return None
    if not blocks and data.keys() <= {"content", "meta", "data"} and len(data) > 1:
        return None
    failed = data.get("isError") is True or data.get("is_error") is True
    structured = data.get("structuredContent", data.get("structured_content"))
    if structured is None or (blocks and (failed or structured == {})):
        return Opened(blocks, failed)
    # Structured content had to be an object, so servers put any other value under `result`.
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    return Opened(structured["result"] if is_wrapped else structured, failed)


def _function_response(data: Data) -> Opened | None:
    """Gemini's and ADK's. Without an id or a wrapped response, it could be a user's own record."""
    if not {"name", "response"} <= data.keys() <= {"id", "name", "response", "will_continue", "scheduling", "parts"}:
        return None
    response = data["response"]
    if isinstance(response, dict) and ("id" in data or response.keys() in ({"result"}, {"error"})):
        return Opened(response["result"] if response.keys() == {"result"} else response)
    return None


def _llama_index_output(data: Data) -> Opened | None:
    if not {"tool_name", "raw_input", "raw_output"} <= data.keys():
        return None
    if data.get("is_error") is not True:
        return Opened(data["raw_output"])
    blocks = data["blocks"] if isinstance(data.get("blocks"), list) else []
    said = "".join(as_text(block.get("text", "")) for block in blocks if isinstance(block, dict))
    return Opened(said or data.get("content"), failed=True)


def _openllmetry_output(data: Data) -> Opened | None:
    return Opened(data["output"]) if data.keys() == {"output", "kwargs"} and isinstance(data["kwargs"], dict) else None


def _shell_json(data: Data) -> Opened | None:
    """Codex's."""
    about = data.get("metadata")
    if {"chunk_id", "output"} <= data.keys() and type(data.get("exit_code")) is int:
        return command_result(data["output"], data["exit_code"])
    if data.keys() == {"output", "metadata"} and isinstance(about, dict) and type(about.get("exit_code")) is int:
        return command_result(data["output"], about["exit_code"])
    return None


def _shell_text(text: str) -> Opened | None:
    """mini-SWE-agent's and Codex's. A process that is still running says so: its silence is not an empty result."""
    if tagged := _SHELL_TAGS.fullmatch(text):
        return command_result(tagged[2].removeprefix("<output>\n").removesuffix("</output>"), int(tagged[1]))
    if not (header := _SHELL_HEADER.match(text)):
        return None
    code, running = _EXIT_CODE.search(header[0]), _STILL_RUNNING.search(header[0])
    return command_result((running[0] if running else "") + text[header.end() :], int(code[1]) if code else None)


def _text_block(data: Any) -> Opened | None:
    is_text = isinstance(data, dict) and data.get("type") in _TEXT_TYPES and isinstance(data.get("text"), str)
    return Opened(data["text"]) if is_text and data.keys() <= _TEXT_KEYS else None


def _blocks(items: list[Any]) -> Opened | None:
    texts = []
    for item in items:
        if isinstance(item, dict) and item.keys() == {"type", "content"}:  # OpenLLMetry's, from an MCP server.
            item = {"type": item["type"], "text": item["content"]}
        if not (found := _text_block(_as_data(item))):
            return opened(item) if len(items) == 1 and _is_message(_as_data(item)) else None
        texts.append(found.content)
    return Opened("".join(texts)) if texts else None


def _is_message(data: Any) -> bool:
    return isinstance(data, dict) and any(envelope(data) for envelope in _MESSAGES)


_MESSAGES = (_serialised_by_langchain, _tool_message, _langgraph_command)
_ENVELOPES = (
    *_MESSAGES,
    _mcp_result,
    _function_response,
    _llama_index_output,
    _openllmetry_output,
    _shell_json,
    _text_block,
)
