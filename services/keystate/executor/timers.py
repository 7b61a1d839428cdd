"""At most one due time for each key."""

import heapq
from collections.abc import Iterator


class Timers:
    def __init__(self) -> None:
        self._due: dict[str, int] = {}
        self._heap: list[tuple[int, str]] = []

    def set(self, key: str, due: int) -> None:
        if self._due.get(key) == due:
            return
        self._due[key] = due
        heapq.heappush(self._heap, (due, key))
        # Cancelled entries stay in the heap, and most would not reach its top for a day.
        if len(self._heap) > 2 * len(self._due) + 1000:
            self._heap = sorted((due, key) for key, due in self._due.items())

    def cancel(self, key: str) -> None:
        self._due.pop(key, None)

    @property
    def next(self) -> int | None:
        while self._heap:
            due, key = self._heap[0]
            if self._due.get(key) == due:
                return due
            heapq.heappop(self._heap)
        return None

    def expired(self, now: int) -> Iterator[str]:
        while (due := self.next) is not None and due <= now:
            _, key = heapq.heappop(self._heap)
            del self._due[key]
            yield key


def earliest(*times: int | None) -> int | None:
    return min((time for time in times if time is not None), default=None)
