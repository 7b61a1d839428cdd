"""The functions that an expression can call: the built-in ones, and those that the installation registers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import TYPE_CHECKING, Any

from keystate.rules.expressions.operators import LISTS, NUMBERS, Meter, bounded, copied, multiply, subtract
from keystate.rules.problems import closest, quoted, suggestion

if TYPE_CHECKING:
    from keystate.rules.expressions.function_process import FunctionProcess

ENTRY_POINTS = "keystate.functions"


@dataclass(frozen=True, slots=True)
class Function:
    call: Callable[..., Any]
    usage: str
    arguments: int | None
    """None for any number from one on."""
    metered: bool = False
    """It takes the meter first."""
    of_several: Callable[[Any], Any] | None = None
    """The same for a tuple of several arguments, which needs no meter."""


def _over_items(combine: Callable[[Any], Any], usage: str) -> Function:
    """Lets a function of a list take either one list or its items."""

    def call(meter: Meter, *items: Any) -> Any:
        if len(items) == 1 and type(items[0]) in LISTS:
            items = items[0]
            meter.spend(len(items))
        return combine(items)

    return Function(call, usage, None, metered=True, of_several=combine)


def _any(items: list[Any]) -> bool | None:
    return True if any(item is True for item in items) else False if all(item is False for item in items) else None


def _all(items: list[Any]) -> bool | None:
    return False if any(item is False for item in items) else True if all(item is True for item in items) else None


def _sum(items: list[Any]) -> Any:
    types = set(map(type, items))
    if not types <= NUMBERS:
        return None
    try:
        # The built-in sum rounds floats differently from one Python version to the next.
        return bounded(math.fsum(items) if float in types else sum(items))
    except OverflowError:
        return None


def _mean(items: list[Any]) -> Any:
    if None in items:
        items = [item for item in items if item is not None]
    if not items or (total := _sum(items)) is None:
        return None
    mean, lowest, highest = total / len(items), min(items), max(items)
    # Rounding would put the mean of 0.7, 0.7 and 0.7 below 0.7.
    return lowest if mean < lowest else highest if mean > highest else mean


def _lowest(items: list[Any]) -> Any:
    lowest = None
    for item in items:
        if type(item) in NUMBERS:
            if lowest is None or item < lowest:
                lowest = item
        elif item is not None:
            return None
    return lowest


def _highest(items: list[Any]) -> Any:
    known = [item for item in items if item is not None]
    return max(known) if known and NUMBERS.issuperset(map(type, known)) else None


def _length(value: Any) -> int | None:
    return len(value) if type(value) in (str, list, tuple, dict) else None


def _magnitude(value: Any) -> Any:
    return bounded(abs(value)) if type(value) in NUMBERS else None


def _weighted(score: Any, weight: Any) -> Any:
    if type(score) is float and type(weight) is float and 0 <= score <= 1 and 0 <= weight <= 1:
        return 1 - weight * (1 - score)
    return subtract(1, multiply(weight, subtract(1, score)))


def _coalesce(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _product(items: list[Any]) -> Any:
    known = [item for item in items if item is not None]
    return reduce(multiply, known, 1) if known else None


BUILT_IN = {
    "any": _over_items(_any, "any(list)"),
    "all": _over_items(_all, "all(list)"),
    "sum": _over_items(_sum, "sum(list)"),
    "min": _over_items(_lowest, "min(a, b)"),
    "max": _over_items(_highest, "max(a, b)"),
    "mean": _over_items(_mean, "mean(a, b)"),
    "product": _over_items(_product, "product(a, b)"),
    "len": Function(_length, "len(x)", 1),
    "abs": Function(_magnitude, "abs(x)", 1),
    "weighted": Function(_weighted, "weighted(x, w)", 2),
    "known": Function(lambda value: value is not None, "known(x)", 1),
    "coalesce": Function(_coalesce, "coalesce(a, b)", None),
}


@cache
def registered() -> dict[str, Any]:
    """The entry points by name. None is imported until a scope calls it."""
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=ENTRY_POINTS)}


def find(name: str, arguments: int) -> Function:
    """The function for a call with that many arguments. A `ValueError` says why there is none."""
    if function := BUILT_IN.get(name):
        if not arguments or function.arguments not in (None, arguments):
            raise ValueError(f"wrong number of arguments. Write {function.usage}")
        return function
    if name in registered():
        return _load(name, arguments)
    known = [*BUILT_IN, *registered()]
    otherwise = "" if closest(name, known) else f"; or install the package that registers it under {ENTRY_POINTS}"
    raise ValueError(f"no function named {quoted(name)}. {suggestion(name, known)}{otherwise}")


def _load(name: str, arguments: int) -> Function:
    from inspect import signature

    try:
        function = registered()[name].load()
    except (Exception, SystemExit) as error:  # noqa: BLE001 - importing another package can raise anything.
        raise ValueError(f"'{name}' is registered but cannot be imported ({error!r}). Repair its package") from None
    if not callable(function):
        raise ValueError(f"'{name}' is registered but is not a function. Repair the entry point of its package")
    try:
        signature(function).bind(*range(arguments))
    except TypeError:
        raise ValueError(f"wrong number of arguments. Write {name}{signature(function)}") from None
    except ValueError:
        pass  # Some functions written in C do not tell their signature.

    process = _process(registered()[name])

    def call(meter: Meter, *values: Any) -> Any:
        return None if any(value is None for value in values) else copied(meter, process.call(copied(meter, values)))

    return Function(call, name, arguments, metered=True)


@cache
def _process(point: Any) -> "FunctionProcess":
    from keystate.rules.expressions.function_process import FunctionProcess

    return FunctionProcess(point)
