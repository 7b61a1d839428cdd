"""`keystate import`: turns what other tools wrote into events."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from keystate.cli.commands.import_otlp import otlp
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


app.command()(otlp)


@app.command()
def chat(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="JSON or JSON Lines, gzipped or not; - is standard input.")
    ],
    scope: Annotated[str, typer.Option(metavar="NAME", help="The scope of the runs.")] = "chat",
    agent: Annotated[
        str, typer.Option(metavar="NAME", help="The agent that makes the calls, where the transcript names none.")
    ] = "assistant",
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
    """Turn transcripts into events: a run for each transcript, with its tool calls and model calls.

    It recognises OpenAI chat and Responses, Anthropic, Claude Code, Codex, Gemini, Bedrock, AutoGen, LangChain,
    Vercel AI and SWE-agent. Exits 1 if a transcript or a call could not be read (the rest is written), and 2 if it
    could not run.
    """
    try:
        first = parse_time(start)
    except ValueError as error:
        raise CannotRun(f"--start: {error}") from None
    options = ChatOptions(scope, agent, outcome_field, default_outcome and default_outcome.value)
    runs = events = unended = problems = unread = 0
    try:
        with reading() as bar:
            for imported in import_chats(files, options, first, bar):
                if imported.problem or imported.unread or sys.stdout.isatty():
                    bar.clear()
                if imported.problem:
                    problems += 1
                    print(printable(f"{imported.where}: {imported.problem}"), file=sys.stderr)
                    if problems >= _MOST_BEFORE_ANY and not runs:
                        raise CannotRun(f"None of the first {problems} is a transcript. Is this the right file?")
                    continue
                for what, count in imported.unread.items():
                    unread += count
                    said = f"{imported.where}: {counted(count, 'call')} could not be read: {what}"
                    print(printable(said), file=sys.stderr)
                sys.stdout.buffer.write(b"".join(line + b"\n" for line in imported.lines))
                runs, events, unended = runs + 1, events + len(imported.lines), unended + (not imported.ended)
    except UnreadableFile as error:
        raise CannotRun(printable(str(error))) from None
    sys.stdout.flush()
    print(f"{counted(runs, 'run')}, {counted(events, 'event')}.", file=sys.stderr)
    if unread:
        print(f"{counted(unread, 'call')} could not be read, so the runs above have too few steps.", file=sys.stderr)
    if unended:
        print(
            f"Left open, with no outcome: {unended:,}. See --outcome-field and --default-outcome.",
            file=sys.stderr,
        )
    if problems or unread:
        raise typer.Exit(1)
