"""`keystate rules list`, `history` and `diff`."""

import difflib
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from keystate.cli.options.etcd import EtcdOption, check_known, pick_version, say, with_store
from keystate.cli.output.terminal import columns, paint, printable, wants_color, write
from keystate.registry.etcd import RulesStore, Status, Version
from keystate.registry.etcd.checkout import read_drafts
from keystate.registry.etcd.judgement import pattern_texts
from keystate.registry.etcd.layout import PATTERNS, RULES
from keystate.registry.etcd.push import contract_changes, differs, text_at

DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format")]


def list_scopes(form: FormatOption = Format.TEXT, etcd: EtcdOption = None) -> None:
    """Show each scope in etcd, and the errors of any edit that is refused."""

    async def work(store: RulesStore) -> None:
        statuses = {name: status for name, status in (await store.survey())[1].items() if status.state != "deleted"}
        if form is Format.JSON:
            shown = ("state", "errors", "version", "in_force", "revision", "time", "author")
            rows = [
                {"scope": name} | {field: getattr(each, field) for field in shown} for name, each in statuses.items()
            ]
            _write_json({"scopes": rows})
        elif statuses:
            _write_table(
                ("SCOPE", "VERSION", "STATE", "REVISION", "CHANGED", "BY"),
                [
                    ((name, each.version, _state(each), each.revision, each.time, each.author), each.errors)
                    for name, each in statuses.items()
                ],
            )
        else:
            say(f"etcd has no rules under {store.etcd.root}. Add some with `keystate rules push PATH`.")

    with_store(etcd, work)


def _state(status: Status) -> str:
    if status.state != "refused":
        return "in force"
    return f"REFUSED, version {status.in_force} runs" if status.in_force else "REFUSED, no rules run"


def history(
    scope: str,
    version: Annotated[int | None, typer.Argument(help="Show what this version changed.")] = None,
    form: FormatOption = Format.TEXT,
    etcd: EtcdOption = None,
) -> None:
    """List the versions of a scope, newest first."""

    async def work(store: RulesStore) -> list[Version]:
        check_known(scope, (await store.survey())[1])
        return await store.history(scope)

    versions = with_store(etcd, work)
    shown = versions if version is None else [pick_version(scope, versions, version)]
    if form is Format.JSON:
        _write_json({"versions": shown})
        return
    _write_table(
        ("VERSION", "STATE", "REVISION", "CHANGED", "HOW", "BY"),
        [((each.number, each.state, each.revision, each.time, each.cause, each.author), each.errors) for each in shown],
    )
    if version is not None:
        earlier = next((each for each in versions if each.number < version and each.state == "accepted"), None)
        old, new = _texts(scope, earlier), _texts(scope, shown[0])
        for key, text in new.items():
            _write_diff(old.get(key, ""), text, f"{key}, version {earlier.number}" if earlier else "nothing", key)


def _texts(scope: str, version: Version | None) -> dict[str, str]:
    if version is None:
        return {}
    return {RULES + scope: version.text} | {PATTERNS + name: text for name, text in version.patterns.items()}


def diff(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Scope files, or folders of them.")],
    etcd: EtcdOption = None,
) -> None:
    """Show what a push would change. Exits with 1 if that is anything."""

    async def work(store: RulesStore) -> bool:
        listing, _ = await store.survey()
        drafts = read_drafts(paths, pattern_texts(listing)).values()
        changed = [draft for draft in drafts if differs(draft, listing)]
        for draft in changed:
            _write_diff(text_at(listing, draft.key) or "", draft.text, store.etcd.root + draft.key, str(draft.path))
        scopes = {draft.scope.name: draft.scope for draft in drafts if draft.scope}
        say(*(f"{name}: {change}" for name, change in await contract_changes(store, scopes)))
        return bool(changed)

    if with_store(etcd, work):
        raise typer.Exit(1)
    say("etcd holds the same.")


def _write_diff(old: str, new: str, old_name: str, new_name: str) -> None:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), old_name, new_name, lineterm="")
    color = wants_color()
    write("".join(paint(printable(line), DIFF_STYLES.get(line[:1], ""), color) + "\n" for line in lines))


def _write_json(value: object) -> None:
    typer.echo(msgspec.json.format(msgspec.json.encode(value)))


def _write_table(header: Sequence[str], rows: Sequence[tuple[Sequence[object], Sequence[str]]]) -> None:
    """Each row has lines of its own to go beneath it."""
    cells = [
        [printable("-" if cell is None else str(cell)) for cell in row] for row in (header, *(row for row, _ in rows))
    ]
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]
    for row, notes in zip(cells, ((), *(notes for _, notes in rows)), strict=True):
        padded = (cell + " " * (width - columns(cell)) for cell, width in zip(row, widths, strict=True))
        say("  ".join(padded).rstrip(), *(f"    {note}" for note in notes))
