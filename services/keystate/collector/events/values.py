"""Makes sure that what a sender gave is plain JSON, within the limits."""

import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Any, get_args

import msgspec

from keystate.collector.errors import Unreadable, shown, size
from keystate.messages.encoding import HALF_EMOJI
from keystate.messages.events import GateEvent
from keystate.messages.limits import DEFAULT_LIMITS, Limits

SMALLEST_INTEGER = -(2**63)
LARGEST_INTEGER = 2**63 - 1

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_SURROGATE = re.compile("[\ud800-\udfff]")
_GATES = tuple(event.__struct_config__.tag for event in get_args(GateEvent))
_NO_REPAIR = "A gate repairs nothing"


def decode_json(raw: bytes, limits: Limits, repair: Callable[[Any, Limits], Any] | None = None) -> Any:
    """What has NaN, an infinity or half an emoji in it goes through `repair`, which by default is `as_json`."""
    try:
        data = _decode(raw)
    except RecursionError:
        raise _too_deep(limits) from None
    except (msgspec.DecodeError, UnicodeDecodeError):
        data = _decode_leniently(raw, limits)
        if repair is None and isinstance(data, float):
            # A tool's answer `Infinity` is a text. As null it would count as an empty result.
            raise Unreadable("not JSON: it is a number that is not finite. Send an object") from None
        return (repair or as_json)(data, limits)
    if has_many_brackets(raw, limits):
        check_nesting(data, limits)
    return data


def has_many_brackets(raw: bytes, limits: Limits) -> bool:
    """Counting them is far cheaper than a walk, and shows of nearly every event that it is not nested too deep."""
    return raw.count(b"{") + raw.count(b"[") > limits.nesting


def _decode_leniently(raw: bytes, limits: Limits) -> Any:
    try:
        text = raw.decode(errors=HALF_EMOJI)
        data = json.loads(text)
    except RecursionError:
        raise _too_deep(limits) from None
    except UnicodeDecodeError:
        raise Unreadable("the event is not UTF-8. Encode it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise Unreadable(_why_not_json(error)) from None
    except ValueError:
        raise Unreadable("a number is too large to read. Send it as text") from None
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


def as_event(data: object, limits: Limits) -> Any:
    """`as_json`, but a gate event must be just what its sender meant, so it is refused where it would be repaired."""
    return as_json(data, limits, exact=isinstance(data, Mapping) and data.get("type") in _GATES)


def as_json(data: object, limits: Limits, place: str = "", depth: int = 1, exact: bool = False) -> Any:
    """A copy of Python data that has only JSON's types. NaN and infinities become null, and half an emoji U+FFFD.

    `place` is the event's field that it stands in.
    """
    if isinstance(data, str):
        return data if data.isascii() else _whole_characters(data, place, exact)
    if data is None or isinstance(data, int):
        return data
    if isinstance(data, float):
        if exact and not math.isfinite(data):
            raise Unreadable(f"{shown(place)} holds {data}. {_NO_REPAIR}: send a finite number, or null")
        return float(data) if math.isfinite(data) else None
    if isinstance(data, date):
        return data.isoformat()
    if depth > limits.nesting:
        raise _too_deep(limits)
    if isinstance(data, Mapping):
        return {
            _key(key, place, exact): as_json(item, limits, place or str(key), depth + 1, exact)
            for key, item in data.items()
        }
    if isinstance(data, list | tuple):
        return [as_json(item, limits, place, depth + 1, exact) for item in data]
    raise Unreadable(
        f"'{place}' holds a {type(data).__name__}, which is not JSON. Send text, numbers, lists or objects"
    )


def encode_json(data: Any) -> bytes:
    try:
        return _encode(data)
    except UnicodeEncodeError:
        return _encode(as_json(data, DEFAULT_LIMITS))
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


def _whole_characters(text: str, place: str, exact: bool) -> str:
    if not _SURROGATE.search(text):
        return text
    if exact:
        raise Unreadable(f"{shown(place)} holds half an emoji (a lone surrogate). {_NO_REPAIR}: send it whole")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _key(key: object, place: str, exact: bool) -> str:
    if isinstance(key, str):
        return key if key.isascii() else _whole_characters(key, place or key, exact)
    if isinstance(key, int) and not isinstance(key, bool):
        return str(key)
    raise Unreadable(f"'{place or 'the event'}' has the key {shown(key)}. Keys must be text")


def _too_deep(limits: Limits) -> Unreadable:
    return Unreadable(f"the event is nested more than {limits.nesting} levels deep. Flatten it, or send a summary")


def _why_not_json(error: json.JSONDecodeError) -> str:
    if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
        return "not JSON: it ends too early. Close every quote and bracket, and write each event on one line"
    at, what = len(error.doc[: error.pos].encode(errors="surrogatepass")), error.msg.removesuffix(" at").lower()
    return f'not JSON at byte {at}: {what}. Write an event like {{"scope": "s", "run": "r", "state": "x", "value": 1}}'
