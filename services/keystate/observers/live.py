"""Runs observers against a server: reads its stream, scores the work in it, and reports the states."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from hashlib import sha256
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from keystate.messages.chain import sorted_json
from keystate.observers.backlog import Backlog, Job
from keystate.observers.definition import (
    MOST_CALLS,
    CannotObserve,
    CannotScore,
    Observer,
    Seen,
    fitted,
    payload_of,
    takes,
)
from keystate.observers.positions import Positions
from keystate.observers.scoring import Score, Scorer, explain
from keystate.rules import RulesError, compile_scope
from keystate.rules.model import State
from keystate.sdk.transport.http import HttpLink
from keystate.sdk.transport.link import Json, LinkError, Stop

log = logging.getLogger("keystate.observers")

T = TypeVar("T")

FIRST_LOOK_BACK = "1h"
"""Where an observer without a saved position begins. It scores only the latest work of runs that have not ended."""
_POLL, _REQUEST, _RULES_EVERY, _SCOPE_COMES_WITHIN = 20, 30, 10, 10
_REMEMBERED_RUNS, _REMEMBERED_IDS = 10_000, 100


class _Stopped(Exception):
    pass


class Observing:
    """Runs observers on threads of their own, from entering it until leaving it. Raises `CannotObserve`."""

    def __init__(self, observers: Sequence[Observer], reader: HttpLink, sender: HttpLink, positions: Positions) -> None:
        self._failures: SimpleQueue[Exception] = SimpleQueue()
        self._runners = [_Runner(each, reader, sender, positions, self._failures.put) for each in observers]

    def __enter__(self) -> Self:
        for runner in self._runners:
            runner.prepare()
        for runner in self._runners:
            runner.start()
        return self

    def __exit__(self, *_: object) -> None:
        for runner in self._runners:
            runner.stop()

    def watch(self, seconds: float | None = None) -> None:
        """Waits that long, or for ever, and raises what has stopped an observer."""
        try:
            raise self._failures.get(timeout=seconds)
        except Empty:
            return


class _Runner:
    def __init__(
        self,
        given: Observer,
        reader: HttpLink,
        sender: HttpLink,
        positions: Positions,
        fail: Callable[[Exception], None],
    ) -> None:
        self._given = self._fit = given
        self._reader, self._sender, self._fail = reader, sender, fail
        self._position = positions.get(str(given))
        self._backlog = Backlog(partial(positions.put, str(given)))
        self._scorer, self._stop = Scorer(given), Stop()
        self._scope_path = f"/v1/scopes/{quote(given.scope, safe='')}"
        self._spec: State | None = None
        self._revision: str | None = None
        self._rules_read_at = 0.0
        self._ids: dict[str, dict[str, None]] = {}

    def prepare(self) -> None:
        """A cluster that has just started takes a moment to load its rules."""
        give_up_at = time.monotonic() + _SCOPE_COMES_WITHIN
        while self._spec is None:
            try:
                self._read_rules()
            except LinkError as error:
                if error.status != 404 or time.monotonic() > give_up_at:
                    raise self._refused(error) from None
                time.sleep(0.2)
        log.info("observing", extra={"observer": str(self._given), "on": str(self._fit.on)})

    def start(self) -> None:
        for task in (self._follow, *[self._work] * self._given.concurrency):
            threading.Thread(target=self._guarded, args=(task,), daemon=True).start()

    def stop(self) -> None:
        self._stop.set()
        self._backlog.close()

    def _guarded(self, task: Callable[[], None]) -> None:
        try:
            task()
        except _Stopped:
            return
        except Exception as error:  # noqa: BLE001 - The main thread raises it.
            self._fail(self._refused(error) if isinstance(error, LinkError) else error)

    def _refused(self, error: LinkError) -> CannotObserve:
        advice = ". An observer reports with an agent's --token, and reads with a viewer's --read-token"
        return CannotObserve(f"{self._given}: {error}{advice if error.status in (401, 403) else ''}")

    def _read_rules(self) -> None:
        found = self._insist(partial(self._reader.get, self._scope_path, _REQUEST))
        self._rules_read_at = time.monotonic()
        if found["revision"] == self._revision:
            return
        self._revision = found["revision"]
        try:
            rules = compile_scope(found["text"], patterns=found["patterns"])
        except RulesError as error:
            problem = "its scope does not load here. Install the server's version of keystate, and its plug-ins"
            raise CannotObserve(f"{self._given}: {problem}.\n{error}") from None
        self._fit, self._spec = fitted(self._given, rules, live=True), rules.states[self._given.state]
        if not self._spec.observes:
            advice = f"Give the state `observes: {self._fit.on}`, or its policies may blame an agent when this is late"
            log.warning(advice, extra={"observer": str(self._given)})

    def _follow(self) -> None:
        while not self._stop.is_set():
            assert self._fit.on is not None
            kind, position = self._fit.on.kind, self._position
            query = {"scope": self._given.scope, "type": [kind, "start"], "limit": 1000, "wait": f"{_POLL}s"}
            query |= {"after": position} if position else {"since": FIRST_LOOK_BACK}
            path = f"/v1/stream?{urlencode(query, doseq=True)}"
            try:
                page = self._insist(partial(self._reader.get, path, _POLL + _REQUEST, self._stop))
            except LinkError as error:
                if error.status != 400 or not position:
                    raise
                log.warning("the saved position is of another history", extra={"observer": str(self._given)})
                self._position = None
                continue
            if time.monotonic() > self._rules_read_at + _RULES_EVERY:
                self._read_rules()
            if self._fit.on.kind == kind:
                self._position = page["next"]
                self._backlog.add(list(self._jobs(page["items"])), page["next"], more=page["more"])

    def _jobs(self, items: Sequence[Json]) -> Iterator[Job]:
        """A resent event must not pass for the run's latest work."""
        for event in (item["event"] for item in items):
            run = event["run"]
            if event["type"] == "start":
                self._ids.pop(run, None)  # A new attempt may use the same ids.
            elif takes(self._fit, event):
                ids = self._ids[run] = self._ids.pop(run, {})
                if (report_id := _report_id(self._given.state, event)) not in ids or "id" not in event:
                    ids[report_id] = None
                    yield Job(run, report_id, event)
                for known, most in ((ids, _REMEMBERED_IDS), (self._ids, _REMEMBERED_RUNS)):
                    if len(known) > most:
                        del known[next(iter(known))]

    def _work(self) -> None:
        while job := self._backlog.take():
            if (standing := self._standing(job)) and (score := self._score(job, standing)):
                self._report(job, score)
            self._backlog.finish(job)

    def _standing(self, job: Job) -> Json | None:
        """None if the work's run is over. A report would start a run that has been forgotten anew."""
        try:
            found = self._insist(partial(self._reader.get, self._run_path(job), _REQUEST))
        except LinkError as error:
            if error.status == 404:
                return None
            raise
        return found if found["status"] in ("live", "paused") and found["started"] <= job.event["received"] else None

    def _score(self, job: Job, standing: Json) -> Score | None:
        seen = Seen(
            payload_of(job.event), standing["invariants"], standing["labels"], job.event, partial(self._calls, job)
        )
        try:
            score, spec = self._scorer.score(seen), self._spec
            if score and spec and spec.schema and (faults := spec.schema.objections(score.value)):
                raise CannotScore(f"its value breaks the state's schema: {'; '.join(faults)}")
        except Exception as error:
            fields = {"observer": str(self._given), "run": job.run, "reason": explain(error)}
            log.error("could not score", exc_info=not isinstance(error, CannotScore), extra=fields)
            return None
        return score

    def _calls(self, job: Job) -> list[Json]:
        calls: list[Json] = []
        after: int | None = 0
        while after is not None and len(calls) < MOST_CALLS:
            path = f"{self._run_path(job)}/calls?order=newest&after={after}"
            page = self._insist(partial(self._reader.get, path, _REQUEST))
            calls += [call for call in page["calls"] if call["time"] <= job.event["received"]]
            after = page["next"]
        return calls[:MOST_CALLS][::-1]

    def _report(self, job: Job, score: Score) -> None:
        given = self._given
        report = {"scope": given.scope, "run": job.run, "state": given.state, "agent": given.agent}
        report |= {"id": job.report_id, "time": job.event["received"], **score._asdict()}
        body = msgspec.json.encode({name: value for name, value in report.items() if value is not None})

        def send() -> Json | None:
            if not (self._standing(job) and self._backlog.is_latest(job)):
                return None
            # With `wait`, a cluster too tells of a report that its rules reject.
            return self._sender.post([body], wait=True, timeout=_REQUEST)

        if answer := self._insist(send):
            fields = {"observer": str(given), "run": job.run}
            if answer["rejected"]:
                log.error("its report was rejected", extra=fields | {"reason": answer["rejected"][0]["reason"]})
            else:
                log.info("scored", extra=fields | score._asdict())

    def _run_path(self, job: Job) -> str:
        return f"{self._scope_path}/runs/{quote(job.run, safe='')}"

    def _insist(self, request: Callable[[], T]) -> T:
        """Asks until the server answers."""
        failures = count()
        while not self._stop.is_set():
            try:
                return request()
            except LinkError as error:
                if not error.passing:
                    raise
                if (failure := next(failures)) % 20 == 0 and not self._stop.is_set():
                    log.warning("waiting for keystate", extra={"observer": str(self._given), "reason": str(error)})
                self._stop.wait(error.pause(failure))
        raise _Stopped


def _report_id(state: str, event: Mapping[str, Any]) -> str:
    """The same work gives the same id, so it counts once however often it is scored."""
    resent = ("time", "received") if "id" in event else ()
    content = {name: value for name, value in event.items() if name not in resent}
    return f"observed-{sha256(sorted_json([state, content])).hexdigest()[:32]}"
