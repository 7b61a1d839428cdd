"""Data that a framework wrote into a string, as JSON or as a Python `repr`."""

import ast
import json
import re
from typing import Any

import msgspec

from keystate.messages.limits import DEFAULT_LIMITS, KIB

_decode = msgspec.json.Decoder().decode
_JSON_START = re.compile(r'\s*(?:[-\d"\[{]|true|false|null)')
_NEEDS_REPAIR = re.compile(r"NaN|Infinity|\\u[dD][89a-fA-F]|[\ud800-\udfff]")
_DEEPEST = DEFAULT_LIMITS.nesting - 1  # The event that holds the value is a level too.
_LONGEST_REPR = 256 * KIB
_REPR_START = re.compile(
    r"\{'|\[?(?:ToolMessage|Command|CallToolResult|TextContent)\(\w+=|content=['\"\[]|tool_name='|meta=(?:None|\{)"
)
_REPR_PART = re.compile(
    r"""(?P<string>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)|(?P<object><[^<>]*+>)|(?<!,) (?=\w++=)""", re.DOTALL
)
_VALID_ESCAPES = re.compile(r"""(?:[^\\]|\\[\\'"nrtxuU])*+""")


def from_json(text: str) -> Any:
    """The data that the text holds, or else the text. Parsing makes spacing and key order not count."""
    if not _JSON_START.match(text):
        return text
    try:
        data = _decode(_repaired(text) if _NEEDS_REPAIR.search(text) and text[0] in "[{" else text)
    except (ValueError, RecursionError):
        return text
    return text if text.count("{") + text.count("[") > _DEEPEST and _too_deep(data) else data


def from_repr(text: str) -> Any:
    """The data of a printed dict or tool message, or else the text. An object becomes a dict. Nothing is evaluated."""
    if len(text) > _LONGEST_REPR or not _REPR_START.match(text) or not _VALID_ESCAPES.fullmatch(text):
        return text
    # Pydantic's `str` is its `repr` without the class name and the commas.
    source = _REPR_PART.sub(lambda part: part["string"] or ("None" if part["object"] else ", "), text)
    try:
        data = _literal(ast.parse(f"_({source})" if text[0].islower() else source, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return text
    return text if _too_deep(data) else data


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return json.dumps(
            value, ensure_ascii=False, separators=(",", ":"), default=lambda part: f"<{type(part).__name__}>"
        )
    except (TypeError, ValueError, RecursionError):
        return f"<{type(value).__name__}>"


def _repaired(text: str) -> str:
    """Python writes NaN, and JavaScript cuts text inside an emoji. Neither may hide that a result is an error."""
    strict = json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False)
    return strict.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {str(_literal(key)): _literal(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
            fields = {str(keyword.arg): _literal(keyword.value) for keyword in keywords}
            return dict.fromkeys(("graph", "update", "resume", "goto") if name == "Command" else ()) | fields
        case ast.Call() | ast.Set() | ast.Constant():
            return ast.unparse(node)
    raise ValueError("not a literal")


def _too_deep(data: Any) -> bool:
    level = [data]
    for _ in range(_DEEPEST):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)
