"""Parses an expression with Python's own parser.

The parser never sees the author's names or texts, only a stand-in for each, one token a line. So a name may be a
keyword (`payload.from`) or in any script without being normalised, and a node's line number tells its token.
"""

import ast
import math
import re
from dataclasses import dataclass
from typing import Any

from keystate.rules.problems import quoted

MOST_CHARACTERS = 10_000
MOST_TOKENS = 2_000
MOST_NESTING = 64

_TOKEN = re.compile(
    r"""(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<number>(?:[0-9][0-9_]*\.?[0-9_]*|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?)
      | (?P<word>[^\s\x00-\x40\x5b-\x5e\x60\x7b-\x7f][^\s\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f]*)
      | (?P<sign>\*\*|//|&&|\|\||<<|>>|=[<>]|<>|:=|[<>=!]=|\S)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U000[0-9a-fA-F]{5}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "\\": "\\", "'": "'", '"': '"'}
_KEYWORDS = frozenset(("and", "or", "not", "in", "if", "else", "for"))
CONSTANTS = {"true": True, "false": False, "null": None}
_CONSTANTS = CONSTANTS | {"True": True, "False": False, "None": None, "TRUE": True, "FALSE": False}
_SIGNS = frozenset(("+", "-", "*", "/", "%", "<", "<=", ">", ">=", "==", "!=", ".", ",", "(", ")", "[", "]", *"{:}"))
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_INSTEAD = {
    **dict.fromkeys(("&&", "&", "AND"), "Write `and`"),
    **dict.fromkeys(("||", "|", "OR"), "Write `or`"),
    **dict.fromkeys(("!", "~", "NOT"), "Write `not`"),
    **dict.fromkeys(("=>", "≥"), "Write >="),
    **dict.fromkeys(("=<", "≤"), "Write <="),
    **dict.fromkeys(("<>", "≠"), "Write !="),
    **dict.fromkeys(("**", "^"), "There are no powers: multiply instead"),
    **dict.fromkeys(("'", '"'), "Close the quote"),
    **dict.fromkeys("“”‘’", "Use straight quotes"),
    "=": "To compare, write ==",
    "//": "Divide with /",
    "is": "Compare with ==, or test for null with known(x)",
    "?": "Write `a if c else b`",
    "#": "Move the comment out of the expression",
}


class Unparsable(Exception):
    def __init__(self, offset: int, message: str) -> None:
        self.offset, self.message = offset, message


@dataclass(frozen=True, slots=True)
class Parsed:
    tree: ast.expr
    tokens: list[re.Match[str]]

    def offset(self, node: ast.expr) -> int:
        return self._token(node.lineno).start()

    def last_offset(self, node: ast.expr) -> int:
        return self._token(node.end_lineno or node.lineno).start()

    def end(self, node: ast.expr) -> int:
        return self._token(node.end_lineno or node.lineno).end()

    def _token(self, line: int) -> re.Match[str]:
        return self.tokens[min(max(line - 2, 0), len(self.tokens) - 1)]


def parse(text: str) -> Parsed:
    if len(text) > MOST_CHARACTERS or len(tokens := list(_TOKEN.finditer(text))) > MOST_TOKENS:
        limit = f"{MOST_CHARACTERS:,} characters or {MOST_TOKENS:,} words and signs"
        raise Unparsable(0, f"the expression is longer than {limit}. Move parts of it into derived states")
    if not tokens:
        raise Unparsable(0, "the expression is empty. Write one, such as `value >= 0.7`")
    meanings: dict[int, Any] = {}
    lines = [_stand_in(tokens, index, meanings) for index in range(len(tokens))]
    _check_brackets(tokens)
    try:
        tree = ast.parse("\n".join(["(", *lines, ")"]), mode="eval").body
    except SyntaxError as error:
        raise _misplaced(tokens, error) from None
    except (RecursionError, MemoryError):
        raise too_deep(0) from None
    _restore(tree, meanings)
    return Parsed(tree, tokens)


def one_line(text: str) -> str:
    """The expression without the layout that it had in the file."""
    parts: list[str] = []
    end = 0
    for token in _TOKEN.finditer(text):
        parts += [" " if parts and token.start() > end else "", token[0]]
        end = token.end()
    return "".join(parts)


def _stand_in(tokens: list[re.Match[str]], index: int, meanings: dict[int, Any]) -> str:
    token, line = tokens[index], index + 2
    word = token[0]
    before, after = tokens[index - 1][0] if index else "", tokens[index + 1][0] if index + 1 < len(tokens) else ""
    beside_dot = "." in (before, after)
    if token.lastgroup in ("text", "number"):
        meanings[line] = _text(token) if token.lastgroup == "text" else _number(token)
        return "None"
    if word in _SIGNS or (word in _KEYWORDS and not beside_dot):
        return word
    if word in _CONSTANTS and not beside_dot:
        meanings[line] = _CONSTANTS[word]
        return "None"
    if word.isidentifier() and (beside_dot or word not in _INSTEAD):
        meanings[line] = word
        return "name"
    at = next((at for at, character in enumerate(word) if not f"_{character}".isidentifier()), 0)
    word = word[at] if token.lastgroup == "word" and not word.isidentifier() else word
    raise Unparsable(token.start() + at, f"{quoted(word)} cannot stand here. {_INSTEAD.get(word, 'Remove it')}")


def _text(token: re.Match[str]) -> str:
    def unescaped(escape: re.Match[str]) -> str:
        return chr(int(escape[1][1:], 16)) if len(escape[1]) > 1 else _ESCAPED.get(escape[1], escape[0])

    try:
        return _ESCAPE.sub(unescaped, token[0][1:-1]).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise Unparsable(token.start(), "this text has half of a \\u escape pair. Complete it") from None


def _number(token: re.Match[str]) -> int | float:
    digits = token[0].replace("_", "")
    if not math.isfinite(number := float(digits)) or len(digits) > 400:
        raise Unparsable(token.start(), "this number is too large or too long. Keep it below 1e308")
    return int(digits) if digits.isdigit() else number


def _check_brackets(tokens: list[re.Match[str]]) -> None:
    opened: list[re.Match[str]] = []
    for token in tokens:
        if token[0] in _CLOSERS:
            opened.append(token)
            if len(opened) > MOST_NESTING:
                raise too_deep(token.start())
        elif token[0] in _CLOSERS.values() and (not opened or _CLOSERS[opened.pop()[0]] != token[0]):
            raise Unparsable(token.start(), f"this '{token[0]}' closes nothing. Remove it, or add its opening bracket")
        elif token[0] == "," and not opened:
            raise Unparsable(token.start(), "a comma cannot stand here. Write decimals as 0.7; join tests with `and`")
    if opened:
        bracket = opened[-1][0]
        raise Unparsable(
            opened[-1].start(),
            f"this '{bracket}' is never closed. Add '{_CLOSERS[bracket]}'; inside YAML's {{ }} or [ ], "
            "put quotes around an expression that has a comma",
        )


def _misplaced(tokens: list[re.Match[str]], error: SyntaxError) -> Unparsable:
    index = max((error.lineno or 0) - 2, 0)
    if index >= len(tokens):
        return Unparsable(tokens[-1].start(), f"the expression ends after {quoted(tokens[-1][0])}. Complete it")
    if "'else'" in error.msg:
        return Unparsable(tokens[index].start(), "this `if` has no `else`. Write `a if c else b`")
    what = "an operator is missing after" if "forgot a comma" in error.msg else "the expression cannot be read at"
    fix = "Write it like `value >= 0.7 and confidence > 0.8`"
    return Unparsable(tokens[index].start(), f"{what} {quoted(tokens[index][0])}. {fix}")


def _restore(tree: ast.expr, meanings: dict[int, Any]) -> None:
    waiting: list[tuple[ast.AST, int]] = [(tree, 1)]
    while waiting:
        node, depth = waiting.pop()
        if depth > MOST_NESTING and isinstance(node, ast.expr):
            raise too_deep(0)
        if isinstance(node, ast.Name):
            node.id = meanings[node.lineno]
        elif isinstance(node, ast.Attribute):
            node.attr = meanings[node.end_lineno or 0]
        elif isinstance(node, ast.Constant):
            node.value = meanings[node.lineno]
        # Each `for` of a comprehension runs inside the one before it.
        inside = depth + len(getattr(node, "generators", [node]))
        waiting += [(child, inside) for child in ast.iter_child_nodes(node)]


def too_deep(offset: int) -> Unparsable:
    return Unparsable(
        offset,
        "the expression is nested too deeply. Flatten it; for a long sum, write sum([…])",
    )
