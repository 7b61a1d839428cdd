"""`keystate replay`: judges files of events."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from keystate.cli.errors import CannotRun
from keystate.cli.options.stdin import refuse_stdin_twice
from keystate.cli.options.until import UntilOption, read_until
from keystate.cli.output.progress import Bar, reading
from keystate.cli.output.spreadsheet import csv_header, csv_rows
from keystate.cli.output.terminal import printable, write
from keystate.cli.output.timeline import Timeline
from keystate.engine import OutagePolicy
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.records import Record, RejectedRecord
from keystate.messages.times import format_time
from keystate.registry.files import load_scopes
from keystate.rules import RulesError
from keystate.runtime.replay import CannotReplay, replay

app = typer.Typer(add_completion=False)

_RECORDS_A_WRITE = 512


class Format(StrEnum):
    TIMELINE = "timeline"
    JSONL = "jsonl"
    CSV = "csv"


@app.command()
def main(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="JSON Lines, a JSON array or CSV, gzipped or not; - is standard input."),
    ],
    rules: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A scope file or a folder of them. An export needs none."),
    ] = None,
    form: Annotated[Format, typer.Option("--format", help="A timeline for people, or the records.")] = Format.TIMELINE,
    until: UntilOption = None,
    scope: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Show only this scope.")] = None,
    run: Annotated[list[str] | None, typer.Option(metavar="ID", help="Show only this run.")] = None,
) -> None:
    """Judge files of events on their own clock, and show what happens. Nothing is delivered or stored.

    Exits 1 if an event was rejected, and 2 if it could not run.
    """
    refuse_stdin_twice(files, rules)
    instant, linger = read_until(until)
    limits, watch = _settings()
    try:
        scopes = load_scopes(rules) if rules else None
        # A replay makes millions of objects and no cycles, so frequent collections would find nothing.
        gc.set_threshold(100_000)
        with reading() as bar:
            records = replay(files, scopes, until=instant, linger=linger, watch=watch, limits=limits, progress=bar)
            shown, rejected = _show(filter(_wanted(scope, run), records) if scope or run else records, form, bar)
    except (CannotReplay, RulesError) as error:
        raise CannotRun("\n".join(map(printable, str(error).split("\n")))) from None
    if not shown:
        limited = " that pass --scope, --run and --until" if scope or run or instant is not None else ""
        print(f"No records: the files have no events{limited}.", file=sys.stderr)
    if rejected:
        if form is not Format.TIMELINE:
            first = printable(f"{rejected[1].where}: {rejected[1].reason}")
            print(f"{rejected[0]:,} rejected. The first is {first}", file=sys.stderr)
        raise typer.Exit(1)


def _settings() -> tuple[Limits, OutagePolicy]:
    """The server's own variables, so that a replay can judge as it did. Reading them takes a while, so only if set."""
    if not any(name.upper().startswith(("KEYSTATE_MAX_", "KEYSTATE_GAP", "KEYSTATE_GRACE")) for name in os.environ):
        return DEFAULT_LIMITS, OutagePolicy()
    from keystate.runtime.settings import Settings, SettingsError

    try:
        settings = Settings.read()
    except SettingsError as error:
        raise CannotRun(str(error)) from None
    return settings.limits, OutagePolicy(gap=settings.gap, grace=settings.grace)


def _wanted(scopes: list[str] | None, runs: list[str] | None) -> Callable[[Record], bool]:
    """What names no scope or run, such as a blind gap or an unreadable line, may concern any."""
    return lambda record: (
        (not scopes or record.scope is None or record.scope in scopes)
        and (not runs or record.run is None or record.run in runs)
    )


def _show(records: Iterator[Record], form: Format, bar: Bar) -> tuple[int, tuple[int, RejectedRecord] | None]:
    """Gives the count of records, and that of the rejections with the first of them."""
    timeline = Timeline()
    encode_lines = msgspec.json.Encoder().encode_lines
    shown, rejections, first = 0, 0, None
    while batch := list(islice(records, _RECORDS_A_WRITE)):
        if sys.stdout.isatty():
            bar.clear()
        if (
            not shown
            and batch[-1].time == format_time(0)
            and any(type(record) is not RejectedRecord for record in batch)
        ):
            bar.clear()
            print("The first events have no 'time', so they are taken to happen at once, in 1970.", file=sys.stderr)
        if form is Format.TIMELINE:
            timeline.make_room(batch)
            write("".join(f"{line}\n" for record in batch for line in timeline.lines(record)))
        elif form is Format.JSONL:
            sys.stdout.buffer.write(encode_lines(batch))
        else:
            sys.stdout.buffer.write((b"" if shown else csv_header()) + csv_rows(batch))
        sys.stdout.flush()
        if rejected := [record for record in batch if type(record) is RejectedRecord]:
            rejections, first = rejections + len(rejected), first or rejected[0]
        shown += len(batch)
    bar.clear()
    if form is Format.TIMELINE and shown:
        write("".join(f"{line}\n" for line in timeline.summary()))
    if form is Format.CSV and not shown:
        sys.stdout.buffer.write(csv_header())
    return shown, (rejections, first) if first else None
