"""The API's SQLite view on disk. It is a cache of the topics, stored with how far it has read each of them."""

import asyncio
import fcntl
import itertools
import logging
import os
import sqlite3
import stat
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import NamedTuple, TypeVar

from keystate.history import expiry
from keystate.history.schema import create_view
from keystate.history.view import View
from keystate.history.writer import ViewWriter
from keystate.messages.times import HOUR
from keystate.runtime.cluster.client.connection import Kafka, Place
from keystate.runtime.cluster.client.reader import Message, reading
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.process import now

log = logging.getLogger(__name__)

T = TypeVar("T")

_VERSION = 4
"""A view of any other version is built again."""
_PRUNE_EVERY = 60_000
_STATE_GOOD_FOR = HOUR
"""Kafka keeps a deletion in a compacted topic for a day by default. A reader that is away longer would miss it."""
_SCHEMA = """
-- The last message that was read tells this topic from another of its name. `notes` is the reader's own.
CREATE TABLE offsets (
    topic TEXT NOT NULL, number INTEGER NOT NULL, next INTEGER NOT NULL, saved INTEGER NOT NULL,
    last_offset INTEGER, last_timestamp INTEGER, notes BLOB, PRIMARY KEY (topic, number)
);
-- The messages of the state topic that belong to no run: rules, clocks and positions.
CREATE TABLE partition_state (
    number INTEGER NOT NULL, offset INTEGER NOT NULL, timestamp INTEGER NOT NULL, key BLOB NOT NULL, value BLOB,
    PRIMARY KEY (number, key)
);
"""
_SAVE_OFFSET = """
    INSERT INTO offsets VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE SET next = ?3, saved = ?4,
    last_offset = coalesce(?5, last_offset), last_timestamp = coalesce(?6, last_timestamp), notes = ?7"""


class Bookmark(NamedTuple):
    """How far the view has read one partition."""

    next: int
    saved: int
    last_offset: int | None
    last_timestamp: int | None
    notes: bytes | None


class PartitionState(NamedTuple):
    number: int
    offset: int
    timestamp: int
    key: bytes
    value: bytes | None


