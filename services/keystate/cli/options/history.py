"""How the commands that learn from a history open one, and how they fail."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from keystate.analysis.history import History, Judging
from keystate.cli.errors import CannotRun
from keystate.cli.options.kafka import cluster_settings
from keystate.cli.options.until import read_until
from keystate.cli.output.progress import reading
from keystate.cli.output.terminal import printable
from keystate.collector.files.merge import Line, UnreadableFile, read_lines
from keystate.collector.files.source import CopiedPipe
from keystate.engine import OutagePolicy
from keystate.messages.log import Entry
from keystate.rules import RulesError
from keystate.runtime.embedded.database import StorageError
from keystate.runtime.embedded.export import stored_entries
from keystate.runtime.replay import CannotReplay
from keystate.runtime.settings import Settings, SettingsError

FilesArgument = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FILE]...",
        help="Events or an export: JSON Lines, a JSON array or CSV, gzipped or not; - is standard input.",
        show_default=False,
    ),
]
DataOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Read an embedded server's data folder, in place of files.")
]
KafkaOption = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Read a cluster's log. Its other settings come from KEYSTATE_ variables."),
]


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (CannotReplay, RulesError, SettingsError, StorageError, UnreadableFile) as error:
        raise CannotRun("\n".join(map(printable, str(error).split("\n")))) from None


@contextmanager
def open_history(
    files: Sequence[Path] | None, data: Path | None, kafka: str | None, until: str | None, *, twice: bool = False
) -> Iterator[History]:
    """With `twice`, a pipe is first copied to a temporary file."""
    if sum(map(bool, (files, data, kafka))) != 1:
        raise CannotRun("Give one history: files of events (- is standard input), --data DIR or --kafka HOST:PORT.")
    instant, linger = read_until(until)
    with explained(), reading() as bar, ExitStack() as stack:
        settings = Settings.read()
        paths = [rereadable(path, stack) if twice else path for path in files or ()]
        watch = OutagePolicy(gap=settings.gap, grace=settings.grace)
        stored = _cluster(kafka, stack) if kafka else partial(stored_entries, data) if data else None

        def lines() -> Iterator[Line]:
            if stored is None:
                return read_lines(paths, settings.limits, progress=bar)
            return ((entry.received, entry, b"", "", 0) for entry in stored())

        yield History(lines, instant, linger, watch, settings.limits)


def rejections(judging: Judging, under: str = "") -> list[str]:
    """A note on the events that were left out, if any were."""
    if not judging.rejected:
        return []
    events = "1 event was" if judging.rejected == 1 else f"{judging.rejected:,} events were"
    return [f"{events} rejected{under} and left out. The first: {judging.first_rejection}"]


def no_runs(notes: Sequence[str]) -> CannotRun:
    return CannotRun("\n".join(map(printable, ["The history has no run to learn from.", *notes])))


def _cluster(brokers: str, stack: ExitStack) -> Callable[[], Iterator[Entry]]:
    # Imported here, since it needs the cluster's extra.
    from keystate.runtime.cluster import export

    return partial(export.stored_entries, stack.enter_context(cluster_settings({"kafka": brokers})))


def rereadable(path: Path, stack: ExitStack) -> Path:
    """A pipe is copied to a temporary file."""
    try:
        if str(path) != "-" and not path.is_fifo():
            return path
        copy = CopiedPipe(stack.enter_context(TemporaryDirectory()), "stdin" if str(path) == "-" else path.name)
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb")), file)
    except OSError as error:
        raise UnreadableFile(f"{path}: cannot be copied for a second reading: {error.strerror}. Name a file") from None
    return copy
