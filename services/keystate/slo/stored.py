"""The tracker's stored form: each value is a version byte and then JSON. Keys are opaque to the store."""

import msgspec
from msgspec import Struct, field

from keystate.slo.counts import WIDTHS, Tally

VERSION = 1


class StoredCountsError(Exception):
    """The stored counts are damaged, or from a newer version."""


class Bucket(Struct, tag="bucket"):
    scope: str
    width: int
    start: int
    tally: Tally


class Page(Struct, kw_only=True):
    """One unbroken stretch of burning, of the workflow (`hop` is None) or of a hop."""

    hop: str | None
    actions: list[str]
    long: int
    short: int
    """The windows of the most urgent alert that has fired in this stretch."""
    dry_run: bool
    calm_since: int | None = None


class Ledger(Struct, tag="ledger", kw_only=True):
    """All that is kept of a scope beside its buckets."""

    scope: str
    first_run: int
    """When the first counted run ended. It keeps the ids of alerts apart from those of an earlier store."""
    firings: dict[str, int] = field(default_factory=dict)
    """By hop; the workflow's are under the empty name."""
    pages: list[Page] = field(default_factory=list)
    callers: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each hop, the day on which each caller was last seen."""
    longest: int = 0
    """The longest window of its latest objective, which says how long the counts outlive that objective."""


_decode = msgspec.json.Decoder[Bucket | Ledger](Bucket | Ledger).decode


def bucket_key(scope: str, width: int, start: int) -> str:
    return f"bucket/{width}/{start}/{scope}"


def ledger_key(scope: str) -> str:
    return f"ledger/{scope}"


def write(item: Bucket | Ledger) -> bytes:
    return bytes([VERSION]) + msgspec.json.encode(item)


def read(key: str, value: bytes) -> Bucket | Ledger:
    if value and value[0] > VERSION:
        raise StoredCountsError(
            f"the objectives' counts are in format {value[0]}, and this keystate reads up to {VERSION}. "
            "They are untouched: run the newer keystate that wrote them"
        )
    try:
        item = _decode(value[1:])
        if isinstance(item, Bucket) and item.width not in WIDTHS:
            raise msgspec.ValidationError(f"no bucket is {item.width} ms wide")
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StoredCountsError(f"the objectives' counts are damaged at {key!r} ({error}). Restore a backup") from None
    return item
