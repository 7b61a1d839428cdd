"""Comparing and showing JSON values. Python's own `==` would take `true` for `1`."""

import re
from functools import lru_cache
from typing import Any

from keystate.messages.chain import sorted_json

_EXPONENT = re.compile(rb"e[+\d]\d+(?:[],}]|$)")


def signature(value: Any) -> bytes:
    """Equal for equal JSON values, whatever the order of their keys, and whether a number reads `1` or `1.0`."""
    text = sorted_json(value)
    return sorted_json(_with_whole_numbers(value)) if b".0" in text or _EXPONENT.search(text) else text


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


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def is_number(value: Any) -> bool:
    return type(value) is float or type(value) is int


def as_score(value: Any) -> float | None:
    if type(value) is not float and type(value) is not int:
        return None
    # 1 - 0.7 is a hair over 0.3 and 1 - 0.9 a hair under 0.1: neither should decide a risk bound.
    return 0.0 if value <= 0 else 1.0 if value >= 1 else round(value, 12)


@lru_cache(maxsize=4096)
def as_shown(score: float | None) -> float | None:
    return None if score is None else round(score, 2)


def _with_whole_numbers(value: Any) -> Any:
    if type(value) is float:
        return int(value) if value.is_integer() else value
    if type(value) is dict:
        return {key: _with_whole_numbers(item) for key, item in value.items()}
    if type(value) is list:
        return [_with_whole_numbers(item) for item in value]
    return value
