"""The API's SQLite view. It is a cache: made afresh from the topics at each start, and kept within `retention`."""

import asyncio
import fcntl
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import TypeVar

from keystate.history import expiry
from keystate.history.schema import create_view
from keystate.history.view import View
from keystate.history.writer import ViewWriter
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.process import now

T = TypeVar("T")

_PRUNE_EVERY = 60_000
_PREFIX, _FILE = "keystate-view-", "view.db"


class Cache:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._db = sqlite3.connect(path, check_same_thread=False)
        self._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF")
        create_view(self._db)
        self._writer = ViewWriter(self._db)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="view")
        self.view = View(path)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self.view.close()
        self._db.close()

    async def write(self, change: Callable[[ViewWriter], T]) -> T:
        """One transaction, off the event loop."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._transact, change)
        except sqlite3.OperationalError as error:
            raise Halt(
                f"Cannot write the API's view in {self._path.parent}: {error}. Nothing is lost. Make room, "
                "give another folder with --data, or shorten this service's --retention."
            ) from None

    async def prune(self, retention: int) -> None:
        while True:
            await asyncio.sleep(min(_PRUNE_EVERY, retention) / 1000)
            await self._drop_before(max(0, now() - retention))

    async def _drop_before(self, before: int) -> None:
        cursor: int | None = 0

        def drop_runs(_: ViewWriter) -> int | None:
            return expiry.expire_runs(self._db, before, cursor or 0)[1]

        while cursor is not None:
            cursor = await self.write(drop_runs)
        while await self.write(lambda _: expiry.expire_rejections(self._db, before)):
            pass
        await self.write(lambda _: expiry.expire_notes(self._db, before))

    def _transact(self, change: Callable[[ViewWriter], T]) -> T:
        with self._db:
            return change(self._writer)


@contextmanager
def open_cache(folder: Path | None) -> Iterator[Cache]:
    """In a folder of its own within `folder`, so that it can never overwrite anything."""
    folder = folder or Path(gettempdir())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        temporary = TemporaryDirectory(prefix=_PREFIX, dir=folder)
    except OSError as error:
        raise Halt(f"--data (or KEYSTATE_DATA): cannot write in {folder}: {error.strerror}.") from None
    _remove_orphans(folder)
    with temporary as own, _locked(Path(own)), closing(Cache(Path(own) / _FILE)) as cache:
        yield cache


def _remove_orphans(folder: Path) -> None:
    """A process that was killed leaves its view behind, and one that is killed again and again would fill the disk."""
    for view in list(folder.glob(f"{_PREFIX}*/{_FILE}")):
        with suppress(OSError), _locked(view.parent):
            shutil.rmtree(view.parent)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
