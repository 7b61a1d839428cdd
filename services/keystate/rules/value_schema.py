"""JSON Schemas of values, payloads and intents. They fetch nothing, and their patterns cannot hang."""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

from keystate.rules.findings import Findings
from keystate.rules.model import ValueSchema
from keystate.rules.nodes import Location

_MOST_OBJECTIONS = 10
_LONGEST_OBJECTION = 240


def compile_schema(source: Any, location: Location, findings: Findings) -> ValueSchema | None:
    if source is None:
        return None
    if not isinstance(source, dict | bool):
        findings.error(location, "a schema is a map. Write it like `{type: number}`")
        return None
    import jsonschema_rs  # Only scopes with a schema pay for it.

    try:
        validator = jsonschema_rs.validator_for(source, offline=True, pattern_options=jsonschema_rs.RegexOptions())
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        message = _shortened(getattr(error, "message", str(error)))
        findings.error((*location, *getattr(error, "instance_path", ())), f"not a usable JSON Schema: {message}")
        return None
    return ValueSchema(source, partial(_objections, validator))


def _objections(validator: Any, value: Any) -> list[str]:
    try:
        if validator.is_valid(value):
            return []
        errors = list(islice(validator.iter_errors(value), _MOST_OBJECTIONS))
    except ValueError as error:
        return [f"it cannot be checked: {_shortened(str(error))}"]
    return [_shortened(_place(error.instance_path)) + _shortened(error.message) for error in errors]


def _place(steps: Sequence[str | int]) -> str:
    written = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return f"{written.removeprefix('.')}: " if written else ""


def _shortened(text: str) -> str:
    """Cuts from the middle: a message begins with the value, and ends with what is wrong with it."""
    half = _LONGEST_OBJECTION // 2
    return text if len(text) <= _LONGEST_OBJECTION else f"{text[:half]}…{text[-half:]}"
