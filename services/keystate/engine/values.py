"""Comparing and showing JSON values. Python's own `==` would take `true` for `1`."""

from typing import Any

from keystate.engine.turn import shortened
from keystate.messages.chain import sorted_json


def signature(value: Any) -> bytes:
    """Equal for equal JSON values, whatever the order of their keys, and whether a number reads `1` or `1.0`."""
    return sorted_json(_with_whole_numbers(value))


def same(left: Any, right: Any) -> bool:
    return bool(left == right) and signature(left) == signature(right)


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | dict) and not value)


def is_blank(value: Any) -> bool:
    """Empty, or nothing but white space."""
    return is_empty(value.strip() if isinstance(value, str) else value)


def shown(value: Any) -> str:
    if type(value) is float:
        return f"{value:.10g}"
    return shortened(sorted_json(value).decode(), 80)


def _with_whole_numbers(value: Any) -> Any:
    if type(value) is float:
        return int(value) if value.is_integer() else value
    if type(value) is dict:
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if type(value) is list:
        return [_with_whole_numbers(item) for item in value]
    return value
