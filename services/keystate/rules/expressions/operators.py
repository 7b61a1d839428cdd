"""What the operators do. Each takes any JSON values, and gives null for what cannot be computed."""

import math
import operator
from collections.abc import Callable
from typing import Any

MOST_STEPS = 1_000_000
NUMBERS = frozenset((int, float))
LISTS = frozenset((list, tuple))
KINDS: dict[type, str] = {
    **dict.fromkeys(NUMBERS, "number"),
    **dict.fromkeys(LISTS, "list"),
    bool: "boolean",
    str: "text",
    dict: "object",
}
_LARGEST_WHOLE = 2**63 - 1
_CHARACTERS_A_STEP = 8


class TooCostly(Exception):
    """Ends an evaluation, which is then null. Steps are counted, not timed, so that a replay does the same."""


class Meter:
    __slots__ = ("left",)

    def __init__(self) -> None:
        self.left = MOST_STEPS

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise TooCostly

    def read(self, text: str) -> None:
        self.spend(len(text) // _CHARACTERS_A_STEP)


def bounded(number: int | float) -> int | float | None:
    """Whole numbers turn into floats past 64 bits, so that none can grow without end."""
    if type(number) is float:
        return number if math.isfinite(number) else None
    if -_LARGEST_WHOLE <= number <= _LARGEST_WHOLE:
        return number
    try:
        return float(number)
    except OverflowError:
        return None


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def compute(left: Any, right: Any) -> Any:
        if type(left) not in NUMBERS or type(right) not in NUMBERS:
            return None
        if bounded(left) is None or bounded(right) is None:
            return None
        try:
            return bounded(operation(left, right))
        except ArithmeticError:
            return None

    return compute


plus = _arithmetic(operator.add)
subtract = _arithmetic(operator.sub)
multiply = _arithmetic(operator.mul)
divide = _arithmetic(operator.truediv)
remainder = _arithmetic(operator.mod)


def add(meter: Meter, left: Any, right: Any) -> Any:
    if type(left) is str and type(right) is str:
        meter.spend(len(left) + len(right))
        return left + right
    if type(left) in LISTS and type(right) in LISTS:
        meter.spend(len(left) + len(right))
        return [*left, *right]
    return plus(left, right)


def negate(value: Any) -> bool | None:
    return not value if type(value) is bool else None


def _ordering(operation: Callable[[Any, Any], bool]) -> Callable[[Meter, Any, Any], bool | None]:
    def compare(meter: Meter, left: Any, right: Any) -> bool | None:
        if type(left) in NUMBERS and type(right) in NUMBERS:
            return operation(left, right)
        if type(left) is str and type(right) is str:
            meter.read(left)
            return operation(left, right)
        return None

    return compare


less = _ordering(operator.lt)
at_most = _ordering(operator.le)
greater = _ordering(operator.gt)
at_least = _ordering(operator.ge)


def equal(meter: Meter, left: Any, right: Any) -> bool | None:
    kind = KINDS.get(type(left))
    return _same(meter, left, right) if kind and kind == KINDS.get(type(right)) else None


def unequal(meter: Meter, left: Any, right: Any) -> bool | None:
    return negate(equal(meter, left, right))


def _same(meter: Meter, left: Any, right: Any) -> bool:
    meter.spend(2)
    kind = KINDS.get(type(left))
    if kind != KINDS.get(type(right)):
        return False
    if kind == "list":
        return len(left) == len(right) and all(_same(meter, a, b) for a, b in zip(left, right, strict=True))
    if kind == "object":
        return len(left) == len(right) and all(key in right and _same(meter, left[key], right[key]) for key in left)
    if kind == "text":
        meter.read(left)
    return bool(left == right)


def within(meter: Meter, item: Any, whole: Any) -> bool | None:
    kind = KINDS.get(type(item))
    if kind == "text" and type(whole) in (str, dict):
        meter.read(whole if type(whole) is str else item)
        return item in whole
    if kind is None or type(whole) not in LISTS:
        return None
    meter.spend(len(whole))
    alike = [candidate for candidate in whole if KINDS.get(type(candidate)) == kind]
    # With nothing of its kind to compare it to, "5" must not pass for being `not in [5]`.
    return any(_same(meter, item, candidate) for candidate in alike) if alike or not whole else None


def outside(meter: Meter, item: Any, whole: Any) -> bool | None:
    return negate(within(meter, item, whole))


def field(whole: Any, name: str) -> Any:
    return whole.get(name) if type(whole) is dict else None


def index(whole: Any, key: Any) -> Any:
    if type(key) is str:
        return field(whole, key)
    if type(key) in NUMBERS and type(whole) in (list, tuple, str) and -len(whole) <= key < len(whole):
        return whole[int(key)] if key == int(key) else None
    return None


def each(meter: Meter, steps: int, whole: Any, items_of: Callable[[Any], list[Any] | None]) -> list[Any] | None:
    """One `for` of a comprehension. `items_of` gives what one turn adds, or None if that cannot be told."""
    if type(whole) not in (list, tuple, dict):
        return None
    meter.spend(steps * len(whole))
    items: list[Any] = []
    for member in whole:
        if (more := items_of(member)) is None:
            return None
        items += more
    return items


def copied(meter: Meter, value: Any) -> Any:
    """A copy that shares nothing, paid for by its size. Raises `ValueError` for what is not JSON."""
    meter.spend(2)
    if type(value) in LISTS:
        return [copied(meter, item) for item in value]
    if type(value) is dict and all(type(key) is str for key in value):
        return {copied(meter, key): copied(meter, item) for key, item in value.items()}
    if type(value) is str:
        meter.read(value)
        value.encode()  # Half of a surrogate pair could never be stored.
    elif value is not None and type(value) is not bool and (type(value) not in NUMBERS or bounded(value) is None):
        raise ValueError("not a JSON value")
    return value
