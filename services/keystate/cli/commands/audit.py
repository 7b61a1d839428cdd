"""`keystate audit`."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from keystate.analysis import audit as trails
from keystate.analysis.audit_sources import Found, from_file, from_folder, is_record
from keystate.cli import ledger
from keystate.cli.errors import CannotRun
from keystate.cli.remote import Remote, TokenOption, UrlOption, run_path
from keystate.collector.errors import UnreadableFile
from keystate.runtime.embedded.database import StorageError

app = typer.Typer(add_completion=False)

LAG_TRIES = 5


@app.command()
def audit(
    scope: ledger.ScopeArgument,
    run: ledger.RunArgument,
    verify: Annotated[bool, typer.Option("--verify", help="Check the hash chain. Exit 1 if it is broken.")] = False,
    anchor: Annotated[
        list[str] | None,
        typer.Option(metavar="HASH", help="A record's hash that you kept elsewhere; it must be in the chain."),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Read a data folder instead of calling a server.")
    ] = None,
    file: Annotated[Path | None, typer.Option(help="Read a file of records; - is standard input.")] = None,
    form: ledger.FormatOption = ledger.Format.TEXT,
    url: UrlOption = None,
    token: TokenOption = None,
) -> None:
    """Tell who approved what in a run, on which evidence, and what was then sent and confirmed."""
    if data and file:
        raise CannotRun("Give either --data or --file.")
    found = _from_disk(data, file, scope, run) if data or file else _from_server(Remote(url, token), scope, run)
    if not found.records and found.latest is None:
        hint = " A file must hold records, as `keystate export --records` writes them." if file else ""
        raise CannotRun(f"There is no record of run {run!r} in scope {scope!r}.{hint}")
    anchors = [each.strip().lower() for each in anchor or ()]
    faults = None
    if verify or anchors:
        # What cannot be read could be this run's last record, whose loss the chain would not show.
        faults = trails.faults(found.records, found.latest, anchors) + _unread(found)
    entries = trails.trail(found.records)
    if form is ledger.Format.JSON:
        told = {"scope": scope, "run": run, "trail": [asdict(entry) for entry in entries]}
        last = found.records[-1].get("hash") if found.records else None
        ledger.say_json(told | {"hash": last, "faults": faults})
    else:
        ledger.say([f"Run {run} in {scope}", *_lines(entries), *_verdict(found, faults, anchored=bool(anchors))])
    if faults:
        raise typer.Exit(1)


def _from_disk(data: Path | None, file: Path | None, scope: str, run: str) -> Found:
    try:
        return from_folder(data, scope, run) if data else from_file(file or Path("-"), scope, run)
    except (StorageError, UnreadableFile) as error:
        raise CannotRun(str(error)) from None
    except UnicodeError:
        raise CannotRun("An argument is not valid UTF-8.") from None


def _from_server(remote: Remote, scope: str, run: str) -> Found:
    found = Found(latest=remote.get(run_path(scope, run))["seq"])
    # A cluster's view can have a run's state a moment before its records.
    for attempt in range(LAG_TRIES):
        time.sleep(0.2 * attempt)
        found.records = [record for record in remote.records(scope, run) if is_record(record)]
        if found.records and found.records[-1]["seq"] >= (found.latest or 0):
            break
    return found


def _lines(entries: list[trails.Entry]) -> Iterator[str]:
    for entry in entries:
        yield f"{entry.seq:>4}  {entry.time}  {f'[{entry.agent}] ' if entry.agent else ''}{entry.text}"
        yield from ledger.labelled(entry.details, indent=8, as_json=("intent", "receipt"))


def _unread(found: Found) -> list[str]:
    more = len(found.unreadable) - 1
    others = f", nor can {more} more" if more else ""
    return [f"{place} cannot be read as a record{others}" for place in found.unreadable[:1]]


def _verdict(found: Found, faults: list[str] | None, *, anchored: bool) -> Iterator[str]:
    if faults is None:
        yield from _unread(found)
        return
    yield ""
    if faults:
        yield "The chain is BROKEN:"
        yield from (f"  {fault}" for fault in faults)
        return
    yield f"The chain of {len(found.records)} records is intact. Its last hash is {found.records[-1]['hash']}."
    if found.latest is None:
        state = "has ended" if trails.has_ended(found.records) else "has not ended"
        yield f"By these records the run {state}. Nothing here shows whether later ones were cut off."
    if not anchored:
        yield "To rule out a rewrite of the whole chain, keep that hash elsewhere and give it later as --anchor."
