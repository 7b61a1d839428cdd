"""The data folder: its lock, and the database file with its version. Nothing here ever replaces a file."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from keystate.history import incidents, rejections
from keystate.history.schema import CALLS_SCHEMA, FLEET_SCHEMA, create_view
from keystate.history.view import connect_to_read
from keystate.runtime.embedded.log_calls import index_old_log

DATABASE = "keystate.db"
LOCK = "keystate.lock"
SCHEMA_VERSION = 2
APPLICATION_ID = int.from_bytes(b"KYST")

_SCHEMA = """
-- One row a commit, with an entry a line. The position is at least 1000 times `received`, so it also finds a time.
CREATE TABLE log (position INTEGER PRIMARY KEY, received INTEGER NOT NULL, entries BLOB NOT NULL);

CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, record BLOB NOT NULL);
CREATE TABLE parked (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE objective_counts (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE cursors (name TEXT PRIMARY KEY, position INTEGER NOT NULL);
CREATE TABLE probe (filler BLOB);

-- History whose records are gone, and whose entries are still being taken out of the log.
CREATE TABLE expired (scope TEXT NOT NULL, run TEXT NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL);
"""
_RESTORE = "It has been left as it is. Put a backup in its place, or move it away to start afresh."


class StorageError(Exception):
    """The data folder cannot be used. The text names the file and says what to do."""


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns what SQLite and the file system raise into a `StorageError`."""
    try:
        yield
    except sqlite3.Error as error:
        raise StorageError(explain(path, error)) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise StorageError(f"Cannot use {error.filename or path}: {error.strerror}.") from None


def explain(path: Path, error: sqlite3.Error) -> str:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
        return damaged(path, str(error))
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return f"Cannot use {path}: {error}. Check that its disk works and has space left."
    return f"Cannot use {path}: {error}. Check its permissions, and that no other program is writing to it."


def damaged(path: Path, how: str) -> str:
    return f"{path} is damaged ({how}). {_RESTORE}"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder if need be, and holds it for this process. The kernel lets go when the process dies."""
    with explained(folder):
        if folder.exists() and not folder.is_dir():
            raise StorageError(f"{folder} is a file. --data names a folder.")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / LOCK).open("a+b", buffering=0)
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = os.pread(lock.fileno(), 20, 0).decode(errors="replace").strip()
            raise StorageError(
                f"Another keystate server (process {holder or 'unknown'}) is using {folder}. "
                "Stop it, or give this one its own --data."
            ) from None
        with explained(folder / LOCK):
            lock.truncate(0)
            lock.write(b"%d\n" % os.getpid())
        yield


def open_to_read(folder: Path) -> sqlite3.Connection:
    """Works beside a live server, and writes nothing to the database."""
    path = folder / DATABASE
    with explained(path):
        if not path.is_file():
            raise StorageError(f"There is no {DATABASE} in {folder}. --data names the folder of `keystate serve`.")
        db = connect_to_read(path)
        try:
            _check(path, db)
        except BaseException:
            db.close()
            raise
    return db


def open_to_write(folder: Path) -> sqlite3.Connection:
    """Creates the database if the folder has none. The caller holds the lock."""
    path = folder / DATABASE
    with explained(path):
        if not path.exists():
            _create(path)
        # A connection that can write would fold the WAL into the file on closing, even after refusing it.
        open_to_read(folder).close()
        db = sqlite3.connect(path, isolation_level=None, timeout=1)
        if db.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            # The switch must leave no journal file: after a crash, the check above could not read past one.
            db.execute("PRAGMA journal_mode = MEMORY")
            db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")
        # Some builds write zeros over every page that is freed, which would write the engine's journal twice.
        db.execute("PRAGMA secure_delete = FAST")
        db.execute("PRAGMA cache_size = -32768")
        # Checkpoints are made on a thread, where no decision waits for them. This one bounds the WAL under load.
        db.execute("PRAGMA wal_autocheckpoint = 16384")
        db.execute("PRAGMA journal_size_limit = 134217728")
        if version_of(db) < SCHEMA_VERSION:
            _migrate(path, db)
    return db


def version_of(db: sqlite3.Connection) -> int:
    """A reader can meet any released version: only a server migrates."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def checkpoint(path: Path) -> None:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True)) as db:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")


def put_in_place(draft: Path, path: Path) -> None:
    """After a crash `path` is either absent or whole."""
    _sync(draft)
    draft.rename(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _create(path: Path) -> None:
    """Builds it under another name, so that an empty or partial database is always damage and never ours."""
    wal = path.with_name(f"{path.name}-wal")
    if wal.exists() and wal.stat().st_size:
        raise StorageError(f"{path} is missing, but {wal.name} is there. Put it back, or move that away too.")
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = OFF")
        db.execute("PRAGMA synchronous = OFF")
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
        create_view(db)
        db.executescript(_SCHEMA)
    put_in_place(draft, path)


def _migrate(path: Path, db: sqlite3.Connection) -> None:
    """From version 1, in one transaction: a crash leaves the database as it was."""
    try:
        db.executescript(f"BEGIN IMMEDIATE; {CALLS_SCHEMA} {FLEET_SCHEMA}")
        index_old_log(db)
        incidents.index_old_runs(db)
        rejections.index_old_records(db)
        db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
        db.execute("COMMIT")
    except msgspec.DecodeError as error:
        raise StorageError(damaged(path, str(error))) from None
    finally:
        db.rollback()


def _check(path: Path, db: sqlite3.Connection) -> None:
    if not path.stat().st_size:
        raise StorageError(damaged(path, "it is empty"))
    (application,) = db.execute("PRAGMA application_id").fetchone()
    version = version_of(db)
    if application != APPLICATION_ID:
        raise StorageError(f"{path} is not a database of keystate. It has been left as it is. Use another --data.")
    if version > SCHEMA_VERSION:
        raise StorageError(
            f"{path} was written by a newer keystate: its schema is version {version}, and this one reads up to "
            f"{SCHEMA_VERSION}. It has been left as it is. Upgrade keystate."
        )
    db.execute("SELECT count(*) FROM cursors").fetchone()
