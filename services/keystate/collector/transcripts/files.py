"""Files of chat transcripts → events, run by run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from keystate.collector.errors import Unreadable
from keystate.collector.events.parse import decode_event
from keystate.collector.events.split import COMMENTS, split_values
from keystate.collector.events.values import decode_json, encode_json
from keystate.collector.files.lines import is_json_values
from keystate.collector.files.source import Progress, Source, as_utf8, blocks
from keystate.collector.transcripts.chat import ChatOptions, chat_events, is_message, run_id
from keystate.collector.transcripts.formats import session_of
from keystate.collector.transcripts.shapes import Data
from keystate.messages.limits import DEFAULT_LIMITS, MIB
from keystate.messages.times import SECOND

_LONGEST = 64 * MIB
_A_LIST_A_LINE = re.compile(rb"\s*\[[^\n]*\][ \t\r]*\n\s*\[")
MADE_UP_START = 946_684_800_000
"""The start of the year 2000, so that nobody takes a made-up time for a real one."""


class Imported(NamedTuple):
    """A transcript's events as lines of JSON, or else the `problem` with it."""

    where: str
    lines: Sequence[bytes] = ()
    ended: bool = False
    problem: str | None = None
    unread: Mapping[str, int] = {}
    """The calls that are missing from `lines`, by what they were."""


def import_chats(
    paths: Sequence[Path], options: ChatOptions, start: int = MADE_UP_START, progress: Progress | None = None
) -> Iterator[Imported]:
    """Transcripts without times follow one another from `start`. Raises `UnreadableFile`."""
    seen: dict[str, int] = {}
    clock = start
    for path in paths:
        source = Source(path, progress)
        stem = Path(source.name).name.partition(".")[0]
        for number, (line, transcript) in enumerate(_transcripts(source), 1):
            where = f"{source.name}:{line}"
            try:
                if isinstance(transcript, Unreadable):
                    raise transcript
                run = _unused(run_id(transcript) or f"{stem}-{number}", seen)
                events, last, unread = chat_events(transcript, run, clock, options)
                lines = [encode_json(event) for event in events]
                for each in lines:
                    decode_event(each)
            except Unreadable as error:
                yield Imported(where, problem=f"transcript {number}: {error}")
            else:
                clock = last + SECOND
                yield Imported(where, lines, events[-1]["type"] == "end", unread=unread)


def _unused(run: str, seen: dict[str, int]) -> str:
    """Two transcripts under one id would become one run, and the second be ignored."""
    unused = run
    while unused in seen:
        seen[run] += 1
        unused = f"{run}-{seen[run]}"
    seen[unused] = 1
    return unused


def _transcripts(source: Source) -> Iterator[tuple[int, Data | Unreadable]]:
    """Messages that stand by themselves, one after another, are one transcript, until one names another session."""
    loose: list[Data] = []
    first, session = 0, ""
    for line, value in _values(source):
        is_loose = is_message(value)
        named = session_of(value) if is_loose else ""
        if loose and (named and session not in ("", named) if is_loose else not isinstance(value, Unreadable)):
            yield first, {"session_id": session, "messages": loose}
            loose, session = [], ""
        if is_loose:
            first, session = first if loose else line, session or named
            loose.append(value)
        else:
            yield line, value if isinstance(value, dict | Unreadable) else {"messages": value}
    if loose:
        yield first, {"session_id": session, "messages": loose}


def _values(source: Source) -> Iterator[tuple[int, Any]]:
    head, chunks = source.open()
    parts: Iterator[tuple[int, bytes]]
    if (is_json_values(head) or head.lstrip().startswith(b"[")) and not _A_LIST_A_LINE.match(head):
        parts = split_values(chunks, _LONGEST)
    else:
        parts = enumerate(chain.from_iterable(block.split(b"\n") for block in blocks(chunks, _LONGEST)), 1)
    line = 0
    try:
        for line, raw in parts:
            if (text := raw.strip(b" \t\r\x00\x1a")) and not text.startswith(COMMENTS):
                yield line, _decoded(raw)
    except Unreadable as error:
        yield line + 1, error


def _decoded(raw: bytes) -> Any:
    try:
        return decode_json(as_utf8(raw), DEFAULT_LIMITS)
    except Unreadable as error:
        return Unreadable(str(error).partition(". Write an event like")[0])
