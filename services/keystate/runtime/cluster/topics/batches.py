"""The messages of the private events topic. Each is a batch of many entries, which share its append time."""

from collections.abc import Sequence
from hashlib import sha256
from typing import Literal
from zlib import crc32

import msgspec
from msgspec import Struct

from keystate.messages.limits import Limits
from keystate.messages.log import Entry, Mark, encode_entry
from keystate.runtime.cluster.errors import Halt

COMPRESSION = "snappy"
"""A batch holds each event twice, which compresses well. aiokafka's lz4 takes ten times as long for little more."""

_MAGIC = b"KS"
_VERSION = 1
_HEADER = _MAGIC + bytes([_VERSION])
_FULL_BYTES = 256 * 1024
_BYTES_AN_ENTRY = 64


class NotABatch(Exception):
    """Something other than keystate wrote this message."""


class Origin(Struct, array_like=True, omit_defaults=True, gc=False):
    """Where an entry came from, and what its sender wrote. The engine keeps that if it rejects the entry."""

    offset: int
    index: int
    """Its place among the events of its message or request."""
    time: int
    """The append time of its message."""
    raw: bytes
    cut: tuple[int, str] | None = None
    """The size and SHA-256 of the whole, if `raw` is only its beginning."""


class EntryBatch(Struct, kw_only=True, gc=False):
    partitions: int
    """The count that its writer spread the runs over."""
    entries: list[Entry]
    origins: list[Origin] = []
    """One for each entry, unless the entries are keystate's own."""
    source: int | None = None
    """The partition of reports that a collector took it from."""
    where: str | None = None
    """Else, how it came in."""
    receipt: str | None = None
    """Someone waits for its records under this id."""


class _Packed(Struct, array_like=True, gc=False):
    partitions: int
    entries: bytes  # As JSON, which has room for every value that a sender can write.
    origins: list[Origin]
    source: int | None
    where: str | None
    receipt: str | None


_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(_Packed).decode
_decode_entries = msgspec.json.Decoder(list[Entry]).decode


def pack(batch: EntryBatch) -> bytes:
    entries = encode_entry(batch.entries)
    return _HEADER + _pack(_Packed(batch.partitions, entries, batch.origins, batch.source, batch.where, batch.receipt))


def pack_mark(by: Literal["api", "executor"], partitions: int) -> bytes:
    return pack(EntryBatch(partitions=partitions, entries=[Mark(source=0, sources=0, by=by)]))


def unpack(value: bytes) -> EntryBatch:
    if value.startswith(_MAGIC) and len(value) > len(_HEADER) and _VERSION < value[2] < 32:
        raise Halt("The events topic holds a message from a newer version of keystate. Upgrade this service.")
    if not value.startswith(_HEADER):
        raise NotABatch
    try:
        packed = _unpack(memoryview(value)[len(_HEADER) :])
        entries = _decode_entries(packed.entries)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise NotABatch from None
    return EntryBatch(
        partitions=packed.partitions,
        entries=entries,
        origins=packed.origins,
        source=packed.source,
        where=packed.where,
        receipt=packed.receipt,
    )


def partition_of(scope: str, run: str, partitions: int) -> int:
    return crc32(f"{scope}\0{run}".encode()) % partitions


def kept_origin(offset: int, index: int, time: int, raw: bytes, limits: Limits) -> Origin:
    if len(raw) <= limits.event_bytes:
        return Origin(offset, index, time, raw)
    return Origin(offset, index, time, raw[: limits.event_bytes], (len(raw), sha256(raw).hexdigest()))


def portions(origins: Sequence[Origin]) -> list[slice]:
    """Cuts entries into stretches that each fit a message, however much their encoding grows them."""
    cuts, size = [0], 0
    for index, origin in enumerate(origins):
        if size > _FULL_BYTES:
            cuts.append(index)
            size = 0
        size += len(origin.raw) + _BYTES_AN_ENTRY
    return [slice(start, stop) for start, stop in zip(cuts, [*cuts[1:], len(origins)], strict=True)]
