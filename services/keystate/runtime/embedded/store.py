"""Every write of the embedded server, each as one transaction."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from keystate.engine import Key
from keystate.executor import Progress, encode_result
from keystate.history.rows import RefusedEdit
from keystate.history.writer import Change, ViewWriter
from keystate.messages.limits import MIB
from keystate.messages.log import Entry, RulesEntry
from keystate.messages.records import Record, decode_record, encode_record
from keystate.runtime.embedded.database import DATABASE, open_to_write
from keystate.runtime.embedded.log_calls import Line, index_calls

POSITIONS_A_MILLISECOND = 1000
PROBE_BYTES = 4 * MIB

_encode_lines = msgspec.json.Encoder().encode_lines


@dataclass(slots=True)
class Commit:
    """All that one step of the engine took in and gave out."""

    received: int
    entries: list[Entry] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    calls: list[Line] = field(default_factory=list)
    """The entries that are calls, and that the engine took."""
    changes: Sequence[Change] = ()
    counts: Sequence[tuple[str, bytes | None]] = ()
    """What changed in the objectives."""
    revisions: list[tuple[RulesEntry, str | None]] = field(default_factory=list)
    refused: Sequence[RefusedEdit] | None = None
    outgoing: Sequence[Record] = ()
    """The records that go into the outbox."""
    position: int = 0
    """That of the last of them, once it is saved."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.path = folder / DATABASE
        self.db = open_to_write(folder)
        self._view = ViewWriter(self.db)

    def close(self) -> None:
        self.db.close()

    def state(self) -> Iterator[tuple[Key, bytes]]:
        for scope, run, part, value in self.db.execute("SELECT scope, run, part, value FROM state"):
            yield Key(scope, run, part), value

    def counts(self) -> list[tuple[str, bytes]]:
        return self.db.execute("SELECT key, value FROM objective_counts").fetchall()

    def parked(self) -> list[bytes]:
        return [value for (value,) in self.db.execute("SELECT value FROM parked")]

    def outbox(self, after: int = 0) -> tuple[list[Record], int]:
        """The records that are neither delivered nor parked, and the position of the last."""
        rows = self.db.execute("SELECT id, record FROM outbox WHERE id > ? ORDER BY id", (after,)).fetchall()
        return [decode_record(record) for _, record in rows], rows[-1][0] if rows else 0

    def cursor(self, name: str) -> int:
        row = self.db.execute("SELECT position FROM cursors WHERE name = ?", (name,)).fetchone()
        return int(row[0]) if row else 0

    def save(self, commit: Commit) -> None:
        # A bare heartbeat promises nobody anything. If a power cut takes it, the gap is only seen as longer.
        with self.transaction(durable=bool(commit.entries or commit.records)) as db:
            if commit.entries:
                entries = _encode_lines(commit.entries)
                row = db.execute(
                    "INSERT INTO log VALUES (max(?, coalesce((SELECT max(position) FROM log), 0) + 1), ?, ?)",
                    (commit.received * POSITIONS_A_MILLISECOND, commit.received, entries),
                ).lastrowid
                if commit.calls and row:
                    index_calls(db, row, commit.received, entries, commit.calls)
            self._view.write_state(commit.changes)
            self._view.write_records(commit.records)
            for entry, revision in commit.revisions:
                self._view.write_rules(entry, revision)
            if commit.refused is not None:
                self._view.write_refused(commit.refused)
            self._put("objective_counts", commit.counts)
            if commit.outgoing:
                db.executemany("INSERT INTO outbox VALUES (NULL, ?)", [(encode_record(r),) for r in commit.outgoing])
                (commit.position,) = db.execute("SELECT last_insert_rowid()").fetchone()

    def save_progress(self, progress: Progress) -> None:
        """If a power cut takes this, the actions are delivered again under the same ids."""
        with self.transaction(durable=False) as db:
            self._put("parked", [(change.key, change.value) for change in progress.changes])
            self._view.write_deliveries((r.scope, r.run, r.time, encode_result(r)) for r in progress.results)
            db.executemany("DELETE FROM outbox WHERE id <= ?", [(last,) for last in progress.positions.values()])

    def save_cursor(self, name: str, position: int) -> None:
        with self.transaction(durable=False) as db:
            db.execute("INSERT OR REPLACE INTO cursors VALUES (?, ?)", (name, position))

    def probe(self) -> None:
        """Raises unless a commit of some size can be made."""
        with self.transaction(durable=True) as db:
            db.execute("INSERT INTO probe VALUES (randomblob(?))", (PROBE_BYTES,))
        with self.transaction(durable=False) as db:
            db.execute("DELETE FROM probe")

    @contextmanager
    def transaction(self, *, durable: bool) -> Iterator[sqlite3.Connection]:
        """One that is not `durable` is just as atomic, and reaches the disk with the next one that is."""
        db = self.db
        if not durable:
            db.execute("PRAGMA synchronous = NORMAL")
        try:
            db.execute("BEGIN IMMEDIATE")
            yield db
            db.execute("COMMIT")
        finally:
            db.rollback()
            if not durable:
                db.execute("PRAGMA synchronous = FULL")

    def _put(self, table: str, changes: Sequence[tuple[str, bytes | None]]) -> None:
        for key, value in changes:
            if value is None:
                self.db.execute(f"DELETE FROM {table} WHERE key = ?", (key,))
            else:
                self.db.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", (key, value))
