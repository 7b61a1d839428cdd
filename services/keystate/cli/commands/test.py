"""`keystate test`: runs users' tests of their rules."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from keystate.analysis.rule_tests import Outcome, find_tests, run_file
from keystate.cli.errors import CannotRun
from keystate.cli.output.terminal import paint, printable, wants_color, write
from keystate.cli.output.timeline import describe_record
from keystate.messages.times import format_duration, parse_time
from keystate.registry.text import STDIN

app = typer.Typer(add_completion=False)

_RECORDS_SHOWN = 30
_STYLES = {"- ": "red", "+ ": "green", "expected:": "red", "got:": "green"}


@app.command()
def main(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH...", help="Scope files, their tests, or folders.", show_default="this folder"),
    ] = None,
    match: Annotated[str, typer.Option(metavar="TEXT", help="Run only the tests whose name contains this.")] = "",
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show all that happens in each test.")] = False,
) -> None:
    """Run the unit tests of your rules: NAME.test.yaml, beside NAME.yaml.

    Exits 1 if a test fails or cannot be read, and 2 if there is none to run.
    """
    paths = paths or [Path()]
    for path in paths:
        if path == STDIN:
            raise CannotRun("Tests are found beside their scope's file, so they cannot come from a pipe. Name the file")
        if not os.path.lexists(path):
            raise CannotRun(printable(f"{path}: no such file or folder. Check the path"))
    color = wants_color()
    outcomes: list[Outcome] = []
    for file in find_tests(paths):
        if found := run_file(file, match):
            lines = (line for outcome in found for line in _report(outcome, color, verbose))
            write("\n".join([paint(printable(str(file)), "bold", color), *lines, ""]))
            outcomes += found
    if not outcomes:
        if match:
            raise CannotRun(f"No test has {match!r} in its name. Leave out --match to see them all")
        raise CannotRun("No tests found. Write NAME.test.yaml beside NAME.yaml; `keystate init` writes an example")
    failed = sum(not outcome.passed for outcome in outcomes)
    total = f"{len(outcomes) - failed} passed" + (f", {failed} failed" if failed else "")
    write(f"\n{paint(total, 'bold red' if failed else 'bold green', color)}\n")
    if failed:
        raise typer.Exit(1)


def _report(outcome: Outcome, color: bool, verbose: bool) -> Iterator[str]:
    mark = paint("ok    ", "green", color) if outcome.passed else paint("FAILED", "bold red", color)
    yield f"  {mark} {printable(outcome.name)}"
    for line in (line for failure in outcome.failures for line in failure.split("\n")):
        style = next((style for start, style in _STYLES.items() if line.startswith(f"  {start}")), "")
        yield f"    {paint(line, style, color)}"
    if outcome.records and (verbose or not outcome.passed):
        shown = outcome.records if verbose else outcome.records[:_RECORDS_SHOWN]
        yield paint("    what happened:", "dim", color)
        for record in shown:
            at = format_duration(parse_time(record.time) - outcome.start)
            yield paint(f"    {at:>9}  {describe_record(record)}", "dim", color)
        if more := len(outcome.records) - len(shown):
            yield paint(f"    … and {more:,} more; --verbose shows all", "dim", color)
