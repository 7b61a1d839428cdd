"""Records as the output topics carry them: Avro or JSON. A reader takes both, so the setting can change at any time."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Literal, get_args

import msgspec

from keystate.collector.avro.encoding import HEADER_BYTES, MAGIC, Damaged, Form, reading_forms, writing_form
from keystate.collector.avro.schema import Conversion, from_avro
from keystate.collector.avro.writer import writer_of
from keystate.messages.records import BaseRecord, Record, decode_record, encode_record
from keystate.runtime.cluster.client.reader import Message
from keystate.runtime.cluster.errors import Halt

log = logging.getLogger(__name__)

KINDS: tuple[type[BaseRecord], ...] = get_args(Record)


class UnknownRecord(Exception):
    """The message is no record that this version knows."""


class NewerRecord(UnknownRecord):
    """It is in an Avro schema that this version has never had."""


def encoder(form: Literal["avro", "json"]) -> Callable[[Record], bytes]:
    return encode_avro if form == "avro" else encode_record


def encode_avro(record: Record) -> bytes:
    return _writer(type(record))(record)


def decode(value: bytes) -> Record:
    try:
        if not value.startswith(MAGIC):
            return decode_record(value)
        form = _reading().get(value[:HEADER_BYTES])
        if form is None:
            raise NewerRecord(f"its Avro fingerprint is {value[2:HEADER_BYTES].hex()}")
        record: Record = msgspec.convert(_unwrapping(form.message)(form.read(value)), form.message)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, Damaged) as error:
        raise UnknownRecord(str(error)) from None
    return record


def records_in(messages: Iterable[Message], topic: str) -> Iterator[tuple[Message, Record]]:
    """Skips other messages. A record from a newer version stops the service, since skipping would lose it."""
    for message in messages:
        try:
            yield message, decode(message.value or b"")
        except NewerRecord as error:
            raise Halt(
                f"{topic} holds a record from a newer version of keystate at offset {message.offset}: {error}. "
                "Upgrade this service; when upgrading a cluster, the engines go last."
            ) from None
        except UnknownRecord as error:
            log.warning(
                "skipped a message that is not a record",
                extra={"topic": topic, "offset": message.offset, "reason": error},
            )


def key_of(record: Record) -> bytes | None:
    """For other consumers. keystate itself picks the partition."""
    if record.scope is None:
        return None
    return (record.scope if record.run is None else f"{record.scope}/{record.run}").encode()


@cache
def _writer(kind: type) -> Callable[[Record], bytes]:
    return writer_of(kind, writing_form(kind).header)


@cache
def _reading() -> dict[bytes, Form]:
    return reading_forms(KINDS)


@cache
def _unwrapping(kind: type) -> Conversion:
    return from_avro(kind, msgspec.json.decode)
