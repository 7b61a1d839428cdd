"""`keystate import otlp`."""

import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer

from keystate.cli.errors import CannotRun
from keystate.cli.output.progress import reading
from keystate.cli.output.terminal import printable
from keystate.cli.output.wording import counted
from keystate.collector.errors import UnreadableFile
from keystate.collector.files.export import wire_form
from keystate.messages.events import EndEvent, Event, ModelEvent, StepEvent

_MOST_LINES = 20
_MOST_KINDS = 6


def otlp(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="One request as JSON or protobuf, or a Collector's file; gzipped or not; - is standard input.",
        ),
    ],
    scope: Annotated[
        str | None, typer.Option(metavar="NAME", help="The scope of the runs. Without it, each span's keystate.scope.")
    ] = None,
    default_outcome: Annotated[
        Literal["success", "failure"] | None,
        typer.Option(help="End each run with this outcome, unless its root span failed. Without it, runs stay open."),
    ] = None,
) -> None:
    """Turn OpenTelemetry traces into events: a run for each trace, with its tool calls and model calls.

    Exits 1 if a call could not be read (the others are written) or none was found, and 2 if it could not run.
    """
    from keystate.collector.otlp.files import import_spans  # `import chat` need not load protobuf.

    try:
        with reading() as bar:
            imported = import_spans(files, scope, default_outcome, bar)
    except UnreadableFile as error:
        raise CannotRun(printable(str(error))) from None
    sys.stdout.buffer.writelines(map(_line, imported.events))
    sys.stdout.flush()
    _tell(_skipped(imported.counts))
    _tell(imported.problems)
    _tell(_summary(imported.events))
    if imported.problems:
        lost = {"call": len(imported.problems) - imported.lost_requests, "whole request": imported.lost_requests}
        _tell([f"Could not read {' and '.join(counted(count, what) for what, count in lost.items() if count)}."])
    elif not imported.events:
        _tell(["No span is a tool call or a model call that keystate knows. See docs/guides/protocols.md."])
    if imported.problems or not imported.events:
        raise typer.Exit(1)


def _line(event: Event) -> bytes:
    return msgspec.json.encode({name: value for name, value in wire_form(event).items() if name != "received"}) + b"\n"


def _skipped(counts: Counter[tuple[str, str | None]]) -> list[str]:
    reasons: dict[str, dict[str, int]] = defaultdict(dict)
    for (kind, why), count in counts.most_common():
        if why and why != "rejected":
            reasons[why][kind] = count
    lines = []
    for why, kinds in reasons.items():
        named = ", ".join(f"{count:,} {kind}" for kind, count in [*kinds.items()][:_MOST_KINDS])
        more = f" and {counted(len(kinds) - _MOST_KINDS, 'other kind')}" if len(kinds) > _MOST_KINDS else ""
        lines.append(f"Skipped {counted(sum(kinds.values()), 'span')} ({why}): {named}{more}.")
    return lines


def _summary(events: list[Event]) -> list[str]:
    runs = {(event.scope, event.run) for event in events}
    unended = runs - {(event.scope, event.run) for event in events if type(event) is EndEvent}
    steps, models = (sum(type(event) is kind for event in events) for kind in (StepEvent, ModelEvent))
    lines = [f"{counted(len(runs), 'run')}, {counted(steps, 'step')}, {counted(models, 'model call')}."]
    return [*lines, f"{counted(len(unended), 'run')} left open. --default-outcome ends them."] if unended else lines


def _tell(lines: list[str]) -> None:
    more = [f"… and {len(lines) - _MOST_LINES:,} more."] if len(lines) > _MOST_LINES else []
    for line in lines[:_MOST_LINES] + more:
        print(printable(line), file=sys.stderr)
