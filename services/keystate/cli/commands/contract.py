"""`keystate contract diff`: finds changes that would break the agents of a scope."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from keystate.cli.errors import CannotRun
from keystate.cli.options.stdin import refuse_stdin_twice
from keystate.registry.files import load_scopes
from keystate.rules import RulesError, Scope
from keystate.rules.compatibility.contract import Change, diff_scopes
from keystate.rules.problems import printable

app = typer.Typer(add_completion=False, no_args_is_help=True)


@app.callback()
def contract() -> None:
    """Compare what two versions of a scope ask of their agents."""


@app.command()
def diff(
    old: Annotated[Path, typer.Argument(help="The scope file, or folder, that is in force.")],
    new: Annotated[Path, typer.Argument(help="The one that is to replace it.")],
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="json is for programs.")] = "text",
) -> None:
    """Classify each change to a state's or edge's schema.

    Exits 1 if one is breaking and comes without a new contract_version and a deprecation date.
    """
    refuse_stdin_twice([old], [new])
    before, after = _load(old), _load(new)
    if len(before) == len(after) == 1 and before.keys() != after.keys():
        raise CannotRun(
            f"These are different scopes, {next(iter(before))!r} and {next(iter(after))!r}. Give two versions of one."
        )
    changes = [(name, change) for name, scope in before.items() for change in diff_scopes(scope, after.get(name))]
    if form == "json":
        rows = [
            {"scope": name, **asdict(change), "breaking": change.breaking, "blocks": change.blocks}
            for name, change in changes
        ]
        print(json.dumps({"changes": rows}, indent=2))
    else:
        for name, change in changes:
            print(f"{printable(name)}: {change}")
        print(_verdict([change for _, change in changes]))
    if any(change.blocks for _, change in changes):
        raise typer.Exit(1)


def _load(path: Path) -> dict[str, Scope]:
    try:
        return load_scopes([path])
    except RulesError as error:
        raise CannotRun(str(error)) from None


def _verdict(changes: list[Change]) -> str:
    if blocking := sum(change.blocks for change in changes):
        return f"Refused: {blocking} of {len(changes)} would break agents without notice."
    return "Safe to roll out." if changes else "No contract has changed."
