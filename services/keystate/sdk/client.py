"""An agent's connection to keystate."""

import os
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar
from weakref import WeakValueDictionary

from keystate.sdk.durations import Duration, seconds
from keystate.sdk.runs.async_run import AsyncRun
from keystate.sdk.runs.base_run import BaseRun, run_id
from keystate.sdk.runs.inbox import Inbox
from keystate.sdk.runs.run import Run
from keystate.sdk.transport.channel import Channel
from keystate.sdk.transport.link import Sink
from keystate.sdk.transport.outbox import Stats
from keystate.sdk.transport.session import Session
from keystate.sdk.transport.waiting import ON_LOOP, Workers

if TYPE_CHECKING:
    from ssl import SSLContext

DEFAULT_URL = "http://127.0.0.1:8470"
R = TypeVar("R", bound=BaseRun)


class BaseClient(Generic[R]):
    _run_type: type[R]

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        agent: str | None = None,
        timeout: Duration = 10,
        patience: Duration = 1,
        buffer: int = 10_000,
        exit_timeout: Duration = 5,
        tls: "SSLContext | None" = None,
        kafka: str | Mapping[str, Any] | None = None,
    ) -> None:
        """Makes no connection yet, so an agent starts even while keystate is down.

        Args:
            url: keystate's address; by default KEYSTATE_URL, else the embedded server on this machine.
            token: by default KEYSTATE_TOKEN.
            agent: the name that runs speak as, unless they are given another.
            timeout: how long a gate keeps trying before it refuses.
            patience: how long a checkpoint waits for keystate before it goes by what it knows.
            buffer: how many events may wait to be sent.
            exit_timeout: how long closing, or the end of the process, waits for them.
            tls: for a private authority or a client certificate.
            kafka: sends buffered events to Kafka: `host:port`, or `AIOKafkaProducer`'s options and a `topic`.
        """
        from keystate.sdk.transport.http import HttpLink

        if buffer < 1:
            raise ValueError("`buffer` must have room for at least one event")
        url = url or os.environ.get("KEYSTATE_URL") or DEFAULT_URL
        session = Session(
            HttpLink(url, token or os.environ.get("KEYSTATE_TOKEN"), tls),
            _kafka_sink(kafka) if kafka else None,
            timeout=seconds(timeout),
            patience=seconds(patience),
            buffer=buffer,
            exit_timeout=seconds(exit_timeout),
        )
        self._attach(session, agent)

    @classmethod
    def _over(cls, session: Session, agent: str | None) -> Self:
        """A client with another way to keystate than HTTP, for the pytest fixture."""
        client = cls.__new__(cls)
        client._attach(session, agent)
        return client

    def _attach(self, session: Session, agent: str | None) -> None:
        self._session = session
        self._agent = agent
        self._inboxes = _Inboxes(session)

    def start(
        self,
        scope: str,
        id: str | None = None,  # noqa: A002
        *,
        agent: str | None = None,
        invariants: Mapping[str, Any] | None = None,
        labels: Mapping[str, Any] | None = None,
        again: bool = True,
    ) -> R:
        """Starts a run, or takes it up again after a restart. A `with` block ends it, as a failure on an exception.

        With `again`, a run that failed or was abandoned is reopened as its next attempt.
        """
        run = self._run_type(self._inboxes.of(scope, run_id(id)), agent or self._agent, owned=True)
        run._start(invariants=invariants, labels=labels, again=again)
        return run

    def join(self, scope: str, id: str, *, agent: str | None = None) -> R:  # noqa: A002
        """Takes part in a run that someone else starts and ends. A `with` block only limits its handlers' life."""
        return self._run_type(self._inboxes.of(scope, str(id)), agent or self._agent)

    @property
    def stats(self) -> Stats:
        return self._session.stats

    def _flush(self, timeout: Duration | None) -> bool:
        return self._session.flush(self._session.timeout if timeout is None else seconds(timeout))


class Client(BaseClient[Run]):
    """Make one for the process: threads may share it, and it survives a fork."""

    _run_type = Run

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def flush(self, timeout: Duration | None = None) -> bool:
        """Waits for what is buffered to be sent, and says whether it was in time."""
        return self._flush(timeout)

    def close(self) -> None:
        """Stops the handlers and sends what is buffered. The end of the process does the same."""
        self._session.close()


class AsyncClient(BaseClient[AsyncRun]):
    """A `Client` for `asyncio`."""

    _run_type = AsyncRun

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def flush(self, timeout: Duration | None = None) -> bool:
        """See `Client.flush`."""
        return await ON_LOOP.call(self._session.workers, lambda _: self._flush(timeout))

    async def close(self) -> None:
        """See `Client.close`."""
        await ON_LOOP.call(Workers(1, "keystate-close"), lambda _: self._session.close())


class _Inboxes:
    """One inbox for each run, however often it is joined, so that no action is handled twice."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._inboxes: WeakValueDictionary[tuple[str, str], Inbox] = WeakValueDictionary()
        self._lock = threading.RLock()
        session.members.add(self)

    def of(self, scope: str, run: str) -> Inbox:
        with self._lock:
            inbox = self._inboxes.get((scope, run))
            if inbox is None:
                inbox = self._inboxes[scope, run] = Inbox(Channel(self._session, str(scope), run), self.of)
            return inbox

    def close(self) -> None:
        """Each inbox is a member of the session, and is closed by it."""

    def forked(self) -> None:
        self._lock = threading.RLock()


def _kafka_sink(settings: str | Mapping[str, Any]) -> Sink:
    try:
        from keystate.sdk.transport.kafka import KafkaSink
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("Reporting over Kafka needs keystate's 'kafka' extra", name=error.name) from None
    return KafkaSink(settings)
