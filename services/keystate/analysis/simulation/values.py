"""Finds values that a state's criteria take as healthy, and values that they do not."""

import ast
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from keystate.rules.expressions.syntax import parse
from keystate.rules.model import Expression, State

_TRIES = 3000
_KEPT = 8


@dataclass(frozen=True, slots=True)
class Values:
    healthy: list[Any]
    faulty: list[list[Any]]
    """Those that make it degraded and those that make it failed, as far as there are any."""


class _FreshRun:
    """The facts of a run in which nothing has happened."""

    def state(self, state: str, member: str) -> Any:
        return None

    def stage(self, stage: str, member: str) -> Any:
        return None

    def run(self, member: str) -> Any:
        return "normal" if member == "mode" else None

    def step(self, member: str) -> Any:
        return None

    def invariants(self) -> Mapping[str, Any]:
        return {}

    def labels(self) -> Mapping[str, Any]:
        return {}


def values_of(state: State) -> Values:
    """Tries the constants of the criteria and their neighbours. Either list is empty if nothing was found."""
    found: dict[str, list[Any]] = {"healthy": [], "degraded": [], "failed": [], "broken": []}
    for value in _guesses(state):
        if (level := _level(state, value)) and len(found[level]) < 100 and value not in found[level]:
            found[level].append(value)
    # The best scores, or rules on the run's score would fire in runs without a fault.
    scores = [
        min(1, score) if isinstance(score := _judge(state.score, each), int | float) else 0 for each in found["healthy"]
    ]
    healthy = [value for value, score in zip(found["healthy"], scores, strict=True) if score == max(scores)]
    faulty = [found[level][:_KEPT] for level in ("degraded", "failed") if found[level]]
    return Values(healthy[:_KEPT], faulty or [found["broken"][:1]] * bool(found["broken"]))


def _judge(expression: Expression | None, value: Any) -> Any:
    return expression.evaluate(_FreshRun(), value, 1.0) if expression else None


def _level(state: State, value: Any) -> str | None:
    healthy, failed = _judge(state.healthy, value), _judge(state.failed, value)
    if healthy is None or (state.schema and state.schema.objections(value)):
        return "broken"
    if healthy is True and failed is not True:
        return "healthy" if state.recovered is None or _judge(state.recovered, value) is True else None
    return "degraded" if failed is False else "failed"


def _guesses(state: State) -> Iterator[Any]:
    trees = [parse(test.text).tree for test in (state.healthy, state.failed, state.recovered) if test]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    pool = _pool(nodes)
    paths = sorted({path for node in nodes if (path := _fields(node))}, key=lambda path: (len(path), path))
    if not paths:
        yield from pool
        return
    draw = random.Random(0)
    for _ in range(_TRIES):
        value: dict[str, Any] = {}
        for *parents, last in paths:
            holder = value
            for name in parents:
                if not isinstance(holder.get(name), dict):
                    holder[name] = {}
                holder = holder[name]
            holder[last] = draw.choice(pool)
        yield value


def _pool(nodes: list[ast.AST]) -> list[Any]:
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    numbers = [each for each in constants if isinstance(each, int | float) and not isinstance(each, bool)]
    texts = [each for each in constants if isinstance(each, str)]
    if any(isinstance(node, ast.USub) for node in nodes):
        numbers += [-number for number in numbers]
    near: list[float] = []
    for number in numbers:
        if isinstance(number, int):
            near += [number + offset for offset in (0, 1, -1, number // 4, -number // 4, number)]
        else:
            shifted = [round(number * factor, 6) for factor in (1.05, 0.95, 1.2, 0.8, 0.5)]
            near += [min(each, 1.0) for each in shifted] if 0 < number < 1 else shifted
    near = [number for number in (*near, 1, 0) if number >= 0 or min(numbers) < 0]
    lengths = [size for size in near if isinstance(size, int) and 0 <= size <= 2000]
    if not any(isinstance(node, ast.Name) and node.id == "len" for node in nodes):
        lengths = []
    sized = [filler * size for size in lengths for filler in (["item"], "x")]
    return [*([] if numbers else [True, False]), *near, *texts, *sized, True, False, "other", texts, []]


def _fields(node: ast.AST) -> tuple[str, ...] | None:
    """The fields of `value` that lead to this node."""
    if isinstance(node, ast.Name):
        return () if node.id == "value" else None
    if isinstance(node, ast.Attribute):
        name: Any = node.attr
    elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        name = node.slice.value
    else:
        return None
    base = _fields(node.value)
    return (*base, name) if base is not None and isinstance(name, str) else None
