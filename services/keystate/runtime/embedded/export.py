"""Reads a data folder as of one instant, even while a server writes to it. All of it raises `StorageError`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from keystate.engine import SnapshotError, read_clock
from keystate.messages.log import Entry, Tick, decode_entry
from keystate.registry.tokens.file import TokenFile
from keystate.registry.tokens.model import TokenError
from keystate.runtime.embedded.database import (
    DATABASE,
    StorageError,
    damaged,
    explained,
    open_to_read,
    put_in_place,
    version_of,
)
from keystate.runtime.embedded.retention import Expired

# An objective's alerts are about many runs, some of them long dropped. They are not the engine's, nor a replay's.
_OF_THE_ENGINE = """run IS NOT NULL OR scope IS NULL OR kind = 'rejected'
    OR json_extract(CAST(body AS TEXT), '$.command') IN ('breaker_open', 'predictor_drift', 'unpriced')"""


def stored_entries(folder: Path) -> Iterator[Entry]:
    """Rules, events, rejections and gaps in the order they were judged, and last the clock."""
    with reading(folder) as db:
        expired = Expired(db)
        for received, entries in db.execute("SELECT received, entries FROM log ORDER BY position"):
            yield from map(decode_entry, expired.remaining(received, entries))
        if clock := stored_clock(db)[0]:
            yield Tick(received=clock)


def stored_records(folder: Path) -> Iterator[bytes]:
    """The JSON of each record that replaying the entries gives, in the same order."""
    with reading(folder) as db:
        for (body,) in db.execute(f"SELECT body FROM records WHERE {_OF_THE_ENGINE} ORDER BY id"):
            yield body


def trimmed_runs(folder: Path) -> list[tuple[str, str, str]]:
    """The scope and id of each run whose beginning retention has dropped, and the time from which it is whole."""
    with reading(folder) as db:
        return db.execute("SELECT * FROM trimmed ORDER BY scope, run").fetchall() if version_of(db) > 1 else []


def stored_clock(db: sqlite3.Connection) -> tuple[int, int | None, bool]:
    """The clock, the end of the grace, and whether keystate is blind."""
    row = db.execute("SELECT value FROM state WHERE scope = '' AND run = '' AND part = 'clock'").fetchone()
    return read_clock(row[0]) if row else (0, None, False)


def back_up(folder: Path, destination: Path) -> Path:
    """Makes `destination` a data folder with the tokens and a checked copy of the database, whose path it gives."""
    copy, draft = destination / DATABASE, destination / f"{DATABASE}.new"
    with reading(folder) as db, explained(copy):
        if destination.is_file():
            raise StorageError(f"{destination} is a file. Name a folder for the backup.")
        if any(destination.glob(f"{DATABASE}*")):
            raise StorageError(f"{destination} already holds a {DATABASE}. Name a new folder for the backup.")
        destination.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The tokens go first: a database without them would be served with no sign-in.
        _copy_tokens(folder, destination)
        try:
            with closing(sqlite3.connect(draft, isolation_level=None)) as target:
                db.backup(target)
                if (verdict := _verdict(target)) != "ok":
                    raise StorageError(damaged(folder / DATABASE, verdict))
            put_in_place(draft, copy)
        finally:
            draft.unlink(missing_ok=True)
    return copy


@contextmanager
def reading(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / DATABASE
    with closing(open_to_read(folder)) as db, explained(path):
        db.execute("BEGIN")
        try:
            yield db
        except msgspec.DecodeError as error:
            raise StorageError(damaged(path, str(error))) from None
        except SnapshotError as error:
            raise StorageError(f"{path}: {error}") from None


def _copy_tokens(folder: Path, destination: Path) -> None:
    try:
        if tokens := TokenFile(folder).read():
            TokenFile(destination).save(tokens)
    except TokenError as error:
        raise StorageError(str(error)) from None


def _verdict(copy: sqlite3.Connection) -> str:
    try:
        # Out of WAL mode the copy is one file, and opens from read-only storage too.
        copy.execute("PRAGMA journal_mode = DELETE")
        return " ".join(copy.execute("PRAGMA quick_check(1)").fetchone()[0].split())
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
            raise
        return str(error)
