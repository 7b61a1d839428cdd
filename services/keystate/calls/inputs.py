"""A tool's arguments → a step's input."""

import re
from typing import Any

from keystate.calls.text import from_json, from_repr

_OPENLLMETRY_KEYS = {"input_str", "inputs", "tags", "metadata", "kwargs"}
_DECORATOR_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_CUT_SHORT = re.compile(r'\{"input_str": ?("(?:[^"\\]|\\.)*+"),')
_TOOL_CALL_KEYS = {"type", "name", "args", "id"}


def read_input(arguments: Any, tool: str | None = None) -> Any:
    """The arguments as data, without what a tracer wrapped them in."""
    data = _parsed(arguments)
    if isinstance(data, str) and (whole := _CUT_SHORT.match(data)):  # By a limit on the length of attributes.
        return _parsed(from_json(whole[1]))
    if not isinstance(data, dict):
        return data
    if {"input_str", "kwargs"} <= data.keys() <= _OPENLLMETRY_KEYS:
        data = _parsed(data["input_str"]) if data.get("inputs") is None else data["inputs"]
    elif {"args", "kwargs"} <= data.keys() <= _DECORATOR_KEYS:
        data = _call_arguments(data)
    elif data.keys() == {"kwargs"} and isinstance(data["kwargs"], dict):  # LlamaIndex
        data = data["kwargs"]
    elif data.keys() == {"tool_name", "arguments"} and tool and data["tool_name"] == tool:
        # OpenLLMetry's, from an MCP server. If it names another tool, it is the input of one that calls others.
        data = data["arguments"]
    elif {"tool_string", "calling"} <= data.keys():  # CrewAI
        calling = from_repr(data["calling"]) if isinstance(data["calling"], str) else data["calling"]
        data = calling.get("arguments", calling) if isinstance(calling, dict) else calling
    if isinstance(data, dict) and data.get("type") == "tool_call" and {"args"} < data.keys() <= _TOOL_CALL_KEYS:
        return data["args"]
    return data


def _parsed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return from_repr(value) if value.startswith("{'") else from_json(value)


def _call_arguments(data: dict[str, Any]) -> Any:
    """What a decorator saw: Langfuse's, Traceloop's, or OpenInference's for smolagents."""
    args, kwargs = data["args"], data["kwargs"]
    if not isinstance(args, list) or not isinstance(kwargs, dict):
        return data
    if len(args) == 1 and isinstance(args[0], dict) and not kwargs:
        return args[0]
    return {"args": args, **kwargs} if args else kwargs
