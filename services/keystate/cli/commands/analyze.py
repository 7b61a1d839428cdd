"""`keystate analyze`: reports on a history of runs."""

import csv
import io
import math
import sys
from collections.abc import Mapping
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from keystate.analysis.display.page import report_page
from keystate.analysis.display.parts import Section, listed
from keystate.analysis.display.sections import INTERVALS, sections_of
from keystate.analysis.history import Judging
from keystate.analysis.report.checks import Costs
from keystate.analysis.report.lead_rules import with_rules
from keystate.analysis.report.scope import scope_report
from keystate.analysis.tracer import Tracer
from keystate.analysis.traces import ScopeTraces
from keystate.cli.errors import CannotRun
from keystate.cli.options.history import DataOption, FilesArgument, KafkaOption, no_runs, open_history, rejections
from keystate.cli.options.shares import read_share
from keystate.cli.options.stdin import refuse_stdin_twice
from keystate.cli.options.until import UntilOption
from keystate.cli.output.files import check_output
from keystate.cli.output.report_text import show, show_json, warn
from keystate.cli.output.spreadsheet import safe_cell
from keystate.messages.spend import SPEND
from keystate.messages.times import SECOND, format_time
from keystate.registry.files import load_scopes

app = typer.Typer(add_completion=False)

_COPIED = ("outcome", "verified", "machine", "human", "steps", "errors", "repeats", "empties", "denials")


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    HTML = "html"
    CSV = "csv"


@app.command()
def main(
    files: FilesArgument = None,
    rules: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A scope file or a folder of them. An export or a data folder needs none."),
    ] = None,
    data: DataOption = None,
    kafka: KafkaOption = None,
    form: Annotated[Format, typer.Option("--format", help="For standard output; csv has a row a run.")] = Format.TEXT,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the HTML report here.")] = None,
    scope: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Report only on this scope.")] = None,
    within: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Also compare runs within this label, such as task.")
    ] = None,
    check_cost: Annotated[float | None, typer.Option(metavar="COST", help="What one more check costs.")] = None,
    failure_cost: Annotated[float | None, typer.Option(metavar="COST", help="What a bad run costs.")] = None,
    catch: Annotated[
        str, typer.Option(metavar="SHARE", help="The share of a place's excess bad runs that a check prevents.")
    ] = "0.5",
    until: UntilOption = None,
) -> None:
    """Report what to look at first, how runs ended, and what the rules and the reviewers were worth."""
    costs, caught = _costs(check_cost, failure_cost), read_share("--catch", catch)
    if not caught:
        raise CannotRun("--catch: a check that catches nothing never pays. Give a share above 0")
    refuse_stdin_twice(files, rules)
    if html:
        check_output("--html", html, [*(files or ()), *(rules or ())], partial(_is_report, html))
    tracer, shows_leads = Tracer(), bool(html) or form is not Format.CSV
    with open_history(files, data, kafka, until, twice=shows_leads) as history:
        history.judge(judging := Judging(load_scopes(rules) if rules else None, tracer))
        notes = rejections(judging)
        if tracer.unmatched_verdicts:
            notes.append(f"Verdicts on runs that are not in this history: {tracer.unmatched_verdicts:,}.")
        traces = _chosen(tracer.scopes, scope, within, notes)
        reports = {name: scope_report(each, within, costs, caught) for name, each in traces.items()}
        if shows_leads:
            reports = with_rules(reports, {name: each.scope for name, each in tracer.scopes.items()}, history)
    if html:
        _save(html, report_page(reports, notes))
    if form is Format.JSON:
        show_json({"scopes": reports, "rejected": judging.rejected, "unmatched_verdicts": tracer.unmatched_verdicts})
    elif form is Format.TEXT:
        for name, report in reports.items():
            show(name, [*sections_of(report), Section("", caution=INTERVALS)])
        notes.append(f"The report is in {html}." if html else "For charts, add --html report.html.")
    else:
        sys.stdout.buffer.write((report_page(reports, notes) if form is Format.HTML else _csv(traces)).encode())
    warn(notes)


def _costs(check: float | None, failure: float | None) -> Costs | None:
    if check is None and failure is None:
        return None
    if check is None or failure is None or not (0 <= check < math.inf and 0 <= failure < math.inf):
        raise CannotRun("Give both --check-cost and --failure-cost, as numbers from 0 up in the same unit.")
    return Costs(check, failure)


def _chosen(
    found: Mapping[str, ScopeTraces], names: list[str] | None, label: str | None, notes: list[str]
) -> dict[str, ScopeTraces]:
    if not found:
        raise no_runs(notes)
    for name in names or ():
        if name not in found:
            raise CannotRun(f"--scope: the history has no run of {name!r}. It has {listed(list(map(repr, found)))}")
    chosen = {name: found[name] for name in sorted(names or found)}
    labels = {name for each in chosen.values() for trace in each.traces for name, _ in trace.labels}
    if label and label not in labels:
        known = f"They have {listed(sorted(map(repr, labels)))}" if labels else "A run's `start` event gives it labels"
        raise CannotRun(f"--within: no ended run has the label {label!r}. {known}")
    return chosen


def _is_report(path: Path, first_line: bytes) -> bool:
    return path.resolve().suffix.lower() in (".html", ".htm") or first_line.lower().startswith(b"<!doctype html")


def _save(path: Path, page: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise CannotRun(
            f"--html: cannot write {str(path)!r}: {error.strerror}. Name a file that you can write"
        ) from None


def _csv(scopes: Mapping[str, ScopeTraces]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(
        ("scope", "run", "started", "seconds", *_COPIED, "first_observed_fault", "policies", "labels", *SPEND)
    )
    for name, each in scopes.items():
        for trace in each.ended:
            fault = trace.first_fault and f"{trace.first_fault.place}: {trace.first_fault.kind}"
            cells = (
                *(name, trace.run, format_time(trace.started), ((trace.ended or 0) - trace.started) / SECOND),
                *(getattr(trace, column) for column in _COPIED),
                *(fault, " ".join(trace.fired), dict(trace.labels) or None),
                *(getattr(trace.spent, column) for column in SPEND),
            )
            writer.writerow(map(safe_cell, cells))
    return "\ufeff" + text.getvalue()
