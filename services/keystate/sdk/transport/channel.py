"""One process's conversation with keystate about one run. Each request blocks; an async run makes it in a worker."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from keystate.sdk.errors import Refused, Unreachable
from keystate.sdk.runs.mirror import Mirror
from keystate.sdk.runs.siblings import Siblings
from keystate.sdk.transport.follower import Ahead
from keystate.sdk.transport.link import Json, Stop
from keystate.sdk.transport.session import Session


class Channel:
    def __init__(self, session: Session, scope: str, run: str) -> None:
        self.session = session
        self.scope = scope
        self.run = run
        self.mirror = Mirror()
        self.lock = threading.RLock()
        """Guards the mirror."""
        self.stages_entered = 0
        self.acting: dict[object, str] = {}
        """The effects that this process is carrying out right now."""
        self.is_owned = False
        """This process has started the run, and is still working on it."""
        self.owner: str | None = None
        self.waits: dict[str | None, str | None] = {}
        """The reason of each wait that this process has begun, and the agent that it spoke as."""
        self.planned: set[str] = set()
        """The effects that `plan` has left for a person to decide."""
        self.siblings = Siblings()
        self.on_news: Callable[[], object] | None = None
        self.ahead: Ahead | None = None
        self._news: Future[None] | None = None
        self._repeats_read = 0
        self._last_on_kafka: tuple[str, bytes] | None = None

    def forked(self) -> None:
        self.lock = threading.RLock()
        self.ahead = self._news = None
        self._last_on_kafka = None

    def line(self, event: Json, agent: str | None) -> bytes:
        self.ahead = None  # It cannot show what this event causes.
        event["scope"] = self.scope
        event["run"] = self.run
        if agent is not None:
            event["agent"] = agent
        return self.session.line(event)

    def tell(self, event: Json, agent: str | None, vital: bool = True) -> None:
        line = self.line(event, agent)
        self.session.reports.put(line, vital)
        if self.session.kafka:
            self._last_on_kafka = event["id"], line

    def suspend(self, reason: str | None, agent: str | None, until: object = None) -> None:
        # The next `start` ends only the waits of its own agent.
        agent = self.owner if self.is_owned else agent
        if reason not in self.waits or until is not None:
            self.waits[reason] = agent
            self.tell({"type": "wait", "status": "started", "reason": reason, "until": until}, agent)

    def go_on(self, reason: str) -> None:
        with suppress(KeyError):
            self.tell({"type": "wait", "status": "over", "reason": reason}, self.waits.pop(reason))

    def ask(self, event: Json, agent: str | None, stop: Stop, deadline: float | None = None) -> Json:
        """The gate's answer, given after all that this process had reported."""
        deadline = deadline or time.monotonic() + self.session.timeout
        self.drain(deadline, stop)
        return self.gate(self.line(event, agent), stop, deadline)

    def gate(self, line: bytes, stop: Stop, deadline: float | None = None) -> Json:
        link = self.session.link
        answer = self.session.persist(lambda left: link.post([line], wait=True, timeout=left), stop, deadline)
        if rejected := answer.get("rejected"):
            raise Refused(f"keystate rejected the request: {rejected[0]['reason']}")
        gates: list[Json] = [record for record in answer.get("records", ()) if record.get("kind") == "gate"]
        if not gates:
            raise Refused("keystate took the request, but gave no answer from a gate")
        return gates[-1]

    def drain(self, deadline: float, stop: Stop) -> None:
        last = self._last_on_kafka
        if last:
            # That Kafka has a report does not mean that the engine has. A repeat gives a record, which shows it.
            self.session.reports.put(last[1], vital=True)
        if not self.session.flush(max(deadline - time.monotonic(), 0)):
            why = self.session.reports.failure or self.session.direct.failure or "it was too slow"
            raise Unreachable(f"keystate has not taken the events that came before: {why}")
        if last:
            self._await_record_of(last[0], deadline, stop)
            if self._last_on_kafka is last:
                self._last_on_kafka = None

    def standing(self, stop: Stop, deadline: float | None = None) -> Json | None:
        return self.session.persist(partial(self.session.link.standing, self.scope, self.run), stop, deadline)

    def records(self, after: int, kinds: Sequence[str], stop: Stop, deadline: float | None = None) -> list[Json]:
        key = self.scope, self.run
        return self.session.records({key: after}, kinds, stop, deadline).get(key, [])

    def news(self) -> Future[None]:
        """Done when the mirror next changes. Take it before looking at the mirror, and no change is missed."""
        with self.lock:
            self._news = self._news or Future()
            return self._news

    def learn(self, records: Sequence[Json]) -> None:
        with self.lock:
            seq = self.mirror.seq
            for record in records:
                self.mirror.read(record)
            self.mirror.forget_old_news()
            if self.on_news:
                self.on_news()
            if self._news and self.mirror.seq != seq:
                news, self._news = self._news, None
                news.set_result(None)

    def _await_record_of(self, event: str, deadline: float, stop: Stop) -> None:
        while True:
            for record in self.records(self._repeats_read, ("ignored", "verdict"), stop, deadline):
                if record.get("event") == event:
                    self._repeats_read = record["seq"] - 1
                    return
            if stop.wait(0.05) or time.monotonic() > deadline:
                raise Unreachable(
                    "keystate has not judged the run's latest event from Kafka. "
                    "Either its collector is behind, or it rejected that event: see `keystate rejected`"
                )
