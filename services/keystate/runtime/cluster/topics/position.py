"""The keys of the state topic, and the runtime's own entry in it: how far the state has taken the log."""

from typing import TypeVar

import msgspec
from msgspec import Struct

from keystate.engine import Key
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.topics.log import Seen

POSITION = b"position"
VERSION = 1

T = TypeVar("T")


class Position(Struct, kw_only=True):
    """Part of the state, because a group's offsets expire. They only show the lag."""

    version: int = VERSION
    partitions: int
    offset: int = 0
    seen: Seen = {}
    opened: bool = False
    """The log has had its first rules."""
    rules_at: dict[str, int] = {}
    """When the log last had a copy of each scope's rules."""
    edited_at: dict[str, int] = {}
    """When the rules in force were written to etcd, or the scope was deleted there."""
    lost_rules: list[str] = []
    """The scopes that etcd has lost, as last told to the cluster."""


class _Versioned(Struct):
    version: int


encode_key = msgspec.json.Encoder().encode
_decode_key = msgspec.json.Decoder(Key).decode


def decode_key(raw: bytes, where: str) -> Key:
    try:
        return _decode_key(raw)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise damaged(where, f"keystate never wrote the key {raw[:80]!r}") from None


def read_own(raw: bytes, kind: type[T], where: str) -> T:
    """Reads one of the runtime's own stored values, each of which has a version."""
    try:
        if msgspec.json.decode(raw, type=_Versioned).version > VERSION:
            raise Halt(f"{where} was written by a newer version of keystate, and is untouched. Upgrade this service.")
        return msgspec.json.decode(raw, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise damaged(where, str(error)) from None


def damaged(where: str, problem: str) -> Halt:
    return Halt(f"Cannot restore from {where}: {problem.rstrip('.')}. Nothing was changed.")
