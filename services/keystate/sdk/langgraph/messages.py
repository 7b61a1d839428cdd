"""What LangChain's messages and replies say about calls."""

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.types import Command
from msgspec import UNSET

from keystate.calls import is_unknown_tool


def asked_model(details: Mapping[str, Any]) -> dict[str, Any]:
    """From the arguments of `on_llm_start`."""
    metadata, parameters = details.get("metadata") or {}, details.get("invocation_params") or {}
    model = metadata.get("ls_model_name") or _text(parameters, "model", "model_name", "model_id")
    return {"model": model, "provider": metadata.get("ls_provider")}


def reply_of(response: LLMResult) -> dict[str, Any]:
    """The arguments of `run.model_call`. Every choice of a reply repeats the usage of the whole."""
    first = next((choice for choices in response.generations for choice in choices), None)
    message = getattr(first, "message", None)
    about = {
        **(response.llm_output or {}),
        **(getattr(first, "generation_info", None) or {}),
        **getattr(message, "response_metadata", {}),
    }
    fields = {
        "model": _text(about, "model_name", "model", "model_id"),
        "usage": getattr(message, "usage_metadata", None) or about.get("token_usage") or about.get("usage"),
        "finish_reason": _text(about, "finish_reason", "stop_reason", "stopReason", "done_reason"),
        "output": first and first.text,
    }
    return {name: value for name, value in fields.items() if value}


def unknown_tool_calls(inputs: Any, outputs: Any) -> Iterator[tuple[str, Any, str]]:
    """The name, arguments and error of each. A `ToolNode` answers such a call itself, and no callback tells of it."""
    for message in _parts(outputs):
        if isinstance(message, ToolMessage) and message.status == "error" and is_unknown_tool(message.text):
            given = list(_parts(inputs))
            if not any(message is earlier for earlier in given):
                calls = (call for part in reversed(given) for call in _calls(part))
                arguments = next((call["args"] for call in calls if call.get("id") == message.tool_call_id), UNSET)
                yield message.name or "tool", arguments, str(message.text)


def _calls(part: Any) -> list[Any]:
    return part.tool_calls if isinstance(part, AIMessage) else [part] if isinstance(part, dict) else []


def _parts(value: Any, depth: int = 4) -> Iterator[Any]:
    """The messages and tool calls in a graph's state, or in an update of it."""
    if isinstance(value, AIMessage | ToolMessage) or (isinstance(value, dict) and {"args", "id"} <= value.keys()):
        yield value
    elif depth and isinstance(value, dict | list | tuple):
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from _parts(item, depth - 1)
    elif depth and isinstance(value, Command):
        yield from _parts(value.update, depth - 1)


def _text(fields: Mapping[str, Any], *names: str) -> str | None:
    return next((value for name in names if isinstance(value := fields.get(name), str) and value), None)
