"""`keystate learn`: trains the model that a scope names as its `predictor`."""

import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import asdict

from keystate.analysis.display.parts import Remark, Section, Table, listed, plural
from keystate.analysis.history import Judging
from keystate.analysis.learning.examples import MOST_RUNS, TASK_LABEL, Examples
from keystate.analysis.learning.training import FOLDS, TooFewRuns, Training, train
from keystate.cli.errors import CannotRun
from keystate.cli.options.history import DataOption, FilesArgument, KafkaOption, open_history, rejections
from keystate.cli.options.shares import read_share
from keystate.cli.options.stdin import refuse_stdin_twice
from keystate.cli.options.until import UntilOption
from keystate.cli.output.files import check_output
from keystate.cli.output.progress import reading
from keystate.cli.output.report_text import Format, show, show_json, warn
from keystate.cli.output.terminal import printable
from keystate.registry.files import is_model, load_scopes
from keystate.registry.text import is_named_gzip
from keystate.rules.predictor import is_file_name

app = typer.Typer(add_completion=False)


@app.command()
def main(
    out: Annotated[Path, typer.Option(metavar="MODEL.json", help="The model file to write.")],
    files: FilesArgument = None,
    rules: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="The scope file, or a folder of them. By default, the history's own rules."),
    ] = None,
    data: DataOption = None,
    kafka: KafkaOption = None,
    scope: Annotated[str | None, typer.Option(help="Which scope, if the history has several.")] = None,
    false_alarms: Annotated[
        str, typer.Option(metavar="SHARE", help="The share of good runs that the warning may flag.")
    ] = "0.1",
    form: Annotated[Format, typer.Option("--format", help="json gives the figures as data.")] = Format.TEXT,
    until: UntilOption = None,
) -> None:
    """Train a warning that a run is likely to fail, from runs that have ended.

    It prints how the model did on held-out runs, beside run length alone. Name the file in the scope as `predictor`.
    """
    allowed = read_share("--false-alarms", false_alarms)
    if not 0.001 <= allowed <= 0.5:
        raise CannotRun("--false-alarms: give a share from 0.001 to 0.5, such as 0.1")
    refuse_stdin_twice(files, rules)
    check_output("--out", out, [*(files or ()), *(rules or ())], lambda _: is_model(out))
    if not is_file_name(out.name) or out.is_dir() or not out.absolute().parent.is_dir():
        raise CannotRun(f"--out: {str(out)!r} must be a file whose name ends in .json, in a folder that exists")
    examples = Examples()
    with open_history(files, data, kafka, until) as history:
        history.judge(judging := Judging(load_scopes(rules, trained=False) if rules else None, examples))
    notes = rejections(judging)
    name = _chosen(examples, scope, notes)
    if unfinished := sum(of == name for of, _ in examples.live):
        notes.append(f"{plural(unfinished, 'run')} had no end, and could not be used.")
    if len(runs := list(examples.ended[name])) == MOST_RUNS:
        notes.append(f"Training uses only the latest {MOST_RUNS:,} runs.")
    try:
        with reading() as bar:
            training = train(name, runs, allowed, bar)
    except TooFewRuns as error:
        raise CannotRun("\n".join(map(printable, [f"{error} Nothing was written.", *notes]))) from None
    _save(out, training.predictor.text())
    if form is Format.JSON:
        figures = {key: value for key, value in asdict(training).items() if key != "predictor"}
        show_json({"scope": name, "threshold": training.predictor.threshold, **figures, "rejected": judging.rejected})
    else:
        show(name, _sections(training, out))
    warn(notes)


def _chosen(examples: Examples, scope: str | None, notes: Sequence[str]) -> str:
    names = sorted({*examples.ended, *(name for name, _ in examples.live)})
    if scope in names or (scope is None and len(names) == 1):
        return scope or names[0]
    if not names:
        problem = "The history has no run to learn from. Training needs both good and failed runs that have ended."
    elif scope is None:
        problem = f"A model belongs to one scope, and the history has {listed(names)}. Choose one with --scope."
    else:
        problem = f"--scope: the history has no run of {scope!r}. It has {listed(names)}."
    raise CannotRun("\n".join(map(printable, [problem, *notes])))


def _save(out: Path, text: str) -> None:
    """A server may be watching the file, so it never holds half a model."""
    real = out.resolve()
    draft = real.with_name(f".{real.name}.part")
    try:
        draft.write_bytes(gzip.compress(text.encode(), mtime=0) if is_named_gzip(out) else text.encode())
        draft.replace(real)
    except OSError as error:
        raise CannotRun(f"--out: cannot write {str(out)!r}: {error.strerror}. Name a file that you can write") from None


def _sections(training: Training, out: Path) -> list[Section]:
    model, by_length = training.model, f"run.steps > {training.most_steps}"
    rows = [
        ("the model", model.caught, model.false_alarms),
        (f"run length alone ({by_length})", training.length.caught, training.length.false_alarms),
    ]
    table = Table(("on held-out runs", "failed runs caught before their last step", "false alarms on good runs"), rows)
    folds = f"Each run was held out once, in {FOLDS} folds" + (
        f" by the label {TASK_LABEL}."
        if training.by_task
        else f". If runs repeat a task, give each task its own label `{TASK_LABEL}`, or these figures are too good."
    )
    if training.beats_length:
        verdict = Remark("The model catches clearly more failed runs than run length alone.", "good")
    else:
        verdict = Remark(
            f"Run length alone does about as well or better. A policy on `{by_length}` needs no model.", "warn"
        )
    use = (
        f"Wrote {out}. To use it, put it beside the scope file, add `predictor: {out.name}` to the scope, "
        f"and read `run.likely_to_fail` in a policy. That is true while `run.failure_risk` is above "
        f"{training.predictor.threshold:.3g}."
    )
    trained = f"Trained on {model.false_alarms.total:,} good runs and {model.caught.total:,} failed ones. {folds}"
    return [Section("", [trained], [table], caution="In brackets: 95% intervals."), Section("", [verdict, use])]
