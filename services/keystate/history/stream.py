"""Pages of the stream of events and records. A runtime reads its sources, and this decides what goes into a page."""

import heapq
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

from msgspec import Raw, Struct, json

from keystate.messages.events import Event
from keystate.messages.limits import MIB
from keystate.messages.records import Record

# An approval tells what a reviewer thinks, and so may a rejected one. Records tell it once a blind review is decided.
EVENT_TYPES = frozenset(each.__struct_config__.tag for each in get_args(Event)) - {"approval"}
RECORD_KINDS = frozenset(each.__struct_config__.tag for each in get_args(Record)) - {"rejected"}
_HIDDEN_FIELDS = ("recommendation", "validations")

MOST_BYTES = 4 * MIB
"""A page ends once so much has been read for it, whether or not that was wanted."""
_MOST_BATCHES = 20_000
_CURSOR = re.compile(r"[0-9]{1,18}(\.[0-9]{1,18})+")

Cursor = tuple[int, ...]
"""For each of a runtime's sources, the position at which reading goes on."""


class UnknownCursor(Exception):
    """It is not from this server's history."""


class StreamItem(Struct, kw_only=True, omit_defaults=True):
    """It has one of the two."""

    event: dict[str, Any] | None = None
    record: Record | None = None


class StreamPage(Struct, kw_only=True):
    """Pass `next` as `after`. With `more`, the next page is ready now."""

    items: list[StreamItem]
    next: str
    more: bool


@dataclass(frozen=True, slots=True)
class Wanted:
    scopes: Collection[str] | None
    types: Collection[str]
    kinds: Collection[str]
    limit: int

    def event(self, type_: object, scope: str | None) -> bool:
        return type_ in self.types and (self.scopes is None or scope in self.scopes)

    def record(self, kind: str, scope: str | None) -> bool:
        return kind in self.kinds and (self.scopes is None or scope in self.scopes)

    def may_be_in(self, entries: bytes) -> bool:
        """Far quicker than decoding them."""
        return any(f'"type":"{type_}"'.encode() in entries for type_ in self.types)


class Batch(NamedTuple):
    """What one row or message holds of the wanted items. A page never ends within one."""

    time: int
    source: int
    next: int
    size: int
    items: Sequence[bytes]


class Read(NamedTuple):
    items: list[Raw]
    next: Cursor
    more: bool


def event_item(event: dict[str, Any]) -> bytes:
    return json.encode({"event": {name: value for name, value in event.items() if name not in _HIDDEN_FIELDS}})


def record_item(record: bytes) -> bytes:
    return b'{"record":%s}' % record


def merged(after: Cursor, sources: Iterable[Iterator[Batch]], limit: int) -> Read:
    cursor, size = list(after), 0
    items: list[Raw] = []
    for count, batch in enumerate(heapq.merge(*sources, key=lambda batch: batch.time)):
        if len(items) >= limit or size >= MOST_BYTES or count >= _MOST_BATCHES:
            return Read(items, tuple(cursor), more=True)
        items += map(Raw, batch.items)
        cursor[batch.source], size = batch.next, size + batch.size
    return Read(items, tuple(cursor), more=False)


def parse_cursor(text: str) -> Cursor:
    if not _CURSOR.fullmatch(text):
        raise UnknownCursor
    return tuple(map(int, text.split(".")))


def format_cursor(cursor: Cursor) -> str:
    return ".".join(map(str, cursor))
