"""What a test holds: rules, clients, the clock, and the hands of an operator."""

import os
from pathlib import Path
from typing import Any, Literal, Self

from keystate.messages.events import Command
from keystate.messages.records import ActionRecord, Record, kind_of
from keystate.messages.standing import RunStanding
from keystate.messages.times import SECOND, parse_time
from keystate.registry.files import load_scopes
from keystate.rules import compile_scope
from keystate.sdk.client import AsyncClient, Client
from keystate.sdk.durations import Duration, seconds
from keystate.sdk.errors import Refused
from keystate.sdk.runs.base_run import BaseRun
from keystate.sdk.runs.effects import refusal
from keystate.sdk.transport.session import Session
from keystate.sdk.values import encode
from keystate.testing.local import LocalLink

_START = parse_time("2026-01-01T00:00:00Z")
_PATIENCE = 60.0


class Sandbox:
    """The real engine, with a clock that moves only when told to. Each method first takes in all that is buffered."""

    def __init__(self) -> None:
        self._link = LocalLink(_START)
        self._sessions: list[Session] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for session in self._sessions:
            session.close()

    def load(self, *paths: str | os.PathLike[str]) -> None:
        """Puts the scopes of files or folders in force."""
        self._flush()
        for scope in load_scopes(map(Path, paths)).values():
            self._link.load(scope)

    def load_text(self, text: str) -> None:
        """Puts a scope in force, given as YAML."""
        self._flush()
        self._link.load(compile_scope(text))

    def client(self, agent: str | None = None) -> Client:
        """Each client remembers nothing of the others, like an agent that has restarted."""
        return Client._over(self._session(), agent)

    def async_client(self, agent: str | None = None) -> AsyncClient:
        """Like `client`, for `asyncio`."""
        return AsyncClient._over(self._session(), agent)

    def advance(self, duration: Duration) -> None:
        """Moves the clock. A timer fires once the clock has passed it."""
        self._flush()
        self._link.advance(round(seconds(duration) * SECOND))

    def records(self, kind: str | None = None) -> list[Record]:
        """Every record so far, or those of one kind."""
        self._flush()
        return [record for record in self._link.history if kind in (None, kind_of(record))]

    def actions(self) -> list[ActionRecord]:
        """Every action so far, of all runs."""
        return [record for record in self.records() if isinstance(record, ActionRecord)]

    def standing(self, run: BaseRun) -> RunStanding:
        """The run's status, with reasons."""
        self._flush()
        standing = self._link.describe(run.scope, run.id)
        if standing is None:
            raise LookupError("\n".join([f"keystate has not heard of {run!r}", *self._link.rejections]))
        return standing

    def take_rejections(self) -> list[str]:
        """Why events were rejected since the last call. The fixture fails a test that leaves any."""
        self._flush()
        reasons, self._link.rejections = self._link.rejections, []
        return reasons

    def control(
        self,
        run: BaseRun,
        command: Command,
        *,
        agent: str = "operator",
        note: str | None = None,
        mode: str | None = None,
    ) -> None:
        """Claims, pauses, resumes or aborts a run, or sets its `mode`, as an operator."""
        self._send(run, type="control", command=command, agent=agent, note=note, mode=mode)

    def review(
        self,
        run: BaseRun,
        effect: str,
        decision: Literal["approve", "reject"],
        *,
        agent: str = "reviewer",
        note: str | None = None,
    ) -> None:
        """Decides on a planned effect, as a person. Raises `Refused` if the decision does not count."""
        planned = self.standing(run).effects.get(effect)
        intent_hash = planned.intent_hash if planned else None
        self._send(
            run, type="approval", effect=effect, decision=decision, intent_hash=intent_hash, agent=agent, note=note
        )

    def _send(self, run: BaseRun, **event: Any) -> None:
        self._flush()
        answer = self._link.post([encode({"scope": run.scope, "run": run.id, **event})], wait=True, timeout=_PATIENCE)
        if answer["rejected"]:
            raise Refused(self._link.rejections.pop())
        for record in answer["records"]:
            if record["kind"] == "gate" and not record["allowed"]:
                raise refusal("The decision", record)

    def _session(self) -> Session:
        link = self._link
        session = Session(
            link,
            timeout=_PATIENCE,
            patience=_PATIENCE,
            buffer=1_000_000,
            exit_timeout=_PATIENCE,
            clock=lambda: link.now,
        )
        self._sessions.append(session)
        return session

    def _flush(self) -> None:
        for session in self._sessions:
            session.flush(_PATIENCE)
