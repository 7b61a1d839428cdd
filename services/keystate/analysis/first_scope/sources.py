"""Tells files of events, traces and transcripts apart, and turns the last two into events."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Literal

import msgspec

from keystate.analysis.lives import ASSUMED_END
from keystate.collector.errors import UnreadableFile
from keystate.collector.events.split import after_comments
from keystate.collector.files.export import wire_form
from keystate.collector.files.lines import FileReader
from keystate.collector.files.source import Progress, Source
from keystate.collector.files.table import find_header
from keystate.collector.otlp.files import import_spans
from keystate.collector.otlp.spans import is_protobuf
from keystate.collector.transcripts.chat import ChatOptions
from keystate.collector.transcripts.files import import_chats
from keystate.messages.events import EndEvent
from keystate.messages.limits import DEFAULT_LIMITS
from keystate.messages.log import Rejection

Kind = Literal["events", "traces", "transcripts"]

_OTLP = re.compile(rb'[\s\[]*\{\s*"resource(?:Spans|Logs|Metrics)"')
_BARE_SPAN = re.compile(rb'"span_?id"\s*:', re.IGNORECASE)
_TRIED = 100
"""Lines or transcripts. A file in which none of the first so many can be read is of another kind."""


@dataclass(slots=True)
class Converted:
    scope: str
    """For transcripts, and for spans that name none."""
    problems: list[str] = field(default_factory=list)
    """What could not be read, each with its place."""

    def traces(self, paths: Sequence[Path], progress: Progress, *, renames: bool) -> Iterator[bytes]:
        imported = import_spans(paths, self.scope, "success", progress, replaces_scope=renames)
        self.problems += imported.problems
        for event in imported.events:
            data = {name: value for name, value in wire_form(event).items() if name != "received"}
            assumed = isinstance(event, EndEvent) and (event.id, event.outcome) == ("end", "success")
            yield msgspec.json.encode(data | {"id": ASSUMED_END} if assumed else data)

    def transcripts(self, paths: Sequence[Path], progress: Progress) -> Iterator[bytes]:
        for imported in import_chats(paths, ChatOptions(self.scope), progress=progress):
            if imported.problem:
                self.problems.append(f"{imported.where}: {imported.problem}")
                continue
            self.problems += [f"{imported.where}: {what} ({count:,} times)" for what, count in imported.unread.items()]
            yield from imported.lines
            if not imported.ended:
                last = msgspec.json.decode(imported.lines[-1])
                end = {"type": "end", "id": ASSUMED_END, "outcome": "success"}
                yield msgspec.json.encode({name: last[name] for name in ("scope", "run", "time")} | end)


def kind_of(path: Path) -> Kind:
    """Raises `UnreadableFile` if it is none of them."""
    source = Source(path)
    head, _ = source.open(is_binary=is_protobuf)
    if is_protobuf(head) or _OTLP.match(after_comments(head)):
        return "traces"
    entries = [line[1] for line in islice(chain.from_iterable(FileReader(source, DEFAULT_LIMITS).read("")), _TRIED)]
    rejected = [entry for entry in entries if isinstance(entry, Rejection)]
    if not entries:
        raise UnreadableFile(f"{source.name}: the file is empty. Give events, OpenTelemetry traces or transcripts")
    if len(rejected) < len(entries):
        return "events"
    chats = list(islice(import_chats([path], ChatOptions("chat")), _TRIED))
    if any(chat.problem is None for chat in chats):
        return "transcripts"
    if _BARE_SPAN.search(head):
        raise UnreadableFile(
            f"{source.name}: these spans are not in the OTLP format, which has 'resourceSpans' at the top. "
            "Export them with an OTLP exporter, or with the OpenTelemetry Collector's file exporter"
        )
    causes = [f"As events: {rejected[0].where}: {rejected[0].reason}"]
    if chats and not find_header(head):
        causes.append(f"As transcripts: {chats[0].where}: {chats[0].problem}")
    raise UnreadableFile(
        "\n".join([f"{source.name}: this is not events, OpenTelemetry traces or transcripts.", *causes])
    )
