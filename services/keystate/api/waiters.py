"""The long polls that are open, by run."""

import asyncio
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from keystate.messages.records import ActionRecord, Record


class Waiters:
    """Use it only on the event loop."""

    def __init__(self) -> None:
        self.closed = False
        self._by_run: dict[tuple[str | None, str | None], set[asyncio.Future[None]]] = {}

    def __len__(self) -> int:
        return len(set().union(*self._by_run.values()))

    async def wait(self, scope: str, run: str, seconds: float) -> None:
        """Returns when the run has a new action, the time is up, or the server drains.

        It is listening before it first yields, so nothing can slip in after the caller's last look at the view.
        """
        if self.closed:
            return
        with self.listening([(scope, run)]) as woken:
            await asyncio.wait([woken], timeout=seconds)

    @contextmanager
    def listening(self, runs: Collection[tuple[str, str]]) -> Iterator[asyncio.Future[None]]:
        """Gives what is done once any of these runs has a new action, or the server drains."""
        woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        for key in runs:
            self._by_run.setdefault(key, set()).add(woken)
        try:
            yield woken
        finally:
            for key in set(runs):
                self._by_run[key].discard(woken)
                if not self._by_run[key]:
                    del self._by_run[key]

    def wake(self, records: Iterable[Record]) -> None:
        """Call it once the view has these records."""
        if self._by_run:
            for record in records:
                if type(record) is ActionRecord:
                    _release(self._by_run.get((record.scope, record.run), ()))

    def wake_all(self) -> None:
        for waiting in self._by_run.values():
            _release(waiting)

    def close(self) -> None:
        self.closed = True
        self.wake_all()


def _release(waiting: Iterable[asyncio.Future[None]]) -> None:
    for woken in waiting:
        if not woken.done():
            woken.set_result(None)
