"""One run's records, out of a data folder or a file."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from keystate.analysis.audit import Json
from keystate.collector.errors import Unreadable, UnreadableFile
from keystate.collector.events.split import split_values
from keystate.collector.files.source import Source, as_utf8
from keystate.history.view import View
from keystate.messages.limits import MIB
from keystate.runtime.embedded.database import DATABASE
from keystate.runtime.embedded.export import reading, stored_clock

LONGEST_RECORD = 64 * MIB


@dataclass(slots=True)
class Found:
    records: list[Json] = field(default_factory=list)
    latest: int | None = None
    """The `seq` that the run itself has reached, where that is known."""
    unreadable: list[str] = field(default_factory=list)
    """The places of what is not a record at all."""


def from_folder(folder: Path, scope: str, run: str) -> Found:
    """Raises `StorageError`."""
    found = Found()
    with reading(folder) as db, closing(View(folder / DATABASE)) as view:
        try:
            # The count comes first: a live server may add records meanwhile, but takes none away.
            standing = view.standing(scope, run, stored_clock(db)[0])
            found.latest = standing.seq if standing else None
        except msgspec.DecodeError:
            found.unreadable.append("the run's last record")
        for seq, raw in view.records(scope, run, 0, -1):
            if is_record(record := _parsed(bytes(raw))):
                found.records.append(record)
            else:
                found.unreadable.append(f"record {seq}")
    return found


def from_file(path: Path, scope: str, run: str) -> Found:
    """Takes JSON Lines, an array, or saved answers of the records route. Raises `UnreadableFile`."""
    found, source = Found(), Source(path)
    for line, value in _values(source):
        for record in value["records"] if _is_page(value) else [value]:
            if not isinstance(record, dict) or (record.get("seq") is not None and not is_record(record)):
                found.unreadable.append(f"{source.name}:{line}")
            elif is_record(record) and (record.get("scope"), record.get("run")) == (scope, run):
                found.records.append(record)
    return found


def is_record(value: Any) -> bool:
    return isinstance(value, dict) and type(value.get("seq")) is int


def _is_page(value: Any) -> bool:
    return isinstance(value, dict) and "kind" not in value and isinstance(value.get("records"), list)


def _values(source: Source) -> Iterator[tuple[int, Any]]:
    try:
        for line, raw in split_values(source.open()[1], LONGEST_RECORD):
            yield line, _parsed(as_utf8(raw))
    except Unreadable as error:
        raise UnreadableFile(f"{source.name}: {error}") from None


def _parsed(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
