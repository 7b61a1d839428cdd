"""Calls to someone else's code, which may never return."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from keystate.messages.threads import in_daemon_thread

T = TypeVar("T")

MOST_HANGING = 32
HANGING = f"{MOST_HANGING} earlier calls of it are still hanging"


class BlockingCalls:
    """Gives each call a thread of its own, so that the caller's time-out holds and no other work waits behind it."""

    def __init__(self) -> None:
        self._hanging: set[asyncio.Future[Any]] = set()

    @property
    def exhausted(self) -> bool:
        """A thread cannot be stopped, so no more should be started until some of the abandoned ones return."""
        return len(self._hanging) >= MOST_HANGING

    async def call(self, work: Callable[[], T]) -> T:
        call = in_daemon_thread(work)
        try:
            return await asyncio.shield(call)
        except asyncio.CancelledError:
            self._hanging.add(call)
            call.add_done_callback(self._returned_late)
            raise

    def _returned_late(self, call: asyncio.Future[Any]) -> None:
        self._hanging.discard(call)
        if not call.cancelled():
            call.exception()  # Marks it as seen.
