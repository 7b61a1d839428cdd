"""`keystate observe`: runs observers against a server, or tries them on a history."""

import signal
from collections.abc import Sequence
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from keystate.analysis.display.parts import Remark, Section, Table, plural
from keystate.analysis.history import Judging
from keystate.analysis.statistics import ENOUGH
from keystate.cli.errors import CannotRun
from keystate.cli.options.history import DataOption, FilesArgument, KafkaOption, open_history, rejections
from keystate.cli.options.stdin import refuse_stdin_twice
from keystate.cli.output.report_text import show, show_json, warn
from keystate.cli.output.terminal import printable
from keystate.cli.remote import DEFAULT_URL, TokenOption, UrlOption
from keystate.observers.definition import CannotObserve, Observer
from keystate.observers.evaluation import Auc, Evaluation, Evaluator
from keystate.observers.live import Observing
from keystate.observers.loading import load_observers
from keystate.observers.positions import Positions
from keystate.registry.files import load_scopes
from keystate.rules import RulesError
from keystate.runtime.logs import configure_logging
from keystate.sdk.transport.http import HttpLink

app = typer.Typer(add_completion=False)

_CAUTION = (
    "AUC is the chance that a bad run looks worse than a good one: 0.5 is a coin toss, and 1 is perfect. A run is "
    "flagged if any of its scores is. A threshold is chosen on these same runs, so expect it to do worse on others."
)


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


@app.command()
def main(
    source: Annotated[
        str, typer.Argument(metavar="OBSERVERS", help="A Python file or module, or a YAML file of built-in observers.")
    ],
    files: FilesArgument = None,
    url: UrlOption = None,
    token: TokenOption = None,
    read_token: Annotated[
        str | None,
        typer.Option(envvar="KEYSTATE_READ_TOKEN", help="A viewer's token, to read the stream. By default --token."),
    ] = None,
    positions: Annotated[
        Path, typer.Option(metavar="FILE", help="Where each observer's place in the stream is kept.")
    ] = Path("keystate-positions.json"),
    rules: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="With a history: a scope file or a folder. An export needs none."),
    ] = None,
    data: DataOption = None,
    kafka: KafkaOption = None,
    form: Annotated[Format, typer.Option("--format", help="Of the report on a history.")] = Format.TEXT,
) -> None:
    """Score agents' work and report it as states. With a history, show how well the scores tell good runs from bad."""
    on_history = bool(files or data or kafka)
    if not on_history and (rules or form is Format.JSON):
        raise CannotRun("--rules and --format are for a history. Name its files, or give --data or --kafka.")
    try:
        observers = load_observers(source)
        if on_history:
            _try(observers, files, rules, data, kafka, form)
        else:
            _serve(observers, url or DEFAULT_URL, token, read_token or token, positions)
    except (CannotObserve, RulesError) as error:
        raise CannotRun("\n".join(map(printable, str(error).split("\n")))) from None


def _serve(observers: Sequence[Observer], url: str, token: str | None, read_token: str | None, file: Path) -> None:
    try:
        reader, sender = (
            HttpLink(url if "://" in url else f"http://{url}", each, None) for each in (read_token, token)
        )
    except ValueError as error:
        raise CannotRun(str(error).replace("`url`", "--url").replace("`token`", "--token")) from None
    configure_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Observing(observers, reader, sender, Positions(file)) as observing:
        observing.watch()


def _try(
    observers: Sequence[Observer],
    files: list[Path] | None,
    rules: list[Path] | None,
    data: Path | None,
    kafka: str | None,
    form: Format,
) -> None:
    refuse_stdin_twice(files, rules)
    with open_history(files, data, kafka, None) as history:
        evaluator = Evaluator(observers)
        history.judge(judging := Judging(load_scopes(rules) if rules else None, evaluator))
        results = evaluator.results()
    if form is Format.JSON:
        show_json({"observers": results, "rejected": judging.rejected})
    else:
        for result in results:
            show(f"{result.scope}/{result.state}", [_section(result)])
    warn(rejections(judging))
    if not all(result.scored for result in results):
        raise typer.Exit(1)


def _section(result: Evaluation) -> Section:
    runs = f"{plural(result.good_runs, 'good run')} and {plural(result.bad_runs, 'bad run')}"
    remarks = [_finding(result), Remark(f"It gave {plural(result.scored, 'score')}, in {runs}.")]
    if result.failed:
        remarks.append(Remark(f"It failed {plural(result.failed, 'time')}.", "bad", f"First, {result.first_failure}"))
    rules = (("the state's criteria", result.criteria), ("a threshold", result.threshold))
    rows = [(name, each.rule, each.bad, each.good) for name, each in rules if each]
    tables = [Table(("flagged by", "rule", "bad runs caught", "good runs flagged"), rows)] if rows else []
    return Section("Good runs and bad", remarks, tables, caution=_CAUTION if result.auc else "")


def _finding(result: Evaluation) -> Remark:
    if not (result.scored or result.failed):
        return Remark("The history has no work that it scores. Check its scope, and what it observes.", "warn")
    if result.finding == "not_numbers":
        return Remark("Its values are not numbers, so only the state's criteria can compare runs.")
    if result.auc is None or result.auc_of_length is None:
        return Remark(f"Too few runs to compare: it needs scores of {ENOUGH} good and {ENOUGH} bad runs.", "warn")
    detail = f"AUC {_shown(result.auc)}. The number of calls alone has {_shown(result.auc_of_length)}."
    if result.finding == "unclear":
        return Remark("It does not clearly tell good runs from bad.", "warn", detail)
    if result.auc.value <= result.auc_of_length.value:
        return Remark(f"Bad runs score {result.bad_scores}, but a run's length tells as much.", "warn", detail)
    return Remark(f"It tells good runs from bad: bad runs score {result.bad_scores}.", "good", detail)


def _shown(auc: Auc) -> str:
    return f"{auc.value:.2f} (95% interval {auc.low:.2f} to {auc.high:.2f})"
