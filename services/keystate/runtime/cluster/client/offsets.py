"""How far the collector, the executor and the recorder have read.

A group's offsets expire and can be deleted, and they do not say which topic of that name they belong to. So a copy is
kept in the parked topic, with the time of the last message. The group's offset comes first, so that it can be reset.
"""

import asyncio
import logging
import math
import time
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from keystate.messages.times import format_time
from keystate.runtime.cluster.client.connection import PATIENCE, Place
from keystate.runtime.cluster.client.group import Share
from keystate.runtime.cluster.client.reader import restore
from keystate.runtime.cluster.client.writer import Mail, empty_mail, writing
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.topics.position import VERSION, read_own

log = logging.getLogger(__name__)

KEY_PREFIX = b"\0offset "
_HAS_COPY = "copied"
_COPY_EVERY = 30.0
"""For the collector and the recorder, whose repeats are dropped or overwrite themselves."""


class _Copy(Struct, kw_only=True):
    version: int = VERSION
    offset: int = 0
    time: int = 0
    recreated_at: int = 0


class Offsets:
    def __init__(self, share: Share, group: str) -> None:
        self.starts: dict[Place, int | None] = {}
        self.times: dict[Place, int] = {}
        self.recreated_at: dict[Place, int] = {}
        """When each topic was last found to be a new one, or 0."""
        self._share, self._kafka, self._group = share, share.kafka, group
        self._copied_at = -math.inf
        self._copied: dict[Place, int] = {}
        self._committed: dict[Place, int] = {}

    async def load(self, place: Place) -> dict[bytes, bytes]:
        """Finds where to go on, and gives all else that its partition of the parked topic holds. Raises `Halt`."""
        kafka, parked = self._kafka, self._parked(place)
        stored, offset = await restore(kafka, parked), await self._share.committed(place)
        if raw := stored.get(self._key(place)):
            copy = read_own(raw, _Copy, kafka.settings.named("parked"))
            offset = copy.offset if offset is None else offset
        else:
            copy = _Copy()
            if place.name == "actions" and offset is not None:
                await self._check_parked_was_kept(place)
        recreated = copy.time and await kafka.begins_after(place, copy.time)
        if recreated:
            await kafka.check_topics()
            _tell_of_loss(kafka.settings.named(place.name), place.number, copy.time)
            offset, copy = 0, _Copy(recreated_at=time.time_ns() // 1_000_000)
        self.starts[place], self.times[place], self.recreated_at[place] = offset, copy.time, copy.recreated_at
        self._copied[place] = self._committed[place] = offset or 0
        if recreated:
            # Before the copy forgets the old topic: the group may still have an offset in that.
            await self._share.commit({place: 0}, "")
        if offset is not None and (recreated or not raw):
            await self._copy({place: offset}, self.times)
            await self.commit({place: offset})
        return {key: value for key, value in stored.items() if not key.startswith(KEY_PREFIX)}

    def copies(self, positions: Mapping[Place, int], times: Mapping[Place, int]) -> Mail:
        mail = empty_mail()
        for place, offset in positions.items():
            copy = _Copy(offset=offset, time=times[place], recreated_at=self.recreated_at[place])
            mail[self._parked(place)].append((self._key(place), msgspec.json.encode(copy), ()))
        return mail

    async def save(self, positions: Mapping[Place, int], times: Mapping[Place, int]) -> None:
        """Commits what has changed, and writes the copies if they are due. Call it also when nothing was read."""
        positions, times = dict(positions), dict(times)
        if positions != self._copied and time.monotonic() - self._copied_at >= _COPY_EVERY:
            # Without a time, a copy cannot show that the topic was recreated, so the next is due at once.
            self._copied, self._copied_at = positions, time.monotonic() if all(times.values()) else -math.inf
            await self._copy(positions, times)
        if positions != self._committed:
            self._committed = positions
            await self.commit(positions)

    async def _copy(self, positions: Mapping[Place, int], times: Mapping[Place, int]) -> None:
        async with writing(self._kafka, "parked") as writer:
            await writer.send(self.copies(positions, times))

    async def commit(self, positions: Mapping[Place, int]) -> None:
        """Only once there are copies."""
        async with asyncio.timeout(PATIENCE):
            await self._share.commit(positions, _HAS_COPY)

    async def _check_parked_was_kept(self, place: Place) -> None:
        if await self._kafka.offset_note(self._group, place) != _HAS_COPY:
            return
        problem = (
            f"{self._kafka.settings.named('parked')} partition {place.number} was deleted or recreated. Pages and "
            "instructions that waited in it are lost, and open pages will not be resolved"
        )
        if not self._kafka.settings.skip_lost:
            raise Halt(
                f"{problem}. Restore the topic if you can. To accept the loss, start this service once with "
                "--skip-lost."
            )
        log.error("going on past lost messages", extra={"reason": problem})

    def _parked(self, place: Place) -> Place:
        return Place("parked", place.number % self._kafka.partitions)

    def _key(self, place: Place) -> bytes:
        return KEY_PREFIX + f"{self._group} {place.name}/{place.number}".encode()


def _tell_of_loss(topic: str, number: int, read_until: int) -> None:
    reason = (
        f"{topic} partition {number} has been recreated, and is read from its beginning. Messages that the old topic "
        f"got after {format_time(read_until)} may have been deleted unread"
    )
    log.error("messages may be lost", extra={"reason": reason})
