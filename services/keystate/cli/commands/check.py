"""`keystate check`: validates scope files."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from keystate.registry.files import ScopeFile, check_files
from keystate.registry.text import name_of
from keystate.rules.problems import printable

app = typer.Typer(add_completion=False)


@app.command()
def check(
    paths: Annotated[
        list[Path], typer.Argument(help="Scope files, or folders of them; - is standard input.", readable=False)
    ],
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit 1 on warnings too, and if a live run would be stopped.")
    ] = False,
    against: Annotated[
        str | None, typer.Option(metavar="URL", help="Also show what they would do to this server's live runs.")
    ] = None,
    token: Annotated[str | None, typer.Option(envvar="KEYSTATE_TOKEN", help="An access token for --against.")] = None,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="json is for programs.")] = "text",
) -> None:
    """Validate scope files. Exits 1 with every error; warnings alone leave the exit code at 0."""
    files = check_files(paths)
    problems = [problem for file in files for problem in file.problems]
    warnings = sum(problem.warning for problem in problems)
    errors = len(problems) - warnings
    previews, told, stops = _preview(files, against, token) if against is not None and not errors else ([], [], False)
    if form == "json":
        scopes = [
            {"scope": file.scope.name, "revision": file.scope.revision, "path": name_of(file.path)}
            for file in files
            if file.scope
        ]
        found = [{key: value for key, value in asdict(problem).items() if value is not None} for problem in problems]
        print(json.dumps({"scopes": scopes, "problems": found} | ({"previews": previews} if against else {}), indent=2))
    else:
        for file in files:
            print(*_lines(file), sep="\n")
        for line in told:
            print(printable(line))
        if problems:
            print(f"Found {_counted(errors=errors, warnings=warnings)}.")
    if errors or (strict and (warnings or stops)):
        raise typer.Exit(1)


def _preview(files: list[ScopeFile], url: str, token: str | None) -> tuple[list[Any], list[str], bool]:
    """The previews as data and in words, and whether any run would be stopped. A plain check imports none of this."""
    from msgspec import to_builtins

    from keystate.cli.commands.rules import preview
    from keystate.cli.errors import CannotRun
    from keystate.cli.remote import Remote

    if not url:
        raise CannotRun("--against is empty. Give a server's address, like http://127.0.0.1:8470.")
    server = Remote(url, token)
    previews = [preview.ask(server, file.scope) for file in files if file.scope]
    told = [line for each in previews for line in preview.lines(each)]
    return to_builtins(previews), told, any(map(preview.stops_runs, previews))


def _lines(file: ScopeFile) -> list[str]:
    lines = [str(problem) for problem in file.problems]
    if scope := file.scope:
        parts = _counted(
            states=len(scope.states),
            stages=len(scope.stages),
            policies=len(scope.policies),
            edges=len(scope.edges),
            effects=len(scope.effects),
        )
        lines.append(printable(f"{name_of(file.path)}: ok, scope {scope.name}{f' ({parts})' if parts else ''}"))
    return lines


def _counted(**counts: int) -> str:
    return ", ".join(
        f"{count} {plural if count > 1 else plural.replace('ies', 'y').removesuffix('s')}"
        for plural, count in counts.items()
        if count
    )
