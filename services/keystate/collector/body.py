"""The body of a request or a message → the bytes of each event in it."""

import codecs
from contextlib import suppress

import msgspec

from keystate.collector.errors import Unreadable, size
from keystate.collector.scan import split_values
from keystate.messages.limits import DEFAULT_LIMITS, Limits

_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_one = msgspec.json.Decoder(msgspec.Raw).decode
_SHORTEST_EVENT = 32
_MOST_BRACKETS_TO_SCAN = 200_000


def split_body(body: bytes, limits: Limits = DEFAULT_LIMITS) -> list[bytes]:
    """Takes one event, an array or JSON Lines. A broken event is a part like any other, for `decode_event` to refuse.

    Raises `Unreadable` only if the body as a whole cannot be taken.
    """
    if len(body) > limits.request_bytes:
        raise Unreadable(f"the body is over the limit of {size(limits.request_bytes)}. Send smaller batches")
    body = as_utf8(body).strip()
    if not body:
        raise Unreadable("the body is empty. Send one event, an array of events, or JSON Lines")
    parts = _parts(body, limits)
    # Millions of one-byte lines would each cost a rejection, many times their own size.
    if len(parts) > max(len(body) // _SHORTEST_EVENT, 1000):
        raise Unreadable(f"the body has {len(parts):,} parts, too short to be events. Send events as JSON objects")
    return parts


def _parts(body: bytes, limits: Limits) -> list[bytes]:
    is_array = body.startswith(b"[")
    if not is_array and b"\n" not in body:
        return [body]
    with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        return [bytes(part) for part in _decode_array(body)] if is_array else [bytes(_decode_one(body))]
    if not is_array and not spans_lines(body):
        return [part for line in body.split(b"\n") if (part := line.strip())]
    if sum(map(body.count, (b"{", b"[", b","))) > _MOST_BRACKETS_TO_SCAN:
        raise Unreadable("the body is not valid JSON. Send JSON Lines, where a broken event costs only its own line")
    return [part for _, part in split_values([body], limits.request_bytes)]


def spans_lines(start: bytes) -> bool:
    """Whether JSON that begins like this has its objects indented over several lines."""
    first, _, rest = start[:65536].partition(b"\n")
    return first.strip() == b"{" or (first.rstrip().endswith((b",", b"{")) and rest.lstrip().startswith(b'"'))


def as_utf8(body: bytes) -> bytes:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            return body.decode("utf-16").encode()
        except UnicodeError:
            raise Unreadable("the body starts as UTF-16 but does not go on so. Encode it as UTF-8") from None
    return body.removeprefix(codecs.BOM_UTF8)
