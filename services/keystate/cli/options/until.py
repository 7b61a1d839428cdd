"""The `--until` option of the commands that replay a history."""

from typing import Annotated

import typer

from keystate.cli.errors import CannotRun
from keystate.messages.times import parse_duration, parse_time

UntilOption = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Stop the clock at this time, or this long after the last event, as in +1h."),
]


def read_until(given: str | None) -> tuple[int | None, int | None]:
    """An instant, or else how long the clock runs on after the last event."""
    if given is None:
        return None, None
    try:
        return (None, parse_duration(given[1:])) if given.startswith("+") else (parse_time(given), None)
    except ValueError as error:
        raise CannotRun(f"--until: {error}. For a time after the last event, write a duration like +1h") from None
