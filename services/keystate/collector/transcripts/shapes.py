"""Reads JSON that other programs wrote, where any part may be missing or of another type."""

from functools import cache
from typing import Any

Data = dict[str, Any]


def field(data: Data, *names: str) -> Any:
    """The first of these fields that is not null. Each is also looked for in camelCase."""
    for name in names:
        if (value := data.get(name)) is not None or (value := data.get(_camel_case(name))) is not None:
            return value
    return None


def text(data: Data, *names: str) -> str:
    """An id may be a number."""
    value = field(data, *names)
    return str(value) if isinstance(value, str | int) else ""


def inner(data: Data, *names: str) -> Data:
    value = field(data, *names)
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[Data]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def words(content: Any) -> str:
    """What a message says, without its calls and reasoning."""
    if isinstance(content, str):
        return content
    spoken = (part for part in objects(content) if not part.get("thought") and part.get("type") != "reasoning")
    return "".join(text(part, "text") for part in spoken)


@cache
def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)
