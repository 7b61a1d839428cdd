"""Compiles a message's type into a function that writes it in Avro, as `schema_of` describes it.

fastavro needs each message as a dict and tries the branches of every union, which would be a quarter of all that the
cluster's engine does. The tests hold this to the bytes that fastavro writes.
"""

from collections.abc import Callable
from struct import Struct
from typing import Any

import msgspec
from msgspec import inspect as types

from keystate.collector.avro.schema import without_null

_LONGS = range(-(2**63), 2**63)
_double = Struct("<d").pack


def writer_of(message: type, header: bytes) -> Callable[[Any], bytes]:
    source = f"lambda v0: join((header, {_code(types.type_info(message), 'v0', 1)}))"
    names = {"join": b"".join, "header": header, "long": _long, "text": _text, "double": _double, "any_json": _any_json}
    write: Callable[[Any], bytes] = eval(source, names)
    return write


def _code(kind: types.Type, value: str, depth: int) -> str:
    """Expressions, with commas between them, that give the bytes of `value`."""
    item = f"v{depth}"
    if isinstance(kind, types.StructType):
        return ", ".join(_code(field.type, f"{value}.{field.name}", depth) for field in kind.fields)
    if isinstance(kind, types.UnionType):
        present = without_null(kind)
        code = _code(present, value, depth)
        code = f"join(({code},))" if isinstance(present, types.StructType) else code
        return rf"(b'\0' if {value} is None else b'\2' + {code})"
    if isinstance(kind, types.ListType | types.VarTupleType):
        items = f"join(({_code(kind.item_type, item, depth + 1)},)) for {item} in {value}"
    elif isinstance(kind, types.DictType):
        entry = f"text({item}[0]), {_code(kind.value_type, f'{item}[1]', depth + 1)}"
        items = f"join(({entry})) for {item} in {value}.items()"
    elif isinstance(kind, types.BoolType):
        return rf"(b'\1' if {value} else b'\0')"
    else:
        return f"{_PLAIN[type(kind)]}({value})"
    return rf"(long(len({value})) + join([{items}]) + b'\0' if {value} else b'\0')"


def _varint(number: int) -> bytes:
    rest, out = (number << 1) ^ (number >> 63), bytearray()
    while rest > 127:
        out.append(rest & 127 | 128)
        rest >>= 7
    out.append(rest)
    return bytes(out)


_SMALL = [_varint(number) for number in range(1024)]


def _long(number: int) -> bytes:
    return _SMALL[number] if 0 <= number < 1024 else _varint(number)


def _text(text: str) -> bytes:
    raw = text.encode()
    return (_SMALL[len(raw)] if len(raw) < 1024 else _varint(len(raw))) + raw


def _any_json(value: Any) -> bytes:
    """The branch of the union for any JSON, and the value."""
    kind = type(value)
    if kind is float:
        return b"\6" + _double(value)
    if value is None or kind is bool:
        return b"\0" if value is None else b"\2\1" if value else b"\2\0"
    if kind is int and value in _LONGS:
        return b"\4" + _long(value)
    return b"\10" + _text(value) if kind is str else b"\12" + _text(msgspec.json.encode(value).decode())


_PLAIN: dict[type, str] = {
    types.StrType: "text",
    types.LiteralType: "text",
    types.IntType: "long",
    types.FloatType: "double",
    types.AnyType: "any_json",
}
