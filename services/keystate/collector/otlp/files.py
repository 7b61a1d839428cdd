"""Files of OTLP requests → the events of whole traces, in order of time."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from keystate.collector.errors import Unreadable, UnreadableFile
from keystate.collector.events.split import COMMENTS, split_values
from keystate.collector.events.translation import Json, Translation, given
from keystate.collector.files.lines import is_json_values
from keystate.collector.files.source import Progress, Source, as_utf8, blocks
from keystate.collector.otlp import conventions as c
from keystate.collector.otlp import from_json, from_protobuf
from keystate.collector.otlp.calls import Node
from keystate.collector.otlp.events import Reading, address_of, translate_spans
from keystate.collector.otlp.spans import Broken, Span, is_protobuf
from keystate.messages.events import Event
from keystate.messages.limits import DEFAULT_LIMITS, MIB
from keystate.messages.log import Rejection

_FILE_LIMITS = replace(DEFAULT_LIMITS, request_bytes=512 * MIB)
_SIGNAL = re.compile(rb'"resource(Spans|Logs|Metrics)"\s*:')
_LENGTH_BYTES = 4
_MOST_BEFORE_ANY = 100


@dataclass(slots=True)
class Imported:
    events: list[Event] = field(default_factory=list)
    counts: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    """How many spans there were of each kind, and for each reason to skip them."""
    problems: list[str] = field(default_factory=list)
    """Each with its file and line."""
    lost_requests: int = 0
    """How many of the problems are of a whole request. The others are of one span."""


def import_spans(
    paths: Iterable[Path],
    scope: str | None,
    outcome: str | None,
    progress: Progress | None,
    *,
    replaces_scope: bool = True,
) -> Imported:
    """With an `outcome`, every run is ended. Raises `UnreadableFile`."""
    imported, places = Imported(), list[str]()

    def spans() -> Iterator[Span | Broken]:
        for path in paths:
            for where, span in _spans(Source(path, progress), imported):
                places.append(where)
                yield span

    reading = Reading(
        limits=DEFAULT_LIMITS, scope=scope, replaces_scope=replaces_scope and scope is not None, has_all_spans=True
    )
    found = translate_spans(spans(), reading)
    for (_, kind, skipped), count in found.counts.items():
        imported.counts[kind, skipped] += count
    firsts: dict[object, Event] = {}
    for each in _ended(found.events, found.nodes, reading, outcome):
        entry = each.entry("", DEFAULT_LIMITS)
        if isinstance(entry, Rejection):
            imported.problems.append(f"{places[each.place]}: {entry.reason}")
        else:
            firsts.setdefault((entry.scope, entry.run, entry.id or each.place), entry)
    imported.events = [*firsts.values()]
    return imported


def _ended(events: list[Translation], nodes: list[Node], reading: Reading, outcome: str | None) -> list[Translation]:
    """Each run's end goes after the last of its spans, among the events of other runs."""
    last: dict[object, int] = {}
    failed: dict[object, bool] = {}
    runs: dict[object, Json] = {}
    for node in sorted(nodes, key=lambda node: node.span.end):
        if address := address_of(node.span, reading):
            key = _run_of(address)
            last[key] = node.span.end
            if node.span.parent_id == "":
                failed[key] = node.failed
            if node.kind.startswith(c.NAMES):  # A Collector's file also holds traces that no agent made.
                runs[key] = address
    for each in events:
        last[_run_of(each.event)] = max(last.get(_run_of(each.event), 0), each.event.get("time", 0))
    for each in events:
        if each.event.get("type") == "end":
            each.event.update(given(time=last[_run_of(each.event)] or None))
            runs.pop(_run_of(each.event), None)
    for run, address in runs.items() if outcome else ():
        end = given(type="end", id="end", time=last[run] or None, outcome="failure" if failed.get(run) else outcome)
        events.append(Translation(0, address | end))
    return sorted(events, key=lambda each: (each.event.get("time", 0), each.event.get("type") == "end"))


def _run_of(event: Json) -> object:
    return event.get("scope"), str(event.get("run"))


def _spans(source: Source, imported: Imported) -> Iterator[tuple[str, Span | Broken]]:
    head, chunks = source.open(is_binary=is_protobuf)
    binary, where, has_read = is_protobuf(head), source.name, False
    problems: list[str] = []
    try:
        for where, request in _messages(source, chunks) if binary else _values(source, head, chunks):
            try:
                spans = from_protobuf.read_traces(request, _FILE_LIMITS) if binary else _read_json(request)
            except Unreadable as error:
                problems.append(f"{where}: {str(error).partition('. Protobuf needs')[0]}")
                if len(problems) >= _MOST_BEFORE_ANY and not has_read:
                    break
            else:
                has_read = True
                yield from ((where, span) for span in spans)
    except Unreadable as error:
        problems.append(f"{where}: {error}")
    if not has_read and not (problems and _SIGNAL.search(head)):
        cause = problems[0] if problems else f"{source.name}: the file is empty"
        raise UnreadableFile(f"{cause}. Give OTLP traces: one request as JSON or protobuf, or a Collector's file")
    imported.problems += problems
    imported.lost_requests += len(problems)


def _read_json(request: bytes) -> list[Span | Broken]:
    """A Collector can write all three signals to one file."""
    signal = found[1] if (found := _SIGNAL.search(request)) else b"Spans"
    read = from_json.read_logs if signal == b"Logs" else from_json.read_traces
    return [] if signal == b"Metrics" else read(as_utf8(request), _FILE_LIMITS)


def _values(source: Source, head: bytes, chunks: Iterator[bytes]) -> Iterator[tuple[str, bytes]]:
    longest = _FILE_LIMITS.request_bytes
    lines = enumerate(chain.from_iterable(block.split(b"\n") for block in blocks(chunks, longest)), 1)
    for line, value in split_values(chunks, longest) if is_json_values(head) else lines:
        if (value := value.strip(b" \t\r\n\x00\x1a")) and not value.startswith(COMMENTS):
            yield f"{source.name}:{line}", value


def _messages(source: Source, chunks: Iterator[bytes]) -> Iterator[tuple[str, bytes]]:
    """The Collector's file exporter puts each request's length before it."""
    data, at = b"".join(chunks), 0
    if data.startswith(b"\n"):
        yield source.name, data
        return
    while at < len(data):
        start = at + _LENGTH_BYTES
        end = start + int.from_bytes(data[at:start])
        if end > len(data):
            raise Unreadable(f"the file is cut short after byte {at:,}. Copy it again")
        yield f"{source.name}, byte {at:,}", data[start:end]
        at = end
