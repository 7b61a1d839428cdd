"""Compiles the `{expression}` placeholders in an action's parameters."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from keystate.rules.compile.draft import Draft
from keystate.rules.expressions.translate import compile_expression
from keystate.rules.model import Expression, Facts
from keystate.rules.syntax.nodes import Location

LONGEST_VALUE = 4000
_BRACE_OR_TEXT = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[{}]""")
_PIECE = re.compile(r"\{\{|\}\}|[{}]|[^{}]+")


@dataclass(frozen=True, slots=True)
class _Template:
    pieces: tuple[str | Expression, ...]

    def __call__(self, facts: Facts) -> Any:
        values = [piece if isinstance(piece, str) else piece.evaluate(facts) for piece in self.pieces]
        text = "".join(value if type(value) is str else json.dumps(value, ensure_ascii=False) for value in values)
        if len(text) > LONGEST_VALUE:
            return f"{text[: LONGEST_VALUE - 1]}…"
        return values[0] if len(values) == 1 else text


def compile_parameters(draft: Draft, at: Location, value: Any) -> Any:
    """The same data, with a function of the facts in place of each text that has a placeholder."""
    if isinstance(value, dict):
        return {key: compile_parameters(draft, (*at, key), item) for key, item in value.items()}
    if isinstance(value, list):
        return [compile_parameters(draft, (*at, index), item) for index, item in enumerate(value)]
    if not isinstance(value, str) or not ("{" in value or "}" in value):
        return value
    return _Template(tuple(_pieces(draft, at, value)))


def _pieces(draft: Draft, at: Location, text: str) -> Iterator[str | Expression]:
    position = 0
    while piece := _PIECE.match(text, position):
        position = piece.end()
        if piece[0] not in ("{", "}"):
            yield piece[0][0] if piece[0] in ("{{", "}}") else piece[0]
        elif piece[0] == "{" and (end := _closing_brace(text, position)) is not None:
            expression = compile_expression(text[position:end], draft.vocabulary, (), _reporter(draft, at, position))
            draft.placeholders.append(expression)
            position = end + 1
            yield expression
        else:
            fix = f"Write {{expression}}, or {piece[0] * 2} for the brace itself"
            draft.findings.error(at, f"this '{piece[0]}' has no partner. {fix}", piece.start())


def _reporter(draft: Draft, at: Location, start: int) -> Callable[[int, str], None]:
    return lambda offset, message: draft.findings.error(at, message, start + offset)


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for token in _BRACE_OR_TEXT.finditer(text, start):
        depth += (token[0] == "{") - (token[0] == "}")
        if not depth:
            return token.start()
    return None
