"""Makes sure that what a sender gave is plain JSON, within the limits."""

import math
import re
from collections.abc import Mapping
from datetime import date
from typing import Any

import msgspec

from keystate.collector.errors import Unreadable, shown, size
from keystate.messages.limits import Limits

SMALLEST_INTEGER = -(2**63)
LARGEST_INTEGER = 2**63 - 1

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_BYTE = re.compile(r"\(byte (\d+)\)")
_LONE_HALF = re.compile(rb"(?<!\\)\\ud[89ab][0-9a-f]{2}(?!\\ud[c-f])", re.IGNORECASE)
_NOT_UTF8 = "the event is not UTF-8. Encode it as UTF-8"
_NOT_FINITE = "JSON has no NaN or Infinity. Send a finite number, or null"
_HALF_A_PAIR = "text holds half of a surrogate pair, as when a string is cut inside an emoji. Send whole characters"


def decode_json(raw: bytes, limits: Limits) -> Any:
    try:
        data = _decode(raw)
    except RecursionError:
        raise _too_deep(limits) from None
    except UnicodeDecodeError:
        raise Unreadable(_NOT_UTF8) from None
    except msgspec.DecodeError as error:
        raise Unreadable(_why_not_json(raw, str(error))) from None
    # Counting brackets is far cheaper than a walk, and clears nearly every event.
    if raw.count(b"{") + raw.count(b"[") > limits.nesting:
        check_nesting(data, limits)
    return data


def check_nesting(data: Any, limits: Limits) -> None:
    level = [data]
    for _ in range(limits.nesting):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise _too_deep(limits)


def as_json(data: object, limits: Limits, place: str = "", depth: int = 1) -> Any:
    """A copy of Python data that has only JSON's types. `place` is the event's field that it stands in."""
    if data is None or isinstance(data, str | int):
        return data
    if isinstance(data, float):
        if not math.isfinite(data):
            raise Unreadable(f"'{place}' holds {data}, and {_NOT_FINITE}")
        return float(data)
    if isinstance(data, date):
        return data.isoformat()
    if depth > limits.nesting:
        raise _too_deep(limits)
    if isinstance(data, Mapping):
        return {_key(key, place): as_json(item, limits, place or str(key), depth + 1) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [as_json(item, limits, place, depth + 1) for item in data]
    raise Unreadable(
        f"'{place}' holds a {type(data).__name__}, which is not JSON. Send text, numbers, lists or objects"
    )


def encode_json(data: Any) -> bytes:
    try:
        return _encode(data)
    except UnicodeEncodeError:
        raise Unreadable(_HALF_A_PAIR) from None
    except (ValueError, TypeError) as error:
        raise Unreadable(f"the event cannot be written as JSON ({error}). Send plain values") from None


def storable(value: Any, field: str, limits: Limits) -> Any:
    """A value that a run can keep: small enough, and with no integer beyond 64 bits."""
    length = len(encode_json(value))
    if length > limits.value_bytes:
        raise Unreadable(
            f"'{field}' is {length:,} bytes, over the limit of {size(limits.value_bytes)}. "
            "Send a summary, a hash or a link in its place"
        )
    try:
        return _narrowed(value)
    except OverflowError:
        raise Unreadable(f"'{field}' holds a number beyond 1e308. Send it as text") from None


def check_event_size(length: int, limits: Limits) -> None:
    if length > limits.event_bytes:
        raise Unreadable(
            f"the event is {length:,} bytes, over the limit of {size(limits.event_bytes)}. "
            "Send a summary, a hash or a link in place of its large fields"
        )


def _narrowed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _narrowed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_narrowed(item) for item in value]
    if isinstance(value, int) and not SMALLEST_INTEGER <= value < 2**64:
        return float(value)
    return value


def _key(key: object, place: str) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, int) and not isinstance(key, bool):
        return str(key)
    raise Unreadable(f"'{place or 'the event'}' has the key {shown(key)}. Keys must be text")


def _too_deep(limits: Limits) -> Unreadable:
    return Unreadable(f"the event is nested more than {limits.nesting} levels deep. Flatten it, or send a summary")


def _why_not_json(raw: bytes, error: str) -> str:
    at = int(found[1]) if (found := _BYTE.search(error)) else len(raw)
    near = raw[max(at - 1, 0) : at + 9]
    if b"NaN" in near or b"Infinity" in near:
        return f"not JSON at byte {at}: {_NOT_FINITE}"
    if "surrogate" in error or _LONE_HALF.search(raw):
        return _HALF_A_PAIR
    if "UTF-8" in error:
        return _NOT_UTF8
    if "out of range" in error:
        return "a number is too large to read. Send it as text"
    if "truncated" in error:
        return "not JSON: it ends too early. Close every quote and bracket, and write each event on one line"
    what = _BYTE.sub("", error).removeprefix("JSON is malformed: ").strip()
    return f'not JSON at byte {at}: {what}. Write an event like {{"scope": "s", "run": "r", "state": "x", "value": 1}}'
