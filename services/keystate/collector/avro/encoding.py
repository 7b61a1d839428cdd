"""Avro's single-object encoding: `C3 01`, the fingerprint of the writer's schema, and the data."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader, schemaless_writer
from fastavro.schema import fingerprint, to_parsing_canonical_form

from keystate.collector.avro.schema import schema_of
from keystate.messages.encoding import HALF_EMOJI

MAGIC = b"\xc3\x01"
HEADER_BYTES = 10
RETIRED = files("keystate.collector.avro") / "retired.json"
"""The schemas that earlier releases wrote or published. Messages in them stay readable."""


class Damaged(Exception):
    """The data does not fit the schema that its header names."""


@dataclass(frozen=True, slots=True)
class Form:
    """One schema of one type of message."""

    message: Any
    header: bytes
    parsed: Any

    def write(self, data: dict[str, Any]) -> bytes:
        out = BytesIO()
        out.write(self.header)
        schemaless_writer(out, self.parsed, data)
        return out.getvalue()

    def read(self, raw: bytes) -> Any:
        body = BytesIO(raw)
        body.seek(HEADER_BYTES)
        try:
            data = schemaless_reader(body, self.parsed, handle_unicode_errors=HALF_EMOJI)
        except (EOFError, LookupError, ValueError, OverflowError, MemoryError, StopIteration) as error:
            raise Damaged("it is cut short or garbled") from error
        if body.read(1):
            raise Damaged("more bytes follow it")
        return data


def header_of(schema: Any) -> bytes:
    return MAGIC + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))


def _form(message: type, schema: Any) -> Form:
    # The canonical form has no logical types, so that times are read as the numbers that they are.
    return Form(message, header_of(schema), parse_schema(json.loads(to_parsing_canonical_form(schema))))


@cache
def writing_form(message: type) -> Form:
    schema = schema_of(message)
    return Form(message, header_of(schema), parse_schema(schema))


def reading_forms(messages: Iterable[type]) -> dict[bytes, Form]:
    """Every schema that these types of message have or had, by its header."""
    return {form.header: form for message in messages for form in _forms(message)}


def _forms(message: type) -> Iterator[Form]:
    yield _form(message, schema_of(message))
    for schema in _retired():
        if schema["name"] == message.__name__:
            yield _form(message, schema)


@cache
def _retired() -> Any:
    return json.loads(RETIRED.read_bytes())
