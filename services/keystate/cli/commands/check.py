"""`keystate check`: validates scope files."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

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
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on warnings too.")] = False,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="json is for programs.")] = "text",
) -> None:
    """Validate scope files. Exits 1 with every error; warnings alone leave the exit code at 0."""
    files = check_files(paths)
    problems = [problem for file in files for problem in file.problems]
    warnings = sum(problem.warning for problem in problems)
    errors = len(problems) - warnings
    if form == "json":
        scopes = [
            {"scope": file.scope.name, "revision": file.scope.revision, "path": name_of(file.path)}
            for file in files
            if file.scope
        ]
        print(json.dumps({"scopes": scopes, "problems": [asdict(problem) for problem in problems]}, indent=2))
    else:
        for file in files:
            print(*_lines(file), sep="\n")
        if problems:
            print(f"Found {_counted(errors=errors, warnings=warnings)}.")
    if errors or (strict and warnings):
        raise typer.Exit(1)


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
