"""`keystate simulate`: tries rules on made-up agents that react to actions."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from keystate.analysis.display.holdout_section import holdouts
from keystate.analysis.display.parts import Section, Table, listed, plural, share, typical
from keystate.analysis.simulation.simulate import START, Simulation, simulate
from keystate.analysis.simulation.world import STEPS, CannotSimulate, World
from keystate.cli.errors import CannotRun
from keystate.cli.options.shares import read_pair, read_share
from keystate.cli.options.stdin import refuse_stdin_twice
from keystate.cli.output.files import check_output
from keystate.cli.output.report_text import Format, show, show_json
from keystate.cli.output.terminal import printable
from keystate.collector.files.export import export_line
from keystate.messages.times import format_time, parse_duration
from keystate.registry.files import load_scopes
from keystate.rules import RulesError, Scope

app = typer.Typer(add_completion=False)

_USUAL = World()
_CAUTION = (
    "These agents are made up: the result follows from the rates given, and the intervals show only the luck of the "
    "draw. Faults are independent. Handoffs, effects and commitments are not simulated."
)
_MEASURES = {
    "succeeded": "success",
    "would succeed if agents did not react": "without_reaction",
    "verified": "verified",
    "downgraded": "downgraded",
    "paged a person": "paged",
}


def _repeated(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


@app.command()
def main(
    rules: Annotated[list[Path], typer.Option(metavar="PATH", help="A scope file or a folder of them.")],
    scope: Annotated[str | None, typer.Option(metavar="NAME", help="Which scope, if there are several.")] = None,
    against: Annotated[list[Path] | None, _repeated("OLD", "Other rules, tried on the same faults.")] = None,
    runs: Annotated[int, typer.Option(min=1, max=1_000_000, help="How many runs.")] = _USUAL.runs,
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = _USUAL.seed,
    failure: Annotated[
        list[str] | None, _repeated("[STATE=]SHARE", "How often a state or a step is faulty; by default 0.1.")
    ] = None,
    recovery: Annotated[
        list[str] | None, _repeated("[POLICY=]SHARE", "How often an action works, also by type; by default 0.7.")
    ] = None,
    silent: Annotated[str, typer.Option(metavar="SHARE", help="Faults in which the agent says nothing.")] = "0",
    unnoticed: Annotated[str, typer.Option(metavar="SHARE", help="Faults that look healthy.")] = "0",
    harmless: Annotated[str, typer.Option(metavar="SHARE", help="Faults that a run survives without help.")] = "0",
    steps: Annotated[
        int | None, typer.Option(min=0, max=1000, help="Steps a run; by default 5 if the rules read steps.")
    ] = None,
    pace: Annotated[str, typer.Option(metavar="DURATION", help="How long a piece of work takes.")] = "10s",
    claim_after: Annotated[str, typer.Option(metavar="DURATION", help="From a page to its claim.")] = "30s",
    healthy: Annotated[list[str] | None, _repeated("STATE=JSON", "The value to report when all is well.")] = None,
    faulty: Annotated[list[str] | None, _repeated("STATE=JSON", "The value to report of a fault.")] = None,
    events: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the history here, for analyze.")] = None,
    form: Annotated[Format, typer.Option("--format", help="For people or for programs.")] = Format.TEXT,
) -> None:
    """Run made-up agents under these rules. They fail and recover at the rates given, and obey actions."""
    refuse_stdin_twice(rules, against)
    if events:
        check_output("--events", events, [*rules, *(against or ())], _is_simulated)
    try:
        new = _one(load_scopes(rules), scope, "--rules")
        old = _one(load_scopes(against), new.name, "--against") if against else None
    except RulesError as error:
        raise CannotRun(str(error)) from None
    scopes = [new, old] if old else [new]
    states = [name for each in scopes for name in each.states]
    actions = [*(name for each in scopes for name in each.policies), "retry", "downgrade", "takeover"]
    failures, recoveries = _shares("--failure", failure, [*states, STEPS]), _shares("--recovery", recovery, actions)
    world = World(
        runs=runs,
        seed=seed,
        failure=failures.pop("", _USUAL.failure),
        failure_of=failures,
        recovery=recoveries.pop("", _USUAL.recovery),
        recovery_of=recoveries,
        silent=read_share("--silent", silent),
        unnoticed=read_share("--unnoticed", unnoticed),
        harmless=read_share("--harmless", harmless),
        steps=steps,
        pace=_duration("--pace", pace),
        claim_after=_duration("--claim-after", claim_after),
        healthy=_values("--healthy", healthy, states),
        faulty=_values("--faulty", faulty, states),
    )
    if world.silent + world.unnoticed > 1:
        raise CannotRun("--silent and --unnoticed are shares of the same faults. Keep their sum at most 1")
    result, before = _simulate(new, world, events), _simulate(old, world, None) if old else None
    if form is Format.JSON:
        show_json({"scope": new.name, "seed": seed, "result": result, "against": before, "caution": _CAUTION})
    else:
        overview = _section(world, {"these rules": result} | ({"--against": before} if before else {}))
        show(new.name, [overview, *filter(None, [holdouts(result.holdouts)])])


def _one(scopes: Mapping[str, Scope], name: str | None, flag: str) -> Scope:
    if name is None and len(scopes) == 1:
        return next(iter(scopes.values()))
    if name is None or name not in scopes:
        raise CannotRun(printable(f"{flag} has {listed(list(scopes))}. Choose a scope that it has with --scope"))
    return scopes[name]


def _known(flag: str, name: str, known: Collection[str]) -> str:
    if name not in known:
        raise CannotRun(f"{flag}: nothing here is named {name!r}. Use one of: {listed(sorted(set(known)), 20)}")
    return name


def _shares(flag: str, given: list[str] | None, known: Collection[str]) -> dict[str, float]:
    """The share that names nothing is under the empty name."""
    pairs = [text.rpartition("=") for text in given or ()]
    return {name and _known(flag, name, known): read_share(flag, value) for name, _, value in pairs}


def _values(flag: str, given: list[str] | None, known: Collection[str]) -> dict[str, Any]:
    values = {}
    for name, value in (read_pair(flag, text, "quality=0.9") for text in given or ()):
        try:
            values[_known(flag, name, known)] = msgspec.json.decode(value)
        except (ValueError, RecursionError):
            raise CannotRun(f"{flag}: {value!r} is not JSON. Put a text in double quotes") from None
    return values


def _duration(flag: str, given: str) -> int:
    try:
        return max(1, parse_duration(given))
    except ValueError as error:
        raise CannotRun(f"{flag}: {error}") from None


def _is_simulated(first_line: bytes) -> bool:
    """A made-up history starts with its rules, always at the same instant."""
    return first_line.startswith(b'{"type":"rules"') and f'"received":"{format_time(START)}"'.encode() in first_line


def _simulate(scope: Scope, world: World, events: Path | None) -> Simulation:
    try:
        if events is None:
            return simulate(scope, world)
        with events.open("wb") as file:
            return simulate(scope, world, lambda entry: file.write(export_line(entry) + b"\n"))
    except CannotSimulate as error:
        raise CannotRun(printable(str(error))) from None
    except OSError as error:
        raise CannotRun(f"--events: cannot write {str(events)!r}: {error.strerror}. Name another file") from None


def _section(world: World, results: Mapping[str, Simulation]) -> Section:
    failure, recovery = (
        share(usual) + (f" ({', '.join(f'{name} {share(own)}' for name, own in others.items())})" if others else "")
        for usual, others in ((world.failure, world.failure_of), (world.recovery, world.recovery_of))
    )
    measures = [(name, *(getattr(each, field) for each in results.values())) for name, field in _MEASURES.items()]
    measures.append(("duration (median)", *(typical(each.duration) for each in results.values())))
    policies = [
        Table(
            ("policy", "action", "firings", "in runs"),
            [(use.policy, use.type, use.firings, use.runs) for use in result.policies],
            title if len(results) > 1 else "",
        )
        for title, result in results.items()
    ]
    given = f"{plural(world.runs, 'run')}, seed {world.seed}. Failure {failure}, recovery {recovery}."
    return Section("", [given], [Table(("runs that", *results), measures), *policies], caution=_CAUTION)
