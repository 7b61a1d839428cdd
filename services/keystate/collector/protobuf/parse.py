"""Parses a protobuf request, unless it would take far more memory than its size suggests."""

from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

from keystate.collector.errors import Unreadable
from keystate.collector.events.translation import TooMany
from keystate.messages.limits import Limits

AnyMessage = TypeVar("AnyMessage", bound=Message)

_BYTES_A_FIELD = 16
_VARINT, _SIZED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}


def parse_message(form: type[AnyMessage], body: bytes, limits: Limits) -> AnyMessage:
    """Raises `Unreadable`."""
    most = max(limits.request_bytes // _BYTES_A_FIELD, 1000)
    # An empty message is two bytes on the wire, and up to two hundred once parsed.
    if len(body) > 2 * most and _has_more_messages(body, form.DESCRIPTOR, most):
        raise TooMany(f"the request has over {most:,} parts. Send smaller batches")
    try:
        return form.FromString(body)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise Unreadable(
            f"the body is not a protobuf {form.DESCRIPTOR.name}, or is nested over 100 messages deep. "
            "Check the sender's protocol and path"
        ) from None


def _has_more_messages(body: bytes, descriptor: Any, most: int) -> bool:
    unread = [(descriptor, 0, len(body))]
    while unread:
        descriptor, at, end = unread.pop()
        fields = descriptor.fields_by_number
        while at < end:
            tag, at = _varint(body, at)
            if tag & 7 not in (_VARINT, _SIZED):
                at += _FIXED_WIDTHS.get(tag & 7, 0)
                continue
            length, at = _varint(body, at)
            if tag & 7 == _SIZED:
                if (field := fields.get(tag >> 3 & 0x1FFFFFFF)) and field.message_type:
                    unread.append((field.message_type, at, min(at + length, end)))
                    if (most := most - 1) < 0:
                        return True
                at += length
    return False


def _varint(body: bytes, at: int) -> tuple[int, int]:
    """Past the end it reads 0, so that what stands before a cut is still counted."""
    number = 0
    for shift in range(0, 70, 7):
        byte = body[at] if at < len(body) else 0
        number, at = number | (byte & 0x7F) << shift, at + 1
        if byte < 0x80:
            break
    return number, at
