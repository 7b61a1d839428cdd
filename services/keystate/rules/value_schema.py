"""JSON Schemas of values, payloads and intents. They fetch nothing, and their patterns cannot hang."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

from keystate.rules.compile.findings import Findings
from keystate.rules.model import ValueSchema
from keystate.rules.problems import closest, quoted, suggestion
from keystate.rules.schema_parts import (
    KEYWORDS,
    MOST_PARTS,
    TYPES,
    goes_in_circles,
    is_recursive,
    unfolded_size,
    unknown_keywords,
)
from keystate.rules.syntax.nodes import Location

_MOST_BACKTRACKS = 10_000
_MOST_OBJECTIONS = 10
_MOST_WARNINGS = 20
_LARGEST_EXPLAINED = 2000
_DEEPEST_EXPLAINED = 6
_LONGEST_OBJECTION = 240


def compile_schema(source: Any, location: Location, findings: Findings) -> ValueSchema | None:
    if source is None:
        return None
    if not isinstance(source, dict | bool):
        findings.error(location, "a schema is a map. Write it like `{type: number}`")
        return None
    if unfolded_size(source) > MOST_PARTS:
        findings.error(location, "with each `$ref` written out, this schema is too large or too deep. Simplify it")
        return None
    if goes_in_circles(source):
        findings.error(location, "a `$ref` leads back to itself. Put it under `properties` or `items`, or remove it")
        return None
    for steps, keyword in islice(unknown_keywords(source), _MOST_WARNINGS):
        if meant := closest(keyword, KEYWORDS):
            message = f"JSON Schema ignores the keyword {quoted(keyword)}. Did you mean '{meant}'?"
            findings.warn_at(findings.key((*location, *steps, keyword)), message)
    try:
        return ValueSchema(source, partial(_objections, _validator(source), is_recursive(source)))
    except ValueError as error:
        inside = getattr(error, "instance_path", [])
        findings.error((*location, *inside), _explained(error, inside))
        return None


def _validator(source: Any) -> Any:
    import jsonschema_rs  # Only scopes with a schema pay for it.

    build = partial(jsonschema_rs.validator_for, source, offline=True)
    try:
        try:
            return build(pattern_options=jsonschema_rs.RegexOptions())
        except jsonschema_rs.ValidationError:
            # Lookaround needs the engine that backtracks. Past its limit a value does not fit.
            return build(pattern_options=jsonschema_rs.FancyRegexOptions(backtrack_limit=_MOST_BACKTRACKS))
    except jsonschema_rs.ReferencingError as error:
        raise ValueError(str(error)) from None


def _explained(error: ValueError, steps: Sequence[str | int]) -> str:
    message = getattr(error, "message", str(error))
    if "retriev" in message.lower():
        return "a schema cannot refer to a file or URL, as nothing is ever fetched. Copy that schema under `$defs`"
    given = getattr(error, "instance", None)
    if steps and steps[-1] == "type" and (given is None or (isinstance(given, list) and None in given)):
        return "YAML reads a bare null as no value. Put quotes around it: 'null'"
    if steps and steps[-1] == "type" and not isinstance(given, list | dict):
        return f"{quoted(given)} is not a type of JSON Schema. {suggestion(str(given), TYPES)}"
    return f"not a valid JSON Schema: {_shortened(message)}. Correct or remove this keyword"


def _objections(validator: Any, recursive: bool, value: Any) -> list[str]:
    try:
        if validator.is_valid(value):
            return []
        # The verdict is quick, but the library finds all reasons before it gives any. In a recursive schema their
        # number can double with each level of the value.
        size, depth = _extent(value)
        if recursive and depth > _DEEPEST_EXPLAINED:
            return ["it does not fit the schema, and is nested too deeply to say where"]
        if size > _LARGEST_EXPLAINED:
            validator.validate(value)  # Raises just the first.
        errors = list(islice(validator.iter_errors(value), _MOST_OBJECTIONS))
    except ValueError as error:
        if not hasattr(error, "instance_path"):
            return [f"it cannot be checked: {_shortened(str(error))}"]
        errors = [error]
    return [_shortened(_place(error.instance_path)) + _shortened(error.message) for error in errors]


def _extent(value: Any) -> tuple[int, int]:
    """How many values it is made of, and on how many levels."""
    size, depth, level = 0, 0, [value]
    while level:
        size, depth = size + len(level), depth + 1
        wholes = (
            whole.values() if isinstance(whole, dict) else whole for whole in level if isinstance(whole, dict | list)
        )
        level = [item for whole in wholes for item in whole]
    return size, depth


def _place(steps: Sequence[str | int]) -> str:
    written = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return f"{written.removeprefix('.')}: " if written else ""


def _shortened(text: str) -> str:
    """Cuts from the middle: a message begins with the value, and ends with what is wrong with it."""
    half = _LONGEST_OBJECTION // 2
    return text if len(text) <= _LONGEST_OBJECTION else f"{text[:half]}…{text[-half:]}"
