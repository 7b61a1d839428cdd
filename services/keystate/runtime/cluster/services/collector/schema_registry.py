"""Messages in the Schema Registry's framing (a zero byte, a schema's id, the data) → what the collector reads."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO
from typing import Any

import httpx
import msgspec
from fastavro import parse_schema, schemaless_reader
from msgspec import Struct

from keystate.collector.avro.encoding import writing_form
from keystate.collector.avro.events import SENDABLE
from keystate.collector.events.parse import Unreadable
from keystate.collector.events.values import check_event_size
from keystate.runtime.cluster.client.reader import Message
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.settings import KafkaSettings

_HEADER_BYTES = 5
_TIMEOUT = 5.0
Unframe = Callable[[bytes], bytes]


class _Registered(Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"


def is_framed(raw: bytes) -> bool:
    return raw[:1] == b"\0" and len(raw) > _HEADER_BYTES


class SchemaRegistry:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._known: dict[int, Unframe] = {}

    async def unframe(self, messages: Sequence[Message]) -> dict[int, bytes | Unreadable]:
        """By offset, for those that are framed. While the registry is down it raises `OSError`, so they wait."""
        results: dict[int, bytes | Unreadable] = {}
        unusable: dict[int, Unreadable] = {}  # Only for this batch: the schema may yet be registered.
        for offset, raw in [(each.offset, each.value) for each in messages if each.value and is_framed(each.value)]:
            number = int.from_bytes(raw[1:_HEADER_BYTES])
            try:
                if number not in self._known and number not in unusable:
                    self._known[number] = _unframing(await self._fetch(number), number)
            except Unreadable as error:
                unusable[number] = error
            try:
                check_event_size(len(raw), self._settings.limits)
                results[offset] = unusable.get(number) or self._known[number](raw[_HEADER_BYTES:])
            except Unreadable as error:
                results[offset] = error
        return results

    async def _fetch(self, number: int) -> _Registered:
        settings = self._settings
        if not (url := settings.schema_registry_url):
            raise Unreadable(
                "this looks like Avro framed for a schema registry. Give the collectors KEYSTATE_SCHEMA_REGISTRY_URL, "
                "or use Avro's single-object encoding"
            )
        user, password = settings.schema_registry_user, settings.schema_registry_password
        auth = (user, password.get_secret_value()) if user and password else None
        try:
            async with httpx.AsyncClient(auth=auth, timeout=_TIMEOUT) as client:
                response = await client.get(f"{url.rstrip('/')}/schemas/ids/{number}")
        except httpx.HTTPError as error:
            raise OSError(f"the schema registry at {url} does not answer: {error!r}") from None
        if response.status_code in (401, 403):
            raise Halt(
                f"The schema registry at {url} refused to give schema {number} (HTTP {response.status_code}). "
                "Check KEYSTATE_SCHEMA_REGISTRY_USER and KEYSTATE_SCHEMA_REGISTRY_PASSWORD."
            )
        if response.status_code == 404:
            raise Unreadable(f"the schema registry at {url} has no schema {number}")
        try:
            return msgspec.json.decode(response.content, type=_Registered)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise OSError(f"the schema registry at {url} answers HTTP {response.status_code}, with no schema") from None


def _unframing(registered: _Registered, number: int) -> Unframe:
    if registered.schema_type == "JSON":
        return bytes
    try:
        schema = json.loads(registered.schema)
        parsed, name, fields = parse_schema(schema), schema["name"].rpartition(".")[2], schema["fields"]
    except Exception:  # noqa: BLE001 - fastavro has no one type for a bad schema.
        raise Unreadable(f"schema {number} of the registry is not one Avro record, without references") from None
    own = next((writing_form(kind) for kind in SENDABLE if kind.__name__ == name), None)
    if own and (unknown := {f["name"] for f in fields} - {f["name"] for f in own.parsed["fields"]}):
        raise Unreadable(f"schema {number} of the registry has fields that a {name} has not: {sorted(unknown)}")
    return partial(_rewrite, parsed, own.write if own else _as_json, number)


def _rewrite(schema: Any, write: Callable[[Any], bytes], number: int, data: bytes) -> bytes:
    body = BytesIO(data)
    try:
        rewritten = write(schemaless_reader(body, schema))
    except Exception:  # noqa: BLE001 - Garbled data raises almost anything in fastavro.
        rewritten = b""
    if not rewritten or body.read(1):
        raise Unreadable(f"this is not one event in schema {number} of the registry: it is garbled, or lacks a field")
    return rewritten


def _as_json(record: dict[str, Any]) -> bytes:
    """A record of the sender's own design has the fields of an event in JSON. Null leaves a field out."""
    return _encode(
        {
            name: value
            for name, value in record.items()
            if value is not None or (name == "value" and record.get("state"))
        }
    )


_encode = msgspec.json.Encoder(decimal_format="number").encode
