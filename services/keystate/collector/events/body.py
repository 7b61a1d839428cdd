"""The body of a request or a message → the bytes of each event in it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import msgspec

from keystate.collector.errors import Unreadable, size
from keystate.collector.events.split import split_values
from keystate.messages import encoding
from keystate.messages.limits import DEFAULT_LIMITS, Limits

_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_one = msgspec.json.Decoder(msgspec.Raw).decode
_NOT_JSON = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)
_SHORTEST_EVENT = 32
_MOST_BRACKETS_TO_SCAN = 200_000
_MOST_PARTS_AT_ONCE = 500_000
_LINE = re.compile(rb"\S[^\n]*")


def split_body(body: bytes, limits: Limits = DEFAULT_LIMITS) -> list[bytes]:
    """Takes one event, an array or JSON Lines. A broken event is a part like any other, for `decode_event` to refuse.

    Raises `Unreadable` only if the body as a whole cannot be taken.
    """
    if len(body) > limits.request_bytes:
        raise Unreadable(f"the body is over the limit of {size(limits.request_bytes)}. Send smaller batches")
    body = as_utf8(body).strip()
    if not body:
        raise Unreadable("the body is empty. Send one event, an array of events, or JSON Lines")
    # Millions of one-byte lines would each cost a rejection, many times their own size.
    most = max(len(body) // _SHORTEST_EVENT, 1000)
    parts = list(islice(_parts(body, limits), most + 1))
    if len(parts) > most:
        raise Unreadable(f"the body has over {most:,} parts, too short to be events. Send events as JSON objects")
    return parts


def _parts(body: bytes, limits: Limits) -> Iterable[bytes]:
    """Where there could be millions they are cut one by one, since together they would take a gigabyte."""
    is_array = body.startswith(b"[")
    if not is_array and b"\n" not in body:
        return [body]
    if is_array and body.count(b",") < _MOST_PARTS_AT_ONCE:
        with suppress(*_NOT_JSON):
            return map(bytes, _decode_array(body))
    with suppress(*_NOT_JSON):
        # NaN and half an emoji are repaired event by event. They do not make the body any less one value.
        _decode_one(body.replace(b"NaN", b"0").replace(b"Infinity", b"0").replace(b"\\ud", b"\\u0"))
        return (part for _, part in split_values([body], limits.request_bytes)) if is_array else [body]
    if not is_array and not spans_lines(body):
        lines = body.split(b"\n") if body.count(b"\n") < _MOST_PARTS_AT_ONCE else (m[0] for m in _LINE.finditer(body))
        return filter(None, map(bytes.strip, lines))
    if sum(map(body.count, (b"{", b"[", b","))) > _MOST_BRACKETS_TO_SCAN:
        raise Unreadable("the body is not valid JSON. Send JSON Lines, where a broken event costs only its own line")
    return [part for _, part in split_values([body], limits.request_bytes)]


def spans_lines(start: bytes) -> bool:
    """Whether JSON that begins like this has its objects indented over several lines."""
    first, _, rest = start[:65536].partition(b"\n")
    if first.rstrip().endswith(b"["):
        # Either a list with an item on each line, or a line of JSON Lines that was cut short just there.
        second, _, rest = rest.partition(b"\n")
        return second.rstrip().endswith((b",", b"{", b"[")) or rest.lstrip().startswith(b"]")
    return first.strip() == b"{" or (first.rstrip().endswith((b",", b"{")) and rest.lstrip().startswith(b'"'))


def as_utf8(body: bytes) -> bytes:
    try:
        return b"".join(encoding.as_utf8([body], code_pages=False))
    except UnicodeError:
        raise Unreadable("the body starts as UTF-16 or UTF-32 but does not go on so. Encode it as UTF-8") from None
