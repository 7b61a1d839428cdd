"""`keystate tune`: proposes thresholds and hysteresis, as a diff."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from keystate.analysis.display.parts import Remark, Section, Table, plural
from keystate.analysis.tuning.patch import written
from keystate.analysis.tuning.tune import Tuning, tune
from keystate.cli.errors import CannotRun
from keystate.cli.options.history import DataOption, FilesArgument, KafkaOption, open_history, rejections
from keystate.cli.options.shares import read_share
from keystate.cli.options.stdin import refuse_stdin_twice
from keystate.cli.options.until import UntilOption
from keystate.cli.output.report_text import show, show_json, warn
from keystate.registry.files import check_files
from keystate.rules import RulesError

app = typer.Typer(add_completion=False)

_CAUTION = (
    "Each change was scored alone, and recorded agents do not react to it. An alarm that led to a good end counts "
    "here as a false one, so beware of loosening a rule whose retries work. Run `keystate backtest` before you ship."
)


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    DIFF = "diff"


@app.command()
def main(
    rules: Annotated[list[Path], typer.Option(metavar="PATH", help="The scope file to tune, or a folder of them.")],
    files: FilesArgument = None,
    data: DataOption = None,
    kafka: KafkaOption = None,
    holdout: Annotated[str, typer.Option(metavar="SHARE", help="The latest runs, kept for scoring.")] = "0.3",
    form: Annotated[Format, typer.Option("--format", help="diff is for `git apply` or `patch -p1`.")] = Format.TEXT,
    until: UntilOption = None,
) -> None:
    """Propose thresholds and hysteresis that tell bad runs from good ones better. No file is changed.

    The search sees only the earlier runs. A change is proposed if it clearly does better on the later ones.
    """
    held_out = read_share("--holdout", holdout)
    if held_out in (0, 1):
        raise CannotRun("--holdout: some runs must be searched and some held out. Give a share between 0 and 1")
    refuse_stdin_twice(files, rules)
    with open_history(files, data, kafka, until, twice=True) as history:
        scope_files = check_files(rules, warnings=False)
        if problems := [problem for file in scope_files for problem in file.problems]:
            raise RulesError(problems)
        tunings, judging = tune(history, scope_files, held_out)
    notes = rejections(judging)
    # The diff has the file's own bytes, which need not be UTF-8.
    diffs = {name: tuning.diff.encode(errors="surrogateescape") for name, tuning in tunings.items()}
    if form is Format.JSON:
        shown = {name: replace(tuning, diff=diffs[name].decode(errors="replace")) for name, tuning in tunings.items()}
        show_json({"scopes": shown, "rejected": judging.rejected})
    else:
        for name, tuning in tunings.items():
            if form is Format.TEXT:
                show(name, [_section(tuning)])
            elif tuning.note or not tuning.diff:
                notes.append(f"{name}: {tuning.note or 'No change is proposed.'}")
        sys.stdout.buffer.write(b"".join(diffs.values()))
    warn(notes)


def _section(tuning: Tuning) -> Section:
    remarks: list[Remark | str] = [
        f"Searched {plural(tuning.earlier.total, 'earlier run')} ({tuning.earlier.count:,} bad), "
        f"and held out {tuning.later.total:,} later ones ({tuning.later.count:,} bad).",
        *([Remark(tuning.note, "warn")] if tuning.note else []),
        *(f"Kept {kept.kind} {kept.name}: {kept.reason}." for kept in tuning.kept),
        *([] if tuning.proposals else ["No change is proposed."]),
    ]
    rows = [
        (f"{each.kind} {each.name}", when, written(score.threshold), score.worsen, score.caught, score.false_alarms)
        for each in tuning.proposals
        for when, score in (("now", each.before), ("proposed", each.after))
    ]
    table = Table(("on held-out runs", "", "threshold", "worsen", "bad runs caught", "false alarms"), rows, whole=True)
    return Section("", remarks, [table], caution=_CAUTION if rows else "")
