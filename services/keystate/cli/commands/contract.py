"""`keystate contract`: finds changes that would break the agents of a scope."""

import json
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import typer

from keystate.analysis.handoffs import EdgeReplay, HandoffReplay
from keystate.analysis.history import Judging
from keystate.cli import ledger
from keystate.cli.errors import CannotRun
from keystate.cli.options.history import DataOption, FilesArgument, KafkaOption, open_history, rejections
from keystate.cli.options.stdin import refuse_stdin_twice
from keystate.cli.output.report_text import warn
from keystate.messages.times import SECOND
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
    new: Annotated[Path, typer.Argument(help="The scope file, or folder, that will replace it.")],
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


@app.command()
def replay(
    rules: Annotated[list[Path], typer.Option(metavar="NEW", help="The new rules: a scope file or a folder of them.")],
    files: FilesArgument = None,
    against: Annotated[
        list[Path] | None, typer.Option(metavar="OLD", help="The old rules. By default, the history's own.")
    ] = None,
    data: DataOption = None,
    kafka: KafkaOption = None,
    edge: Annotated[str | None, typer.Option(help="Only this edge.")] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many refused handoffs to show for each edge.")] = 10,
    form: Annotated[Literal["text", "json"], typer.Option("--format", help="json is for programs.")] = "text",
) -> None:
    """Show the recorded handoffs that were allowed, and that the new rules' edges would now refuse.

    Exits 1 if there are any.
    """
    refuse_stdin_twice(files, rules, against)
    with open_history(files, data, kafka, None) as history:
        scopes = load_scopes(rules)
        handoffs = HandoffReplay(scopes, int(time.time() * SECOND), limit, edge)
        old = Judging(load_scopes(against) if against else None, handoffs, optional=not against)
        history.judge(old)
    if old.dropped:
        raise CannotRun("These events do not carry their rules, as an export does. Give the old ones with --against.")
    warn(rejections(old, " under the old rules"))
    if not handoffs.edges:
        place = f"at {edge!r} " if edge else ""
        raise CannotRun(printable(f"The history has no allowed handoff {place}in {', '.join(scopes)}."))
    results = [result for _, result in sorted(handoffs.edges.items())]
    if form == "json":
        ledger.say_json({"edges": msgspec.to_builtins(results)})
    else:
        ledger.say(line for result in results for line in _replayed(result))
    if any(result.refused for result in results):
        raise typer.Exit(1)


def _replayed(result: EdgeReplay) -> Iterator[str]:
    owner = f" (owner: {result.owner})" if result.owner else ""
    yield (
        f"{result.scope}: edge {result.edge}{owner}: "
        f"{result.refused:,} of {result.allowed:,} allowed handoffs would now be refused"
    )
    yield from (f"  not judged: {each}" for each in result.not_judged)
    for each in result.examples:
        yield f"  run {each.run}, at {each.time}{f', by {each.agent}' if each.agent else ''}"
        yield from (f"    {reason}" for reason in each.reasons)
        yield from ledger.labelled({"payload": each.payload}, 4, as_json=["payload"])
    if more := result.refused - len(result.examples):
        yield f"  and {more:,} more (--limit)"


def _load(path: Path) -> dict[str, Scope]:
    try:
        return load_scopes([path])
    except RulesError as error:
        raise CannotRun(str(error)) from None


def _verdict(changes: list[Change]) -> str:
    if blocking := sum(change.blocks for change in changes):
        return f"Refused: {blocking} of {len(changes)} would break agents without notice."
    return "Safe to roll out." if changes else "No contract has changed."
