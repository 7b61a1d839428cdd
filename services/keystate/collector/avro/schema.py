"""The Avro schema of a message, derived from its definition in `messages/`, and the data that fits that schema."""

from collections.abc import Callable
from inspect import cleandoc
from typing import Any

import msgspec
from msgspec import NODEFAULT, UNSET
from msgspec import inspect as types

from keystate.collector.events.wire import names_of

NAMESPACE = "keystate"
NOT_FOR_SENDERS = ("received",)

_PLAIN: dict[type, str] = {
    types.StrType: "string",
    types.LiteralType: "string",  # Not an enum: a new symbol would break every older reader.
    types.IntType: "long",
    types.FloatType: "double",
    types.BoolType: "boolean",
}
_SEQUENCES = (types.ListType, types.VarTupleType)
_JSON_TEXT = {
    "type": "record",
    "name": "JsonText",
    "doc": "A JSON value that is not a plain Avro one, such as an object or an array.",
    "fields": [{"name": "json", "type": "string"}],
}
_INSTANTS = names_of("time", "due")
_MILLISECONDS = {name.rpartition(".")[2] for name in names_of("duration")}

Conversion = Callable[[Any], Any]


def schema_of(message: type) -> dict[str, Any]:
    """It stands alone: each named type is defined where it is first used."""
    schema: dict[str, Any] = _schema(types.type_info(message), set())
    return {"type": "record", "namespace": NAMESPACE, **schema}


def _schema(kind: types.Type, defined: set[str]) -> Any:
    if isinstance(kind, types.StructType):
        return _record(kind, defined)
    if isinstance(kind, types.UnionType):
        return ["null", _schema(without_null(kind), defined)]
    if isinstance(kind, _SEQUENCES):
        return {"type": "array", "items": _schema(kind.item_type, defined)}
    if isinstance(kind, types.DictType):
        return {"type": "map", "values": _schema(kind.value_type, defined)}
    if isinstance(kind, types.AnyType):
        text = "JsonText" if "JsonText" in defined else _JSON_TEXT
        defined.add("JsonText")
        return ["null", "boolean", "long", "double", "string", text]
    return _PLAIN[type(kind)]


def _record(kind: types.StructType, defined: set[str]) -> Any:
    name = kind.cls.__name__
    if name in defined:
        return name
    defined.add(name)
    doc = {"doc": " ".join(cleandoc(kind.cls.__doc__).split())} if kind.cls.__doc__ else {}
    fields = [_field(field, defined) for field in kind.fields if field.name not in NOT_FOR_SENDERS]
    return {"type": "record", "name": name, **doc, "fields": fields}


def _field(field: types.Field, defined: set[str]) -> dict[str, Any]:
    schema = {"name": field.name, "type": _schema(field.type, defined)}
    if schema["type"] == ["null", "long"] and field.name in _INSTANTS:
        schema["type"] = ["null", {"type": "long", "logicalType": "timestamp-millis"}]
    if field.name in _MILLISECONDS:
        schema["doc"] = "In milliseconds."
    if field.default_factory is not NODEFAULT:
        schema["default"] = field.default_factory()
    elif not field.required:
        # A field whose default is UNSET shows no default at all.
        schema["default"] = None if field.default in (UNSET, NODEFAULT) else msgspec.to_builtins(field.default)
    if isinstance(schema.get("default"), tuple):
        schema["default"] = list(schema["default"])
    return schema


def without_null(union: types.UnionType) -> types.Type:
    (kind,) = (kind for kind in union.types if not isinstance(kind, types.NoneType))
    return kind


def from_avro(message: type, decode_json: Callable[[bytes], Any]) -> Conversion:
    """Turns data that fits the message's schema, or an earlier one, into the message as JSON data."""

    def unwrap(value: Any) -> Any:
        return decode_json(value["json"].encode(errors="surrogatepass")) if type(value) is dict else value

    return _at_each_any(types.type_info(message), unwrap) or _same


def _same(value: Any) -> Any:
    return value


def _at_each_any(kind: types.Type, convert: Conversion) -> Conversion | None:
    """A function that applies `convert` wherever the type allows any JSON; None if it does so nowhere."""
    if isinstance(kind, types.AnyType):
        return convert
    if isinstance(kind, types.StructType):
        fields = [(field.name, inner) for field in kind.fields if (inner := _at_each_any(field.type, convert))]
        return _in_fields(fields) if fields else None
    if isinstance(kind, types.UnionType) and (present := _at_each_any(without_null(kind), convert)):
        return lambda value: None if value is None else present(value)
    if isinstance(kind, _SEQUENCES) and (item := _at_each_any(kind.item_type, convert)):
        return lambda values: [item(value) for value in values]
    if isinstance(kind, types.DictType) and (entry := _at_each_any(kind.value_type, convert)):
        return lambda values: {key: entry(value) for key, value in values.items()}
    return None


def _in_fields(fields: list[tuple[str, Conversion]]) -> Conversion:
    def convert(data: dict[str, Any]) -> dict[str, Any]:
        for name, inner in fields:
            if name in data:
                data[name] = inner(data[name])
        return data

    return convert
