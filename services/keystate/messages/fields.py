"""How a sender writes each field of an event. The parser, CSV, the export and every schema are derived from this.

A field's type says most of it: `str` is any text, `int` a count, a `Literal` a choice and `Any` any JSON. `Sent` says
the rest.
"""

from dataclasses import dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from msgspec import NODEFAULT, Struct, structs

Kind = Literal[
    "id", "text", "choice", "flag", "count", "number", "time", "duration", "due", "json", "object", "struct", "never"
]
_KINDS: dict[Any, Kind] = {str: "text", Literal: "choice", bool: "flag", int: "count", Any: "json", dict: "object"}


@dataclass(frozen=True, slots=True)
class Sent:
    """`due` is a time or a duration, and `never` a field that only keystate sets."""

    kind: Kind
    hint: str = ""
    """What to give, for the message that says it is missing or out of range."""
    most: float = 0
    """The largest `number`."""
    kept: bool = False
    """The run holds on to it, so the limit of a value applies."""
    under: str | None = None
    """The name of the field that carries it in JSON, if that is not its own."""
    # `fields_of` fills in the rest.
    name: str = ""
    type: Any = None
    default: Any = NODEFAULT

    @property
    def required(self) -> bool:
        return self.default is NODEFAULT


Id = Annotated[str, Sent("id")]
Instant = Annotated[int, Sent("time")]
Duration = Annotated[int, Sent("duration")]
KeptObject = Annotated[dict[str, Any], Sent("object", kept=True)]


@cache
def fields_of(message: type[Struct]) -> tuple[Sent, ...]:
    hints = get_type_hints(message, include_extras=True)
    return tuple(_field(field.name, hints[field.name], field.default) for field in structs.fields(message))


def _field(name: str, hint: Any, default: Any) -> Sent:
    if get_origin(hint) in (Union, UnionType):
        (hint,) = set(get_args(hint)) - {NoneType}
    sent: Sent
    if get_origin(hint) is Annotated:
        hint, sent = get_args(hint)
    else:
        sent = Sent("struct" if hasattr(hint, "__struct_fields__") else _KINDS[get_origin(hint) or hint])
    return replace(sent, name=name, type=hint, default=default)
