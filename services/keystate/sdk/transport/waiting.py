"""All that waits is written once, as a coroutine that is given a `Waiter`.

With `ON_LOOP` it is awaited, and holds no thread while it waits. With `BLOCKING` it never suspends, so `block` runs it
to its end without an event loop. `asyncio` is imported only by those who use it.
"""

import inspect
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Protocol, TypeVar, cast

from keystate.sdk.transport.link import Stop

T = TypeVar("T")


class Workers:
    """A bounded pool whose threads last only while there is work, and do not hold up the end of the process."""

    def __init__(self, most: int, name: str) -> None:
        self._free = most
        self._name = name
        self._jobs: deque[Callable[[], object]] = deque()
        self._lock = threading.Lock()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()

        def run() -> None:
            try:
                outcome.set_result(job())
            except BaseException as error:  # noqa: BLE001 - whoever waits raises it again.
                outcome.set_exception(error)

        with self._lock:
            self._jobs.append(run)
            if self._free:
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
                self._free -= 1
        return outcome

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._jobs:
                    self._free += 1
                    return
                job = self._jobs.popleft()
            job()


class Waiter(Protocol):
    async def wait(self, future: Future[Any], timeout: float | None) -> None:
        """Returns when the future is done or the time is up."""

    async def call(self, workers: Workers, request: Callable[[Stop], T], undo: Callable[[T], None] | None = None) -> T:
        """Makes a blocking request. A cancelled one is told to stop, and should it succeed all the same, undone."""


class _Blocking:
    async def wait(self, future: Future[Any], timeout: float | None) -> None:
        with suppress(TimeoutError):
            future.exception(timeout)

    async def call(self, workers: Workers, request: Callable[[Stop], T], undo: Callable[[T], None] | None = None) -> T:
        return request(Stop())


class _OnLoop:
    async def wait(self, future: Future[Any], timeout: float | None) -> None:
        import asyncio

        if future.done():
            return
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(woken.set)

        future.add_done_callback(wake)
        timer = None if timeout is None else loop.call_later(timeout, woken.set)
        try:
            await woken.wait()
        finally:
            if timer:
                timer.cancel()

    async def call(self, workers: Workers, request: Callable[[Stop], T], undo: Callable[[T], None] | None = None) -> T:
        stop = Stop()
        outcome = workers.submit(lambda: request(stop))

        def tidy(_: object) -> None:
            if undo and outcome.exception() is None:
                threading.Thread(target=undo, args=(outcome.result(),), name="keystate-undo").start()

        try:
            await self.wait(outcome, None)
        except BaseException:
            stop.set()
            outcome.add_done_callback(tidy)
            raise
        return outcome.result()


BLOCKING: Waiter = _Blocking()
ON_LOOP: Waiter = _OnLoop()


def block(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that was given `BLOCKING`."""
    try:
        work.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    work.close()
    raise TypeError("Something async was called from code that blocks. An async handler needs a run of an AsyncClient")


async def resolved(result: Any) -> Any:
    return await result if inspect.isawaitable(result) else result
