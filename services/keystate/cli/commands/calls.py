"""`keystate calls`."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from enum import StrEnum
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from keystate.cli.errors import CannotRun
from keystate.cli.output.calls_text import call_lines
from keystate.cli.output.terminal import printable, write
from keystate.cli.remote import Remote, TokenOption, UrlOption, run_path
from keystate.history.view import View
from keystate.messages.spend import spend_text
from keystate.runtime.embedded.database import DATABASE, StorageError, version_of
from keystate.runtime.embedded.export import reading, stored_clock

app = typer.Typer(add_completion=False)

Json = dict[str, Any]
Pages = Callable[..., Json]

_PAGE = 1000


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


@app.command()
def calls(
    scope: Annotated[str, typer.Argument(help="The run's scope.")],
    run: Annotated[str, typer.Argument(help="The run's id.")],
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Show only the latest N calls.")] = None,
    full: Annotated[bool, typer.Option("--full", help="Do not cut long values short.")] = False,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Read a data folder instead of calling a server.")
    ] = None,
    url: UrlOption = None,
    token: TokenOption = None,
    form: Annotated[Format, typer.Option("--format", help="JSON has every value whole.")] = Format.TEXT,
) -> None:
    """Show a run's steps and model calls in order, with their inputs, outputs, errors and cost."""
    if data is None and url is None and os.environ.get("KEYSTATE_DATA"):
        data = Path(os.environ["KEYSTATE_DATA"])
    with ExitStack() as stack:
        if data:
            standing, pages = stack.enter_context(_from_folder(data, scope, run))
        else:
            remote, path = Remote(url, token), run_path(scope, run)
            standing, pages = remote.get(path), partial(remote.get, f"{path}/calls")
        found = _all(pages, "oldest", _PAGE) if last is None else _latest(pages, last)
        if form is Format.JSON:
            _write_json(found)
            return
        shown = False
        for line in call_lines(found, full=full):
            shown = True
            write(f"{line}\n")
    ending = [
        "" if shown else "The run has reported no steps or model calls.",
        (spent := spend_text(standing["counters"])) and f"The whole run: {spent}.",
        standing.get("stuck_reason") and f"Stuck: {standing['stuck_reason']}",
    ]
    write("".join(f"{printable(line)}\n" for line in ending if line))


def _all(pages: Pages, order: str, limit: int) -> Iterator[Json]:
    page = pages(order=order, after=0, limit=limit)
    if page["kept_since"]:
        print(f"The run outlasted the retention, so its calls before {page['kept_since']} are gone.", file=sys.stderr)
    yield from page["calls"]
    while page["next"] is not None:
        page = pages(order=order, after=page["next"], limit=limit)
        yield from page["calls"]


def _latest(pages: Pages, count: int) -> Iterator[Json]:
    return reversed(list(islice(_all(pages, "newest", min(count, _PAGE)), min(count, sys.maxsize))))


def _write_json(found: Iterator[Json]) -> None:
    """A call a line, so that a long run is never held in memory."""
    sys.stdout.write('{"calls": [')
    for index, call in enumerate(found):
        sys.stdout.write(f"{',' if index else ''}\n  {json.dumps(call)}")
    sys.stdout.write("\n]}\n")


@contextmanager
def _from_folder(folder: Path, scope: str, run: str) -> Iterator[tuple[Json, Pages]]:
    try:
        with reading(folder) as db, closing(View(folder / DATABASE)) as view:
            if version_of(db) == 1:
                raise CannotRun(
                    f"{folder} is from an earlier keystate. Start `keystate serve` on it to index its calls."
                )
            if (standing := view.standing(scope, run, stored_clock(db)[0])) is None:
                raise CannotRun(f"{folder} has no run {run!r} of the scope {scope!r}. `keystate status` lists them.")
            yield msgspec.to_builtins(standing), lambda **page: msgspec.to_builtins(view.calls(scope, run, **page))
    except StorageError as error:
        raise CannotRun(str(error)) from None
    except UnicodeEncodeError:
        raise CannotRun("An argument is not valid UTF-8.") from None
