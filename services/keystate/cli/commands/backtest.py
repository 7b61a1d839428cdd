"""`keystate backtest`: what new rules would have done."""

from pathlib import Path
from typing import Annotated

import typer

from keystate.analysis.backtest import CAUTION, Actions, backtest
from keystate.analysis.display.backtest_sections import backtest_sections
from keystate.analysis.history import Judging
from keystate.cli.options.history import DataOption, FilesArgument, KafkaOption, no_runs, open_history, rejections
from keystate.cli.options.stdin import refuse_stdin_twice
from keystate.cli.options.until import UntilOption
from keystate.cli.output.report_text import Format, show, show_json, warn
from keystate.registry.files import load_scopes

app = typer.Typer(add_completion=False)


@app.command()
def main(
    rules: Annotated[list[Path], typer.Option(metavar="NEW", help="The new rules: a scope file or a folder of them.")],
    files: FilesArgument = None,
    against: Annotated[
        list[Path] | None, typer.Option(metavar="OLD", help="The old rules. By default, the history's own, if any.")
    ] = None,
    data: DataOption = None,
    kafka: KafkaOption = None,
    form: Annotated[Format, typer.Option("--format", help="For people or for programs.")] = Format.TEXT,
    until: UntilOption = None,
) -> None:
    """Show which actions new rules would add and remove over a history, and which policies loop or fight.

    Recorded agents do not react to new actions. `keystate simulate` lets agents react.
    """
    refuse_stdin_twice(files, rules, against)
    after, before = Actions(), Actions()
    with open_history(files, data, kafka, until) as history:
        scopes = load_scopes(rules)
        new = Judging(scopes, after)
        old = Judging(load_scopes(against) if against else None, before, optional=not against)
        history.judge(new, old)
    notes = rejections(new, " under the new rules")
    if not old.dropped and old.rejected != new.rejected:
        notes += rejections(old, " under the old rules")
    results = {name: each for name, each in backtest(after, None if old.dropped else before).items() if name in scopes}
    if not results:
        raise no_runs([f"The new rules are for {', '.join(scopes)}.", *notes])
    if form is Format.JSON:
        show_json({"scopes": results, "rejected": new.rejected, "caution": CAUTION})
    else:
        for name, result in results.items():
            show(name, backtest_sections(result))
    warn(notes)
