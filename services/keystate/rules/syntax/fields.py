"""The kinds of value that a scope file's keys take. Each `ValueError` says how to write one."""

import json
import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, WithJsonSchema, model_validator

from keystate.messages.times import parse_duration, parse_time
from keystate.rules.problems import quoted

MOST_READINGS = 10_000
_DURATION = {
    "anyOf": [{"type": "string", "pattern": r"^(\d+(\.\d+)? ?(ms|[wdhms])? ?)+$"}, {"type": "number", "minimum": 0}]
}


class Section(BaseModel):
    """A map in the file. A key with nothing after it counts as not given, and so does a map's whole body."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {} if given is None else given
        keys = {field.alias or name for name, field in cls.model_fields.items()}
        # An empty `approval:` is a wish for approval: dropping it would let effects through.
        return {key: value for key, value in given.items() if value is not None or key not in keys - {"approval"}}


def described(given: object) -> str:
    if isinstance(given, dict | list):
        return "a map" if isinstance(given, dict) else "a list"
    return quoted(given) if isinstance(given, str) else json.dumps(given)


def _text(given: object) -> str:
    if given is None or isinstance(given, dict | list):
        raise ValueError(f"a text is needed here, not {described(given)}. If it is meant as one, put quotes around it")
    return given if isinstance(given, str) else json.dumps(given)


def _name(given: object) -> str:
    name = _text(given)
    if not name or name != name.strip() or len(name) > 200 or re.search(r"[\x00-\x1f\x7f-\x9f]", name):
        raise ValueError(
            f"{quoted(name)} is not a name. Use 1 to 200 characters, with no control characters and no space around"
        )
    return name


def _expression(given: object) -> str:
    if isinstance(given, dict | list):
        raise ValueError(f"an expression is needed here, not {described(given)}. Put quotes around the whole of it")
    return _text(given)


def _number(given: object) -> object:
    if isinstance(given, bool):
        raise ValueError(f"a number is needed here, not {described(given)}. Write it like 3 or 0.95")
    return given


def _period(given: object) -> int:
    if not (length := parse_duration(given)):
        raise ValueError("this must be at least 1ms. To have no limit, leave the key out")
    return length


def _window(given: object) -> tuple[int | None, int | None]:
    if isinstance(given, str) and not re.fullmatch(r"[0-9.]{1,20}", given):
        return None, _period(given)
    if not re.fullmatch(r"[0-9]+(\.0)?", str(given)) or not 1 <= float(str(given)) <= MOST_READINGS:
        raise ValueError(
            f"{described(given)} is not a window. Give a count of reports from 1 to {MOST_READINGS:,}, "
            "or a time with its unit, like 30s"
        )
    return int(float(str(given))), None


def _date(given: object) -> int:
    # A bare 2026 or 20260901 would be read as epoch seconds: a day in 1970, and the old version refused at once.
    if re.fullmatch(r"[0-9.]{1,8}", str(given)):
        raise ValueError(f"{described(given)} is not a date. Write it like 2026-09-01")
    return parse_time(given)


def compile_pattern(pattern: str) -> Any:
    """RE2 searches in linear time, so no pattern can hang on a sender's text."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        why = error.args[0].decode(errors="replace")
        raise ValueError(
            f"this is not a regular expression ({why}). Use RE2's syntax, without look-arounds or back-references"
        ) from None


def _pattern(given: object) -> str:
    if compile_pattern(pattern := _text(given)).search(b""):
        raise ValueError("this pattern also matches an empty text. Make it need a character, as with + in place of *")
    return pattern


def listed(given: object) -> object:
    return given if isinstance(given, list) else [given]


Text = Annotated[str, BeforeValidator(_text)]
Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[list[Name], BeforeValidator(listed, json_schema_input_type=str | list[str])]
Formula = Annotated[str, BeforeValidator(_expression, json_schema_input_type=str | bool | float)]
Formulas = Annotated[list[Formula], BeforeValidator(listed, json_schema_input_type=str | bool | list[str | bool])]
Whole = Annotated[int, Field(ge=-(10**9), le=10**9), BeforeValidator(_number)]
Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_number)]
Repeats = Annotated[int, Field(ge=1, le=MOST_READINGS), BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0, le=10**9), BeforeValidator(_number)]
Amount = Annotated[float, Field(ge=0, le=10**9), BeforeValidator(_number)]
Patterns = Annotated[
    list[Annotated[str, BeforeValidator(_pattern)]],
    Field(max_length=100),
    BeforeValidator(listed, json_schema_input_type=str | list[str]),
]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
Rate = Annotated[float, Field(gt=0, le=1), BeforeValidator(_number)]
Target = Annotated[float, Field(gt=0, lt=1), BeforeValidator(_number)]
Duration = Annotated[int, BeforeValidator(parse_duration), WithJsonSchema(_DURATION)]
Period = Annotated[int, BeforeValidator(_period), WithJsonSchema(_DURATION)]
Window = Annotated[tuple[int | None, int | None], PlainValidator(_window), WithJsonSchema(_DURATION)]
Date = Annotated[int, BeforeValidator(_date), WithJsonSchema({"type": "string"})]
Schema = Annotated[Any, WithJsonSchema({"type": ["object", "boolean"]})]
