"""The things that the SDK asks of keystate. HTTP provides them, and so does the pytest fixture."""

import random
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

Json = dict[str, Any]
RunKey = tuple[str, str]
"""A scope and a run."""


def records_query(after: Mapping[RunKey, int], kinds: Sequence[str]) -> Json:
    return {"runs": [{"scope": scope, "run": run, "after": seq} for (scope, run), seq in after.items()], "kinds": kinds}


class LinkError(Exception):
    """A request failed. Without a `status` there was no answer, so it may have been carried out."""

    def __init__(self, reason: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after = retry_after

    @property
    def passing(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500

    def pause(self, failures: int) -> float:
        """How long to wait before trying again. The jitter keeps a fleet from coming back all at once."""
        return max(self.retry_after, min(0.05 * 2.0 ** min(failures, 10), 3) * random.uniform(0.5, 1))


class Stop(threading.Event):
    """Tells a thread to give up, even while it waits on a socket."""

    _interrupt: Callable[[], None] | None = None

    def set(self) -> None:
        super().set()
        if interrupt := self._interrupt:
            interrupt()

    @contextmanager
    def interrupting(self, interrupt: Callable[[], None]) -> Iterator[None]:
        self._interrupt = interrupt
        try:
            if self.is_set():
                interrupt()
            yield
        finally:
            self._interrupt = None


@dataclass(slots=True)
class Query:
    """A request for records that goes with a batch of events, and so needs no round trip of its own."""

    body: Json
    sent: threading.Event = field(default_factory=threading.Event)
    answer: Future[tuple[list[Json], float] | None] = field(default_factory=Future)
    """The records and when they came, or None if the batch could not bring them."""
    last_event: int = 0


class Sink(Protocol):
    def post(self, events: Sequence[bytes], *, wait: bool, timeout: float, follow: Query | None = None) -> Json:
        """The answer of `POST /v1/events`: `rejected`, and with `wait` the `records`.

        With `follow`, the answer may have its records too, as `followed`.
        """

    def close(self) -> None: ...

    def forked(self) -> None:
        """Lets go of all that belongs to the parent process."""


class Link(Sink, Protocol):
    def standing(self, scope: str, run: str, timeout: float) -> Json | None: ...

    def received(self, scope: str, run: str, edge: str, timeout: float) -> Json | None: ...

    def records(
        self, after: Mapping[RunKey, int], kinds: Sequence[str], wait: float, stop: Stop, timeout: float
    ) -> tuple[list[Json], bool]:
        """A page of the runs' later records of these kinds, and whether there may be more.

        If there are none, it waits up to `wait` for an action.
        """
