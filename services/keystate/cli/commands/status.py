"""`keystate status`."""

import json
import os
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from keystate.cli.errors import CannotRun
from keystate.cli.output import status_text
from keystate.cli.output.terminal import write
from keystate.cli.remote import Remote, TokenOption, UrlOption, run_path, scope_path
from keystate.history.lists import RunFilter
from keystate.history.rows import Counts
from keystate.history.view import View
from keystate.messages.times import format_time
from keystate.runtime.embedded.database import DATABASE, StorageError
from keystate.runtime.embedded.export import reading, stored_clock

app = typer.Typer(add_completion=False)

Json = dict[str, Any]


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


@app.command()
def status(
    scope: Annotated[str | None, typer.Argument(help="Show this scope's runs.")] = None,
    run: Annotated[str | None, typer.Argument(help="Show this run's status, with reasons.")] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Read a data folder instead of calling a server.")
    ] = None,
    url: UrlOption = None,
    token: TokenOption = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="How many rows a list shows.")] = 20,
    form: Annotated[Format, typer.Option("--format", help="json prints the API's answer.")] = Format.TEXT,
) -> None:
    """Show the status of scopes and runs, and what waits for a person."""
    if data is None and url is None and os.environ.get("KEYSTATE_DATA"):
        data = Path(os.environ["KEYSTATE_DATA"])
    found = _from_folder(data, scope, run, limit) if data else _from_server(Remote(url, token), scope, run, limit)
    if form is Format.JSON:
        print(json.dumps(found, indent=2))
    elif run is not None:
        write(status_text.of_run(found))
    else:
        write(status_text.of_server(found) if scope is None else status_text.of_scope(found))


def _from_server(remote: Remote, scope: str | None, run: str | None, limit: int) -> Json:
    if scope is None:
        return {
            "status": remote.get("/v1/status"),
            "rules": remote.get("/v1/scopes"),
            "needs": remote.get("/v1/needs", limit=limit),
            "incidents": remote.get("/v1/incidents", limit=limit),
        }
    if run is None:
        return {
            "rules": remote.get(scope_path(scope)),
            "needs": remote.get("/v1/needs", scope=scope, limit=limit),
            "incidents": remote.get("/v1/incidents", scope=scope, limit=limit),
            "runs": remote.get("/v1/runs", scope=scope, limit=limit),
        }
    return remote.get(run_path(scope, run))


def _from_folder(folder: Path, scope: str | None, run: str | None, limit: int) -> Json:
    """As of the stored clock, which is when the server last ran."""
    try:
        with reading(folder) as db, closing(View(folder / DATABASE)) as view:
            clock, blind_until, blind = stored_clock(db)
            if scope is not None:
                found = _of_scope(view, scope, run, clock, limit)
            else:
                rules = view.scopes()
                counts = {row.scope: Counts() for row in rules.scopes if not row.deleted} | view.counts()
                until = format_time(blind_until) if blind and blind_until else None
                health = {"clock": format_time(clock), "blind": blind, "blind_until": until, "scopes": counts}
                found = {"status": health, "rules": rules, "needs": view.needs(None, limit)}
    except StorageError as error:
        raise CannotRun(str(error)) from None
    except UnicodeEncodeError:
        raise CannotRun("An argument is not valid UTF-8.") from None
    return dict(msgspec.to_builtins(found))


def _of_scope(view: View, scope: str, run: str | None, clock: int, limit: int) -> object:
    rules = view.scope(scope)
    if rules is None:
        known = ", ".join(repr(row.scope) for row in view.scopes().scopes) or "none"
        raise CannotRun(f"There is no scope {scope!r}. The scopes are: {known}.")
    if run is None:
        runs = view.runs(RunFilter(scopes=[scope]), "risk", limit)
        return {"rules": rules, "needs": view.needs([scope], limit), "runs": runs}
    standing = view.standing(scope, run, clock)
    if standing is None:
        raise CannotRun(f"The scope {scope!r} has no run {run!r}: it has not started, or its history has expired.")
    view.add_children(standing, None)
    return standing
