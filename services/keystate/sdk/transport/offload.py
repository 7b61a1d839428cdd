"""The bridge between an event loop and the SDK's blocking calls. `asyncio` is imported only by those who use it."""

import inspect
import threading
from collections.abc import Callable
from contextvars import copy_context
from typing import Any, TypeVar

from keystate.sdk.transport.link import Stop

T = TypeVar("T")


async def offload(call: Callable[[Stop], T], undo: Callable[[], None] | None = None) -> T:
    """Runs a call in a thread of its own: it may wait hours for a person, and would starve a shared pool.

    If the task is cancelled the call is told to stop, and should it succeed all the same, `undo` is run.
    """
    import asyncio
    from concurrent.futures import Future

    stop = Stop()
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result(call(stop))
        except BaseException as error:  # noqa: BLE001 - it is raised again in the task.
            outcome.set_exception(error)

    def tidy(_: object) -> None:
        if undo and outcome.exception() is None:
            threading.Thread(target=undo, name="keystate-undo").start()

    threading.Thread(target=copy_context().run, args=(work,), name="keystate-call", daemon=True).start()
    try:
        return await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        stop.set()
        outcome.add_done_callback(tidy)
        raise


def on_this_loop(handler: Callable[[T], object]) -> Callable[[T], object]:
    """A handler, sync or async, as a blocking function that another thread calls to run it on the current loop."""
    import asyncio

    loop = asyncio.get_running_loop()

    async def call(argument: T) -> Any:
        result = handler(argument)
        return await result if inspect.isawaitable(result) else result

    return lambda argument: asyncio.run_coroutine_threadsafe(call(argument), loop).result()
