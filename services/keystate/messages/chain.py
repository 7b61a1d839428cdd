"""The hash chain over a run's records, which shows a changed or missing one."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import msgspec

from keystate.messages.records import BaseRecord

sorted_json = msgspec.json.Encoder(order="sorted").encode
"""Compact JSON with every object's keys in order: equal data gives equal bytes."""


def link(previous: bytes, record: BaseRecord | Mapping[str, Any]) -> bytes:
    """The digest of a record that has no `hash` yet. `previous` is the digest before it, and empty for the first."""
    return sha256(previous + sorted_json(record)).digest()


def follows(previous_hash: str | None, record: Mapping[str, Any]) -> bool:
    """Whether a record, as parsed from JSON, is the unchanged successor of the one with `previous_hash`."""
    rest = {key: value for key, value in record.items() if key != "hash"}
    try:
        return link(bytes.fromhex(previous_hash or ""), rest).hex() == record.get("hash")
    except ValueError:
        return False
