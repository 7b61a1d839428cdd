"""When a tick or a mark may say that its writer has caught up."""

import asyncio
import time
from contextlib import suppress

from keystate.runtime.cluster.client.connection import PASSING, Kafka, Place

_LOOK_AGAIN = 0.02
_HURRIED_BEAT = 0.25
_LONGEST_ASK = 2.0


class CatchUp:
    """Once a beat it takes the end of the log, and waits for the reader to pass that.

    Waiting until the position equals the end would not do: under load it never does.
    """

    def __init__(self, kafka: Kafka, place: Place) -> None:
        self._kafka = kafka
        self._place = place
        self.hurry = False
        """Ticks have work to do, so the next need not wait for its beat."""
        self._longest = kafka.settings.gap / 1000
        self._end: int | None = None
        self._asked_at = float("-inf")

    @property
    def _beat(self) -> float:
        return min(_HURRIED_BEAT, self._kafka.settings.beat) if self.hurry else self._kafka.settings.beat

    @property
    def wait(self) -> float:
        """The seconds until `passed` has to be asked again, if no message comes."""
        return _LOOK_AGAIN if self._end is not None else max(0.001, self._asked_at + self._beat - time.monotonic())

    async def passed(self, position: int) -> bool:
        """True at most once a beat: all that was in the log a short while ago lies below `position`."""
        if time.monotonic() - self._asked_at >= (self._beat if self._end is None else self._longest):
            self._end, self._asked_at = None, time.monotonic()
            with suppress(*PASSING):
                async with asyncio.timeout(_LONGEST_ASK):
                    self._end = await self._kafka.end_of(self._place)
        if self._end is None or position < self._end:
            return False
        self._end = None
        # An answer that is older than a gap vouches for nothing: we may have been frozen since.
        return time.monotonic() - self._asked_at <= self._longest
