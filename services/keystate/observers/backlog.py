"""The work that an observer has read and not yet scored, and how far the stream is therefore dealt with."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

MOST_WAITING = 1000


@dataclass(slots=True, eq=False)
class Job:
    run: str
    report_id: str
    event: Mapping[str, Any]


@dataclass(slots=True)
class _Page:
    next: str
    runs: set[str] = field(default_factory=set)
    """Those whose latest work is in this page, and is not yet dealt with."""


class Backlog:
    """It holds only each run's latest work: a score of what has been redone since would blame the agent for it."""

    def __init__(self, on_position: Callable[[str], None]) -> None:
        self._on_position = on_position
        self._changed = threading.Condition()
        self._latest: dict[str, tuple[Job, _Page]] = {}
        self._busy: set[str] = set()
        self._pages: deque[_Page] = deque()
        self._behind = self._closed = False

    def add(self, jobs: Iterable[Job], next_: str, *, more: bool) -> None:
        """Takes a page of the stream, and returns once there is room for another."""
        with self._changed:
            self._pages.append(page := _Page(next_))
            for job in jobs:
                if job.run in self._latest:
                    self._latest[job.run][1].runs.discard(job.run)
                self._latest[job.run] = job, page
                page.runs.add(job.run)
            self._behind = more
            self._advance()
            self._changed.wait_for(lambda: len(self._latest) < MOST_WAITING or self._closed)

    def take(self) -> Job | None:
        """Waits for a job. None once it is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._ready())
            if job := None if self._closed else self._ready():
                self._busy.add(job.run)
            return job

    def is_latest(self, job: Job) -> bool:
        with self._changed:
            return self._latest[job.run][0] is job

    def finish(self, job: Job) -> None:
        with self._changed:
            self._busy.remove(job.run)
            if self.is_latest(job):
                self._latest.pop(job.run)[1].runs.remove(job.run)
            self._advance()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _ready(self) -> Job | None:
        if self._behind and len(self._latest) < MOST_WAITING:
            return None  # The pages still to come may hold later work.
        return next((job for job, _ in self._latest.values() if job.run not in self._busy), None)

    def _advance(self) -> None:
        position = None
        while self._pages and not self._pages[0].runs:
            position = self._pages.popleft().next
        if position and not self._closed:
            self._on_position(position)
        self._changed.notify_all()
