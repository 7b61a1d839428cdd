"""What can be told of a condition without a run. Where it cannot be sure, it claims nothing."""

import ast
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

from keystate.rules.expressions.syntax import parse
from keystate.rules.model import Expression, Scope, State

RISING = (
    "steps",
    "cost",
    "errors",
    "repeats",
    "empties",
    "denials",
    "model_calls",
    "model_errors",
    "input_tokens",
    "output_tokens",
    "tokens",
    "unpriced",
)
STATUSES = ("pending", "healthy", "degraded", "failed", "stale", "missing", "skipped")
RISKS = ("low", "elevated", "critical")
_BY_STATUS = ("status", "healthy", "unhealthy", "degraded", "failed", "stale", "missing")
_MOST_CASES = 2000

Read = tuple[str, str]


def tree(expression: Expression) -> ast.expr:
    return parse(expression.text).tree


def read_of(node: ast.AST) -> Read | None:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return node.value.id, node.attr
    return None


def impossible_statuses(state: State) -> dict[str, str]:
    """The statuses that a state can never have, each with the reason."""
    reasons = {}
    if state.failed is None:
        reasons["degraded"] = "it has no `failed` criterion"
    if state.ttl is None and state.derive is None:
        reasons["stale"] = "it has no `ttl`"
    if state.optional or state.due is None:
        reasons["missing"] = "it is optional" if state.optional else "it is never due"
    return reasons


def can_hold_together(scope: Scope, *conditions: Expression) -> bool:
    """Tries every case. That is only possible for reads that are compared with constants."""
    if not all(_simple(tree(condition)) or not condition.reads for condition in conditions):
        return True
    constants = [constant for condition in conditions for constant in _constants(tree(condition))]
    reads = {_variable(scope, read): None for condition in conditions for read in condition.reads}
    domains = [_domain(scope, read, constants) for read in reads]
    if math.prod(map(len, domains)) > _MOST_CASES:
        return True
    cases = (_Case(dict(zip(reads, values, strict=True))) for values in product(*domains))
    return any(all(condition.evaluate(case) is True for condition in conditions) for case in cases)


def stays_true(node: ast.expr, rising: set[Read]) -> Read | None:
    """The rising read, if any, that keeps a condition true for good once it has made it so."""
    if isinstance(node, ast.BoolOp):
        reads = [stays_true(value, rising) for value in node.values]
        return next(filter(None, reads), None) if isinstance(node.op, ast.Or) or all(reads) else None
    if isinstance(node, ast.Compare) and len(node.ops) == 1:
        low, high, sign = node.comparators[0], node.left, node.ops[0]
        if isinstance(sign, ast.Lt | ast.LtE):
            low, high = high, low
        leaves_zero = isinstance(sign, ast.NotEq) and isinstance(low, ast.Constant) and low.value == 0
        fixed = isinstance(low, ast.Constant) or (read_of(low) or ("",))[0] in ("invariants", "labels")
        if fixed and (leaves_zero or isinstance(sign, ast.Lt | ast.LtE | ast.Gt | ast.GtE)):
            return rises(high, rising)
    return read if (read := read_of(node)) in rising else None


def rises(node: ast.expr, rising: set[Read]) -> Read | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return rises(node.right, rising) and rises(node.left, rising)
    return read if (read := read_of(node)) in rising else None


def _simple(node: ast.expr) -> bool:
    if isinstance(node, ast.BoolOp):
        return all(map(_simple, node.values))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return _simple(node.operand)
    if isinstance(node, ast.Compare):
        links = zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
        return all(_simple_link(sign, left, right) for sign, (left, right) in links)
    return isinstance(node, ast.Constant) or read_of(node) is not None


def _simple_link(sign: ast.cmpop, left: ast.expr, right: ast.expr) -> bool:
    if isinstance(sign, ast.In | ast.NotIn):
        listed = isinstance(right, ast.List | ast.Tuple) and all(isinstance(item, ast.Constant) for item in right.elts)
        return listed and read_of(left) is not None
    sides = (left, right)
    constant = next((side for side in sides if isinstance(side, ast.Constant)), None)
    if constant is None or not any(map(read_of, sides)):
        return False
    return isinstance(sign, ast.Eq | ast.NotEq) or not isinstance(constant.value, str)


def _constants(node: ast.expr) -> Iterator[Any]:
    return (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))


def _variable(scope: Scope, read: Read) -> Read:
    return (read[0], "status") if read[0] in scope.states and read[1] in _BY_STATUS else read


def _domain(scope: Scope, read: Read, constants: list[Any]) -> list[Any]:
    """One value for each way in which a read can stand to the constants. Null never makes a condition true."""
    name, member = read
    if name in scope.states and member == "status":
        return [status for status in STATUSES if status not in impossible_statuses(scope.states[name])]
    if name in scope.states and member == "blocked":
        return [False, True] if scope.states[name].dependencies else [False]
    if read == ("run", "risk"):
        return list(RISKS)
    if read == ("run", "mode"):
        actions = (action for policy in scope.policies.values() for action in policy.attempts)
        return list({"normal", *(action.mode for action in actions if action.mode)})
    marks = sorted({0, 1, *(constant for constant in constants if type(constant) in (int, float))})
    numbers = [-1, *marks, *(low / 2 + high / 2 for low, high in pairwise(marks)), 2 * marks[-1]]
    if member in ("score", "slack") and name not in ("invariants", "labels"):
        budget = scope.stages[name].budget if name in scope.stages else scope.deadline
        return [None] if member == "slack" and budget is None else [number for number in numbers if 0 <= number <= 1]
    if name == "run" and member in RISING:
        return numbers[1:]
    texts = [constant for constant in constants if isinstance(constant, str)]
    return [True, False, *numbers, *texts, "".join(texts) + "?"]


@dataclass(frozen=True, slots=True)
class _Case:
    """The facts of one made-up run."""

    values: Mapping[Read, Any]

    def state(self, state: str, member: str) -> Any:
        if member == "status" or member not in _BY_STATUS:
            return self.values[state, member]
        status = self.values[state, "status"]
        if status in ("pending", "skipped"):
            return None
        return status != "healthy" if member == "unhealthy" else status == member

    def stage(self, stage: str, member: str) -> Any:
        return self.values[stage, member]

    def run(self, member: str) -> Any:
        return self.values["run", member]

    def step(self, member: str) -> Any:
        return self.values["step", member]

    def model(self, member: str) -> Any:
        return self.values["model", member]

    def breaker(self, breaker: str) -> Any:
        return self.values["breakers", breaker]

    def invariants(self) -> Mapping[str, Any]:
        return {member: value for (name, member), value in self.values.items() if name == "invariants"}

    def labels(self) -> Mapping[str, Any]:
        return {member: value for (name, member), value in self.values.items() if name == "labels"}
