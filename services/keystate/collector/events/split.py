"""Cuts a JSON array, or objects that span lines, into each value's own bytes, without judging them.

A decoder would refuse the whole for one bad value, and needs it all in memory.
"""

import re
from collections.abc import Iterable, Iterator

from keystate.collector.errors import Unreadable, size

# A string cannot span lines, so one that lacks its closing quote spoils only its own.
_STRING = rb'"(?:[^"\\\n]++|\\[^\n]?)*+"?'
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+")
_SCALAR = re.compile(rb'(?:[^"\[\]{,\n]++|' + _STRING + rb")*+")
COMMENTS = (b"#", b"//", b"```")
"""What starts a line that is a remark, or the fence around a snippet that was copied from a page."""
_BETWEEN = re.compile(rb"(?:[\s,]++|(?:%b)[^\n]*+\n)*+" % b"|".join(COMMENTS))
_OPEN_OBJECT, _OPEN_LIST, _CLOSE_LIST = b"{[]"
_DEEPEST = 10_000
_MOST_BRACKETS = 600_000


def split_values(chunks: Iterable[bytes], longest: int) -> Iterator[tuple[int, bytes]]:
    """Gives (line, bytes) for each element of a top-level array, and each other top-level value."""
    source = iter(chunks)
    buffer, position, line, in_array, more = b"", 0, 1, False, True
    while True:
        start = _skip(_BETWEEN, buffer, position)
        line += buffer.count(b"\n", position, start)
        position = start
        if start < len(buffer) and buffer[start] == (_CLOSE_LIST if in_array else _OPEN_LIST):
            in_array, position = not in_array, start + 1
            continue
        end = _end_of_value(buffer, start, line) if start < len(buffer) else None
        if end is None and more:
            if len(buffer) - start > longest:
                raise Unreadable(f"the value on line {line} is longer than {size(longest)}. Is a bracket missing?")
            added = _at_least(source, len(buffer) - start)
            buffer, position, more = buffer[start:] + added, 0, bool(added)
            continue
        if start == len(buffer):
            return
        position = len(buffer) if end is None else end
        yield line, buffer[start:position].rstrip(b", \t\r\n")
        line += buffer.count(b"\n", start, position)


def after_comments(text: bytes) -> bytes:
    return text[_skip(_BETWEEN, text, 0) :]


def _at_least(source: Iterator[bytes], wanted: int) -> bytes:
    """Doubling the buffer keeps the rescans of a long value linear."""
    parts = []
    for chunk in source:
        parts.append(chunk)
        wanted -= len(chunk)
        if wanted < 0:
            break
    return b"".join(parts)


def _end_of_value(buffer: bytes, start: int, line: int) -> int | None:
    """None if the buffer ends first."""
    if buffer[start] not in b"{[":
        end = max(_skip(_SCALAR, buffer, start), start + 1)
        return end if end < len(buffer) else None
    opened, position = [buffer[start]], start + 1
    for _ in range(_MOST_BRACKETS):
        if (at := _skip(_TO_BRACKET, buffer, position)) == len(buffer):
            return None
        bracket = buffer[at]
        if bracket not in b"{[":
            if opened.pop() == _OPEN_OBJECT and bracket == _CLOSE_LIST and not opened:
                return at
            if not opened:
                return at + 1
        elif bracket == opened[-1] == _OPEN_OBJECT and not buffer[position:at].rstrip().endswith(b":"):
            return at  # An object cannot stand here, so the last one was left open and this is the next.
        elif len(opened) > _DEEPEST:
            raise Unreadable(f"the value on line {line} is nested thousands of levels deep. Flatten it")
        else:
            opened.append(bracket)
        position = at + 1
    raise Unreadable(f"the value on line {line} has over {_MOST_BRACKETS:,} brackets. Split it into single events")


def _skip(pattern: re.Pattern[bytes], buffer: bytes, position: int) -> int:
    found = pattern.match(buffer, position)
    return found.end() if found else position
