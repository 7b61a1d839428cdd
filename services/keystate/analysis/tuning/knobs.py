"""Finds the numbers in a scope file that can be tuned."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from keystate.rules.expressions.syntax import Parsed, Unparsable, parse
from keystate.rules.model import Facts, Scope
from keystate.rules.problems import Place
from keystate.rules.syntax.nodes import Node

_HOLDS_ABOVE_AND_AT = {ast.Gt: (True, False), ast.GtE: (True, True), ast.Lt: (False, False), ast.LtE: (False, True)}
_OPERATORS = {"GT": ast.Gt, "GE": ast.GtE, "GTE": ast.GtE, "LT": ast.Lt, "LE": ast.LtE, "LTE": ast.LtE}


@dataclass(frozen=True, slots=True)
class Bound:
    """A comparison of a name with a number, and where that number is written."""

    path: tuple[str, ...]
    above: bool
    inclusive: bool
    """The comparison holds above (or below) the number, and if `inclusive` also at it."""
    number: float
    place: Place
    length: int

    def negated(self) -> "Bound":
        return Bound(self.path, not self.above, not self.inclusive, self.number, self.place, self.length)


@dataclass(frozen=True, slots=True, eq=False)
class Knob:
    """`alarm` is the side of the number on which the state is unhealthy, or the policy wanted."""

    kind: Literal["state", "policy"]
    name: str
    alarm: Bound
    worsen: int = 1
    failed: Bound | None = None
    recovered: Bound | None = None

    def read(self, scope: Scope, facts: Facts) -> float | None:
        first, *fields = (self.name, *self.alarm.path) if self.kind == "state" else self.alarm.path
        member = fields.pop(0)
        value: Any
        if first == "run":
            value = facts.run(member)
        else:
            value = facts.state(first, member) if first in scope.states else facts.stage(first, member)
        for name in fields:
            value = value.get(name) if isinstance(value, dict) else None
        return value if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e100 else None


def knobs_of(scope: Scope, root: Node) -> list[Knob]:
    """Only what is written in this file: the rules that a pattern brings are tuned by its parameters."""
    knobs = []
    for name, state in scope.states.items():
        healthy, failed, recovered = (
            list(_bounds(find(root, "states", name, "criteria", key))) for key in ("healthy", "failed", "recovered")
        )
        for bound in healthy:
            if bound.path[0] in ("value", "confidence"):
                alarm = bound.negated()
                knobs.append(Knob("state", name, alarm, state.worsen, _like(alarm, failed), _like(bound, recovered)))
    policies = root.child("policies")
    for policy in policies.value if policies and isinstance(policies.value, list) else ():
        name = policy.at(["id"]).value
        for bound in _bounds(policy.child("when")):
            first = bound.path[0]
            if len(bound.path) > 1 and (first == "run" or first in scope.states or first in scope.stages):
                knobs.append(Knob("policy", name, bound))
    return knobs


def find(root: Node, *location: str) -> Node | None:
    trail = root.trail(location)
    return trail[-1] if len(trail) > len(location) else None


def _like(bound: Bound, others: list[Bound]) -> Bound | None:
    return next((other for other in others if (other.path, other.above) == (bound.path, bound.above)), None)


def _bounds(node: Node | None) -> Iterator[Bound]:
    if node and isinstance(node.value, list):
        yield from filter(None, map(_listed_bound, node.value))
    elif node and isinstance(node.value, str):
        try:
            parsed = parse(node.value)
        except Unparsable:
            return
        yield from _bounds_in(parsed.tree, parsed, node)


def _listed_bound(condition: Node) -> Bound | None:
    given, number = condition.plain(), condition.at(["value"])
    operator = _OPERATORS.get(str(given.get("operator")).upper()) if isinstance(given, dict) else None
    if operator is None or type(number.value) not in (int, float):
        return None
    path = (str(given.get("state_id")), "value")
    return Bound(path, *_HOLDS_ABOVE_AND_AT[operator], number.value, number.place(), number.end - number.start)


def _bounds_in(tree: ast.expr, parsed: Parsed, node: Node) -> Iterator[Bound]:
    if isinstance(tree, ast.BoolOp):
        for part in tree.values:
            yield from _bounds_in(part, parsed, node)
    if not isinstance(tree, ast.Compare):
        return
    for operator, (left, right) in zip(tree.ops, pairwise([tree.left, *tree.comparators]), strict=True):
        for name, limit in ((left, right), (right, left)):
            path, number = _path(name), _number(limit)
            if path and number is not None and type(operator) in _HOLDS_ABOVE_AND_AT:
                above, inclusive = _HOLDS_ABOVE_AND_AT[type(operator)]
                start = parsed.offset(limit)
                end = next(token.end() for token in parsed.tokens if token.start() == parsed.last_offset(limit))
                yield Bound(path, above == (name is left), inclusive, number, node.place(start), end - start)


def _path(tree: ast.expr) -> tuple[str, ...]:
    if isinstance(tree, ast.Attribute):
        return (*base, tree.attr) if (base := _path(tree.value)) else ()
    return (tree.id,) if isinstance(tree, ast.Name) else ()


def _number(tree: ast.expr) -> float | None:
    if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub):
        return None if (number := _number(tree.operand)) is None else -number
    if isinstance(tree, ast.Constant) and isinstance(tree.value, int | float) and not isinstance(tree.value, bool):
        return tree.value
    return None
