"""The keys under keystate's prefix. People write `rules/` and `patterns/`; keystate writes the rest, as JSON."""

from typing import Literal, TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from keystate.registry.etcd.client import Item, Listing
from keystate.registry.etcd.connection import EtcdError

FORMAT = 1
RULES = "rules/"
PATTERNS = "patterns/"
SIGNATURES = "pushed/"
STATUS = "status/"
HISTORY = "history/"
SOURCES = (PATTERNS, SIGNATURES, RULES)
"""What a watch follows. They sort next to each other, so its one range takes in nothing else."""

State = Literal["accepted", "refused", "deleted"]


class Stored(Struct, kw_only=True):
    format: int = FORMAT


class Signature(Stored, kw_only=True):
    """Who wrote a scope or a pattern. It holds only for the value that was written in the same transaction."""

    author: str
    command: Literal["push", "rollback"]


class Status(Stored, kw_only=True):
    """What became of a scope's latest value."""

    state: State
    errors: list[str]
    version: int
    in_force: int | None
    """The version that is running: this one, or the last good one."""
    revision: str | None
    """Of the rules in force, as actions name it."""
    time: str
    author: str | None
    text_hash: str | None
    patterns_hash: str
    as_of: int
    """The etcd revision that was judged."""


class Version(Stored, kw_only=True):
    """One value that a scope has had. It is a key of its own, so compaction does not take it."""

    number: int
    state: State
    time: str
    """When keystate first saw it."""
    cause: Literal["push", "rollback", "edit", "pattern"]
    author: str | None
    """None for what was written with another client."""
    revision: str | None
    text: str
    """Empty if the scope was deleted."""
    patterns: dict[str, str]
    errors: list[str]


Kind = TypeVar("Kind", bound=Stored)


def history_prefix(scope: str) -> str:
    return f"{HISTORY}{quote(scope, safe='')}/"


def history_key(scope: str, number: int) -> str:
    return f"{history_prefix(scope)}{number:08d}"


def encode(value: Stored) -> bytes:
    return msgspec.json.encode(value)


def decode(item: Item | None, kind: type[Kind]) -> Kind | None:
    """None if it is absent or damaged: all of these can be made again or done without."""
    if item is None:
        return None
    try:
        if (found := msgspec.json.decode(item.value, type=Stored).format) > FORMAT:
            raise EtcdError(
                f"{item.key} in etcd has format {found}, and this keystate knows only {FORMAT}. "
                "It was left as it is. Upgrade keystate."
            )
        return msgspec.json.decode(item.value, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def signature_of(listing: Listing, key: str) -> Signature | None:
    """None unless keystate's own command wrote the value that is there now."""
    value, signature = listing.items.get(key), listing.items.get(SIGNATURES + key)
    return decode(signature, Signature) if value and signature and value.revision == signature.revision else None
