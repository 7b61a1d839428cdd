"""`keystate budget`: the arithmetic of hops and steps."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from keystate.analysis.display.parts import Section, Table, listed, plural, share
from keystate.cli.errors import CannotRun
from keystate.cli.options.shares import read_pair, read_share
from keystate.cli.output.report_text import Format, show, show_json, warn
from keystate.cli.output.terminal import printable
from keystate.messages.times import DAY, format_duration
from keystate.registry.files import load_scopes
from keystate.rules import RulesError
from keystate.rules.model import Hop, Objective
from keystate.slo import OutOfReach, hop_targets
from keystate.slo.budget import percent
from keystate.slo.thresholds import burn_alerts

app = typer.Typer(add_completion=False)

_MOST_HOPS = 1000


@app.command()
def main(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="The same as --rules.", show_default=False)
    ] = None,
    rules: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="A scope file with `slo`, or a folder.")
    ] = None,
    scope: Annotated[str | None, typer.Option(metavar="NAME", help="Which scope, if several have `slo`.")] = None,
    target: Annotated[str | None, typer.Option(metavar="SHARE", help="The end-to-end target: 0.95 or 95%.")] = None,
    hops: Annotated[str | None, typer.Option(metavar="N|A,B,C", help="How many hops, or their names.")] = None,
    weight: Annotated[
        list[str] | None, typer.Option(metavar="HOP=N", help="Give a hop this many shares of the error budget.")
    ] = None,
    fixed: Annotated[list[str] | None, typer.Option(metavar="HOP=SHARE", help="Set a hop's target yourself.")] = None,
    each: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Compute a run's success rate from this rate for each step.")
    ] = None,
    steps: Annotated[
        str | None, typer.Option(metavar="N,N,N", help="Step counts for --each; by default 10,20,30.")
    ] = None,
    form: Annotated[Format, typer.Option("--format", help="For people or for programs.")] = Format.TEXT,
) -> None:
    """Split an end-to-end target among hops, or see how a step's success rate compounds over many steps.

    For example: `--target 0.95 --hops 4`, `--each 0.95 --steps 10,20,30`, or `rules/content.yaml`.
    Exits 1 if the target is out of reach.
    """
    files = [*(paths or ()), *(rules or ())]
    if each is not None or steps is not None:
        if each is None or files or target or hops or weight or fixed:
            raise CannotRun("For steps, give only --each and --steps, as in --each 0.95 --steps 10,20,30")
        _compound(read_share("--each", each), _counts(steps or "10,20,30"), form)
        return
    if not files and (target is None or not (hops or weight or fixed)):
        raise CannotRun("Give a scope file, or --target 0.95 --hops 4, or --each 0.95 --steps 10,20,30")
    objective = Objective(target=0, window=30 * DAY, good="verified", hops={}, alerts=None)
    name = None
    if files:
        name, objective = _objective(files, scope)
    if target is not None:
        objective = replace(objective, target=read_share("--target", target))
    if not 0 < objective.target < 1:
        raise CannotRun("--target: a target lies between 0 and 1, such as 0.95. At 100% there is no budget to split")
    _split(name, replace(objective, hops=_hops(objective, hops, weight or [], fixed or [])), form)


def _objective(files: list[Path], name: str | None) -> tuple[str, Objective]:
    try:
        found = {scope.name: scope.objective for scope in load_scopes(files).values() if scope.objective}
    except RulesError as error:
        raise CannotRun(str(error)) from None
    if not found:
        raise CannotRun("No scope here has an objective. Add `slo: {target: 0.95, hops: {planner: {}, coder: {}}}`")
    name = next(iter(found)) if name is None and len(found) == 1 else name
    if name is None or name not in found:
        raise CannotRun(printable(f"These scopes have an objective: {listed(list(found))}. Choose one with --scope"))
    return name, found[name]


def _hops(objective: Objective, given: str | None, weights: list[str], fixed: list[str]) -> dict[str, Hop]:
    """Where `--hops` is a count, the hops that `--weight` and `--fixed` name are among them."""
    changes: dict[str, dict[str, Any]] = {}
    for name, value in (read_pair("--weight", text, "retriever=2") for text in weights):
        changes[name] = {"weight": _weight(value), "fixed": None}
    for name, value in (read_pair("--fixed", text, "coder=0.99") for text in fixed):
        changes[name] = {"fixed": read_share("--fixed", value)}
    names = _names(given, list(changes)) if given else list(objective.hops or changes)
    if unknown := [name for name in changes if name not in names]:
        raise CannotRun(f"No hop is named {unknown[0]!r}. The hops are {listed(list(map(repr, names)), 20)}")
    hops = {name: objective.hops.get(name) or Hop(agent=name, weight=1, fixed=None, owner=None) for name in names}
    return {name: replace(hop, **changes.get(name, {})) for name, hop in hops.items()}


def _names(given: str, named: list[str]) -> list[str]:
    if "," in given or given[0].isalpha():
        names = [name.strip() for name in given.split(",")]
        if not all(names) or len(set(names)) < len(names):
            raise CannotRun(f"--hops: {given!r} has an empty or repeated name. Write it like planner,retriever,coder")
        return names
    if not (given.isdecimal() and len(given) < 9 and 1 <= int(given) <= _MOST_HOPS):
        raise CannotRun(f"--hops: {given!r} is not a count from 1 to {_MOST_HOPS}, nor a list like planner,coder")
    names = [f"hop{number}" for number in range(1, int(given) + 1)]
    others = [name for name in named if name not in names]
    return [others.pop(0) if others and name not in named else name for name in names]


def _weight(given: str) -> float:
    try:
        weight = float(given)
    except ValueError:
        weight = math.nan
    if not 0 < weight < 1e100:
        raise CannotRun(f"--weight: {given!r} is not a number above 0. Write it like retriever=2")
    return weight


def _counts(given: str) -> list[int]:
    counts = [count.strip() for count in given.split(",")]
    if not all(count.isdecimal() and len(count) < 10 for count in counts):
        raise CannotRun(f"--steps: {given!r} is not a list of counts. Write it like 10,20,30")
    return list(map(int, counts))


def _compound(each: float, counts: list[int], form: Format) -> None:
    if form is Format.JSON:
        show_json({"each": each, "steps": [{"steps": count, "success": each**count} for count in counts]})
        return
    table = Table(("steps", "all succeed"), [(count, share(each**count)) for count in counts], whole=True)
    caution = "This assumes that steps fail independently, and that any failed step fails the run."
    show(f"{percent(each)} a step", [Section("", tables=[table], caution=caution)])


def _split(name: str | None, objective: Objective, form: Format) -> None:
    try:
        targets = hop_targets(objective.target, objective.hops.values())
    except OutOfReach as error:
        if form is Format.JSON:
            show_json(
                {"scope": name, "target": objective.target, "reachable": False, "best": error.ceiling, "hops": []}
            )
        warn([f"{error}."])
        raise typer.Exit(1) from None
    hops = [
        {"name": hop.agent, "target": targets[hop.agent], "weight": hop.weight if hop.fixed is None else None}
        | {"fixed": hop.fixed is not None, "owner": hop.owner}
        for hop in objective.hops.values()
    ]
    if form is Format.JSON:
        show_json({"scope": name, "target": objective.target, "reachable": True, "hops": hops})
    else:
        title = f"{percent(objective.target)} over {plural(len(hops), 'hop')}"
        show(f"{name}: {title}" if name else title, [_section(objective, targets, alerts=name is not None)])


def _section(objective: Objective, targets: dict[str, float], *, alerts: bool) -> Section:
    owned = any(hop.owner for hop in objective.hops.values())
    rows = [
        (
            name,
            percent(target),
            f"{(1 - target) * 1000:.1f}",
            f"weight {hop.weight:g}" if hop.fixed is None else "fixed",
        )
        + (hop.owner or "",) * owned
        for (name, target), hop in zip(targets.items(), objective.hops.values(), strict=True)
    ]
    pages = [
        (
            format_duration(alert.long),
            format_duration(alert.short),
            f"{alert.burn:g}",
            share(alert.burn * (1 - objective.target)),
        )
        for alert in burn_alerts(objective, objective.target)
        if alerts
    ]
    tables = [
        Table(("hop", "target", "may fail, of 1,000 runs", "share", *["owner"] * owned), rows, whole=True),
        Table(("over", "and over", "at a burn of", "share of runs bad"), pages, "The workflow pages"),
    ]
    remarks = [f"Of 1,000 runs, {(1 - objective.target) * 1000:g} may end badly."]
    if alerts and objective.alerts is None:
        remarks.append("A page also needs more bad runs than luck would explain.")
    if any(target == 1 for name, target in targets.items() if objective.hops[name].fixed is None):
        remarks.append("The fixed hops use the whole budget, so the others may never fail.")
    return Section("", remarks, tables, caution="The hop targets multiply: this assumes that hops fail independently.")
