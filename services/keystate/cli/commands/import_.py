"""`keystate import`: turns what other tools wrote into events."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from keystate.cli.errors import CannotRun
from keystate.cli.output.progress import reading
from keystate.cli.output.terminal import printable
from keystate.cli.output.wording import counted
from keystate.collector.errors import UnreadableFile
from keystate.collector.transcripts.chat import ChatOptions
from keystate.collector.transcripts.files import MADE_UP_START, import_chats
from keystate.messages.times import format_time, parse_time

app = typer.Typer(add_completion=False, no_args_is_help=True)

_MOST_BEFORE_ANY = 100


class Outcome(StrEnum):
    SUCCESS = "success"
    FAILURE = "failure"


@app.callback()
def _group() -> None:
    """Turn what other tools wrote into events, as JSON Lines on standard output."""


@app.command()
def chat(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="JSON or JSON Lines, gzipped or not; - is standard input.")
    ],
    scope: Annotated[str, typer.Option(metavar="NAME", help="The scope of the runs.")] = "chat",
    agent: Annotated[str, typer.Option(metavar="NAME", help="The agent that takes the steps.")] = "assistant",
    outcome_field: Annotated[
        str | None,
        typer.Option(
            metavar="FIELD", help="Where a transcript has its outcome, if not in outcome, success, passed or reward."
        ),
    ] = None,
    default_outcome: Annotated[
        Outcome | None, typer.Option(help="The outcome of a transcript that has none. Without it, its run stays open.")
    ] = None,
    start: Annotated[str, typer.Option(metavar="TIME", help="When transcripts that have no times begin.")] = (
        format_time(MADE_UP_START)
    ),
) -> None:
    """Turn OpenAI-style chat transcripts into events: a run for each transcript, a step for each tool call.

    Exits 1 if a transcript could not be read (the others are written), and 2 if it could not run.
    """
    try:
        first = parse_time(start)
    except ValueError as error:
        raise CannotRun(f"--start: {error}") from None
    options = ChatOptions(scope, agent, outcome_field, default_outcome and default_outcome.value)
    runs = events = unended = problems = 0
    try:
        with reading() as bar:
            for imported in import_chats(files, options, first, bar):
                if imported.problem or sys.stdout.isatty():
                    bar.clear()
                if imported.problem:
                    problems += 1
                    print(printable(f"{imported.where}: {imported.problem}"), file=sys.stderr)
                    if problems >= _MOST_BEFORE_ANY and not runs:
                        raise CannotRun(f"None of the first {problems} is a transcript. Is this the right file?")
                    continue
                sys.stdout.buffer.write(b"".join(line + b"\n" for line in imported.lines))
                runs, events, unended = runs + 1, events + len(imported.lines), unended + (not imported.ended)
    except UnreadableFile as error:
        raise CannotRun(printable(str(error))) from None
    sys.stdout.flush()
    print(f"{counted(runs, 'run')}, {counted(events, 'event')}.", file=sys.stderr)
    if unended:
        print(
            f"Left open for want of an outcome: {unended:,}. See --outcome-field and --default-outcome.",
            file=sys.stderr,
        )
    if problems:
        raise typer.Exit(1)
