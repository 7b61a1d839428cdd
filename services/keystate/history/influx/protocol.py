"""InfluxDB's line protocol, built directly: the client's `Point` costs five times as much."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from zlib import crc32

NONE = "-"
"""Stands for an absent tag, since InfluxDB refuses an empty one and Grafana's "All" would miss a point without it."""
LONGEST_TAG = 200
LONGEST_TEXT = 4000
NANOSECONDS = 1_000_000

Field = str | float | int | bool | None

_BREAKS_A_TAG = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_BREAKS_A_TEXT = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')
_IN_TEXT = {'"': '\\"', "\\": "\\\\", "\n": " ", "\r": " ", "\t": " "}
# A backslash in a tag has no escape that all versions read alike, and one at the end swallows the next comma.
_IN_TAG = str.maketrans({",": "\\,", "=": "\\=", " ": "\\ ", "\\": "⧵"})


@lru_cache(maxsize=8192)
def series(measurement: str, **tags: str | None) -> str:
    """Only names that are few, such as those in the rules, may be tags: each new value costs InfluxDB memory."""
    return measurement + "".join(f",{name}={_tag(value)}" for name, value in sorted(tags.items()))


def line(series_key: str, fields: Mapping[str, Field], stamp: int) -> str:
    """A field keeps its first type for good, so callers pass `number(x)` for whatever may have a fraction."""
    written = ",".join([f"{name}={_field(value)}" for name, value in fields.items() if value is not None])
    return f"{series_key} {written} {stamp}"


def stamp_of(instant: int, identity: str = "", order: int = 0) -> int:
    """Nanoseconds. Points with equal tags and time overwrite each other, so what lies below a millisecond tells runs
    apart by a hash. Adding `order` to it keeps one run's points of one millisecond apart, and in their order."""
    spread = crc32(identity.encode(errors="replace")) * 2_654_435_761 >> 16
    return instant * NANOSECONDS + (spread + order) % NANOSECONDS


def number(value: object) -> float | None:
    """None for what is no number, or one that InfluxDB cannot hold."""
    if not isinstance(value, int | float):
        return None
    try:
        return float(value) if math.isfinite(value) else None
    except OverflowError:
        return None


def _tag(value: str | None) -> str:
    return _BREAKS_A_TAG.sub("�", _cut(value or NONE, LONGEST_TAG)).translate(_IN_TAG)


def _field(value: Field) -> str:
    if isinstance(value, str):
        return f'"{_BREAKS_A_TEXT.sub(_escape, _cut(value, LONGEST_TEXT))}"'
    if isinstance(value, bool):
        return "true" if value else "false"
    return f"{value}i" if isinstance(value, int) else repr(value)


def _escape(match: re.Match[str]) -> str:
    return _IN_TEXT.get(match[0], "�")


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"
