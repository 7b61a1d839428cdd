"""The words of a backtest."""

from keystate.analysis.backtest import CAUTION, Backtest, Change, Runs
from keystate.analysis.display.parts import Remark, Section, Table, listed, of, plural


def backtest_sections(result: Backtest) -> list[Section]:
    remarks: list[Remark | str] = [
        f"{plural(result.runs, 'run')}: {result.good:,} good, {result.bad:,} bad, {result.unfinished:,} unfinished."
    ]
    if result.verified_before is None:
        remarks.append("There are no old rules to compare with, so every action is new. Give them with --against.")
    elif result.verified_before != result.verified_after:
        remarks.append(f"Verified: {of(result.verified_before)} before, {of(result.verified_after)} after.")
    if result.good_runs_cut_short.count:
        remarks.append(Remark(f"The new rules would cut {of(result.good_runs_cut_short, 'good runs')} short.", "bad"))
    changed = [change for change in result.actions if _differs(change)]
    if not changed:
        remarks.append("No action appears or vanishes.")
    counts = [(_name(change), change.before, change.after) for change in result.actions]
    sections = [
        Section("", remarks, [Table(("action", "before", "after"), counts)]),
        _moves("Actions that appear", [(change, change.appears) for change in changed]),
        _moves("Actions that vanish", [(change, change.vanishes) for change in changed]),
        Section("Loops and fights", _troubles(result) or ["No policy loops, and none fight."], caution=CAUTION),
    ]
    return [section for section in sections if section]


def _differs(change: Change) -> bool:
    return bool(change.appears.examples or change.vanishes.examples)


def _name(change: Change) -> str:
    parts = (change.type, change.command, change.target and f"to {change.target}", change.dry_run and "(dry run)")
    return f"{change.name}: {' '.join(part for part in parts if part)}"


def _moves(title: str, changes: list[tuple[Change, Runs]]) -> Section | None:
    moved = [(change, runs) for change, runs in changes if runs.examples]
    rows = [(_name(change), runs.good, runs.bad, runs.unfinished) for change, runs in moved]
    examples = [
        (change.name, example.run, example.ended, example.reason)
        for change, runs in moved
        for example in {example.ended: example for example in reversed(runs.examples)}.values()
    ]
    tables = [
        Table(("action", "on good runs", "on bad runs", "unfinished"), rows, whole=True),
        Table(("for example", "run", "which was", "reason"), examples),
    ]
    return Section(title, tables=tables) if moved else None


def _troubles(result: Backtest) -> list[Remark]:
    return [
        Remark(
            f"{' and '.join(trouble.policies)} {verb} in {plural(trouble.runs, 'run')} "
            f"({trouble.runs_before:,} before), for up to {trouble.most} {unit}, as in {listed(trouble.examples)}.",
            "warn",
        )
        for troubles, verb, unit in ((result.loops, "loops", "rounds"), (result.fights, "fight", "turns"))
        for trouble in troubles
    ]
