"""A tool's arguments → a step's input."""

from typing import Any

from keystate.calls.text import from_json, from_repr

_OPENLLMETRY_KEYS = {"input_str", "inputs", "tags", "metadata", "kwargs"}
_DECORATOR_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_TOOL_CALL_KEYS = {"type", "name", "args", "id"}


def read_input(arguments: Any) -> Any:
    """The arguments as data, without what a tracer wrapped them in."""
    data = _parsed(arguments)
    if not isinstance(data, dict):
        return data
    if {"input_str", "kwargs"} <= data.keys() <= _OPENLLMETRY_KEYS:
        data = _parsed(data["input_str"]) if data.get("inputs") is None else data["inputs"]
    elif {"args", "kwargs"} <= data.keys() <= _DECORATOR_KEYS:
        data = _call_arguments(data)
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
