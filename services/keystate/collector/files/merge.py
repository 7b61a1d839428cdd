"""Files of events → entries in order of `received`, ties in the order of the files and their lines."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from keystate.collector.errors import UnreadableFile
from keystate.collector.files.lines import FileReader, Line, by_received
from keystate.collector.files.order import in_order, is_in_order
from keystate.collector.files.source import Progress, Source
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.log import Entry

__all__ = ["Line", "Progress", "UnreadableFile", "read_entries", "read_lines"]


def read_entries(
    paths: Sequence[Path], limits: Limits = DEFAULT_LIMITS, *, progress: Progress | None = None
) -> Iterator[Entry]:
    """Takes JSON Lines, a JSON array or CSV, gzipped or not; `-` is standard input.

    A line that cannot be read gives a `Rejection`. A file that cannot raises `UnreadableFile`.
    """
    return (line[1] for line in read_lines(paths, limits, progress=progress))


def read_lines(
    paths: Sequence[Path], limits: Limits = DEFAULT_LIMITS, *, progress: Progress | None = None
) -> Iterator[Line]:
    """`read_entries`, with each entry's bytes and place."""
    if sum(str(path) == "-" for path in paths) > 1:
        raise UnreadableFile("standard input can be read only once. Give '-' once")
    files = [_ordered(Source(path, progress), limits) for path in paths]
    return files[0] if len(files) == 1 else iter(heapq.merge(*files, key=by_received))


def _ordered(source: Source, limits: Limits) -> Iterator[Line]:
    if is_in_order(source, limits):
        return chain.from_iterable(FileReader(source, limits).read("Judging"))
    return in_order(FileReader(source, limits).read("Reading"), source)
