"""Takes a condition apart, so that a reason can name only the parts that made it true."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from keystate.rules.expressions.names import Vocabulary
from keystate.rules.expressions.syntax import Parsed, parse
from keystate.rules.expressions.translate import compile_expression
from keystate.rules.model import Expression, Facts, Scope

_SIGNS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True, slots=True)
class Clause:
    whole: Expression
    parts: "tuple[Clause, ...]" = ()
    """The operands of an `and` or an `or`."""
    comparison: tuple[Expression, str, Expression] | None = None
    """What is measured, the sign, and the limit."""


def true_clauses(scope: Scope, condition: Expression, facts: Facts) -> Iterator[Clause]:
    """The simplest parts of a condition that hold and that it rests on."""
    return _true(_clauses(scope, condition.text), facts)


def _true(clause: Clause, facts: Facts) -> Iterator[Clause]:
    if clause.whole.evaluate(facts) is True:
        if not clause.parts:
            yield clause
        for part in clause.parts:
            yield from _true(part, facts)


@lru_cache(maxsize=4096)
def _clauses(scope: Scope, text: str) -> Clause:
    parsed = parse(text)
    return _clause(parsed, parsed.tree, text, Vocabulary(scope.states, scope.stages, scope.states, scope.breakers))


def _clause(parsed: Parsed, node: ast.expr, text: str, vocabulary: Vocabulary) -> Clause:
    def compiled(part: ast.expr) -> Expression:
        return compile_expression(text[parsed.offset(part) : parsed.end(part)], vocabulary, (), lambda *_: None)

    if isinstance(node, ast.BoolOp):
        return Clause(compiled(node), tuple(_clause(parsed, part, text, vocabulary) for part in node.values))
    if isinstance(node, ast.Compare) and len(node.ops) == 1 and (sign := _SIGNS.get(type(node.ops[0]))):
        left, right = compiled(node.left), compiled(node.comparators[0])
        comparison = (left, sign, right) if left.reads else (right, _MIRRORED.get(sign, sign), left)
        return Clause(compiled(node), comparison=comparison)
    return Clause(compiled(node))