class Cache:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="view")
        self.view = View(path)
        try:
            self._open()
        except sqlite3.DatabaseError as error:
            self._start_afresh(str(error))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self.view.close()
        self._db.close()

    async def fit(self, kafka: Kafka) -> None:
        """Drops what cannot be resumed from these topics. Call it before anything is read or written."""
        marks = await self.bookmarks()
        if any(place.name == "state" and mark.saved < now() - _STATE_GOOD_FOR for place, mark in marks.items()):
            forget = "DELETE FROM state; DELETE FROM partition_state; DELETE FROM offsets WHERE topic = 'state'"
            await self.write(lambda _: [self._db.execute(statement) for statement in forget.split(";")])
            marks = await self.bookmarks()
        if reason := await _misfit(kafka, marks):
            self._start_afresh(reason)

    async def bookmarks(self) -> dict[Place, Bookmark]:
        rows = await self.write(lambda _: self._db.execute("SELECT * FROM offsets").fetchall())
        return {Place(topic, number): Bookmark(*mark) for topic, number, *mark in rows}

    async def partition_state(self) -> list[PartitionState]:
        query = "SELECT * FROM partition_state ORDER BY number, offset"
        return await self.write(lambda _: [PartitionState(*row) for row in self._db.execute(query)])

    def save_offset(self, place: Place, position: int, messages: list[Message], notes: bytes | None = None) -> None:
        """Within the `write` that stores what came of the messages, as is `save_partition_state`."""
        last = (messages[-1].offset, messages[-1].timestamp) if messages else (None, None)
        self._db.execute(_SAVE_OFFSET, (*place, position, now(), *last, notes))

    def save_partition_state(self, rows: list[PartitionState]) -> None:
        self._db.executemany("INSERT OR REPLACE INTO partition_state VALUES (?, ?, ?, ?, ?)", rows)

    async def write(self, change: Callable[[ViewWriter], T]) -> T:
        """One transaction, off the event loop."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._transact, change)
        except sqlite3.OperationalError as error:
            raise Halt(
                f"Cannot write the API's view in {self._path.parent}: {error}. Nothing is lost. Make room, "
                "give another folder with --data, or shorten this service's --retention."
            ) from None
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_CORRUPT:
                raise
            self._path.unlink(missing_ok=True)
            raise Halt(f"The API's view in {self._path.parent} was damaged. The next start builds it again.") from None

    async def prune(self, retention: int) -> None:
        while True:
            await asyncio.sleep(min(_PRUNE_EVERY, retention) / 1000)
            await self.drop_before(max(0, now() - retention))

    async def drop_before(self, before: int) -> None:
        cursor: int | None = 0

        def drop_runs(_: ViewWriter) -> int | None:
            return expiry.expire_runs(self._db, before, cursor or 0)[1]

        def drop_old_part(scope: str, run: str, count: int, _: ViewWriter) -> None:
            if not expiry.expire_remnant(self._db, scope, run, before) and count > expiry.MOST_OLD:
                while expiry.trim_run(self._db, scope, run, before):
                    self._db.commit()

        while cursor is not None:
            cursor = await self.write(drop_runs)
        for (scope, run), count in (await self.write(lambda _: expiry.old_history(self._db, before))).items():
            await self.write(partial(drop_old_part, scope, run, count))
        while await self.write(lambda _: expiry.expire_rejections(self._db, before)):
            pass
        await self.write(lambda _: expiry.expire_notes(self._db, before))

    def _open(self) -> None:
        is_new = not self._path.exists()
        self._db = sqlite3.connect(self._path, check_same_thread=False)
        self._writer = ViewWriter(self._db)
        self._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL")
        if is_new:
            create_view(self._db)
            self._db.executescript(f"{_SCHEMA} PRAGMA user_version = {_VERSION}")
        elif self._db.execute("PRAGMA user_version").fetchone() != (_VERSION,):
            raise sqlite3.DatabaseError("another version of keystate made it")

    def _start_afresh(self, reason: str) -> None:
        log.warning("building the view again", extra={"reason": reason})
        self._db.close()
        for ending in ("-wal", "-shm", ""):
            Path(f"{self._path}{ending}").unlink(missing_ok=True)
        self._open()

    def _transact(self, change: Callable[[ViewWriter], T]) -> T:
        with self._db:
            return change(self._writer)


async def _misfit(kafka: Kafka, marks: Mapping[Place, Bookmark]) -> str | None:
    """Why the topics are not those that the view was made from, or do not reach back to where it stopped."""
    lasts: dict[Place, int] = {}
    for place, mark in marks.items():
        if place.number >= kafka.partitions:
            return "the cluster has fewer partitions"
        start, end = await asyncio.gather(kafka.start_of(place), kafka.end_of(place))
        if not start <= mark.next <= end:
            return f"{kafka.settings.named(place.name)} has no offset {mark.next} in partition {place.number}"
        if mark.last_offset is not None and mark.last_offset >= start:
            lasts[place] = mark.last_offset
    if not lasts:
        return None
    async with reading(kafka, lasts) as reader:
        while lasts:
            fetched = await reader.read(0.02)
            for place, offset in list(lasts.items()):
                if place not in fetched and not reader.caught_up({place: offset + 1}):
                    continue
                del lasts[place]
                found = next((message for message in fetched.get(place, ()) if message.offset == offset), None)
                compacted = found is None and place.name == "state"
                if not compacted and (found is None or found.timestamp != marks[place].last_timestamp):
                    return f"{kafka.settings.named(place.name)} is not the topic that it was made from"
    return None


@contextmanager
def open_cache(folder: Path | None, prefix: str) -> Iterator[Cache]:
    """In the first of this cluster's folders within `folder` that no other process holds."""
    folder = folder or Path(gettempdir())
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            candidates = (folder / f"keystate-view-{prefix}-{number}" for number in itertools.count())
            own = next(candidate for candidate in candidates if _claim(candidate, stack))
        except OSError as error:
            raise Halt(f"--data (or KEYSTATE_DATA): cannot write in {folder}: {error.strerror}.") from None
        yield stack.enter_context(closing(Cache(own / "view.db")))


def _claim(folder: Path, stack: ExitStack) -> bool:
    """In a shared temporary folder, the name may be another user's."""
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        return False
    descriptor = os.open(folder, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
