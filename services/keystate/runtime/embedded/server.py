"""Wires the embedded server together, runs it until a signal, and drains it."""

import asyncio
import gc
import logging
import shlex
import signal
import socket
import sqlite3
from collections.abc import Callable, Coroutine, Sequence
from contextlib import closing, suppress

import msgspec
import uvloop
from prometheus_client import CollectorRegistry, ProcessCollector

from keystate import executor
from keystate.api.clock import now
from keystate.api.ports import Backend
from keystate.api.waiters import Waiters
from keystate.engine import SnapshotError
from keystate.history.influx import Health, InfluxWriter, report_health
from keystate.messages.records import BlindRecord
from keystate.messages.times import SECOND
from keystate.registry.tokens.file import TokenFile
from keystate.registry.tokens.model import TokenError
from keystate.registry.watch import FileWatch
from keystate.rules import RulesError
from keystate.runtime.embedded import influx
from keystate.runtime.embedded.committer import Committer
from keystate.runtime.embedded.database import StorageError, damaged, explained, locked
from keystate.runtime.embedded.live_view import LiveView
from keystate.runtime.embedded.metrics import CommitMetrics
from keystate.runtime.embedded.rule_files import follow_rules, log_refused, rules_of, watch_rules
from keystate.runtime.embedded.settings import EmbeddedSettings
from keystate.runtime.embedded.sink import GroupCommit
from keystate.runtime.embedded.store import Commit, Store
from keystate.runtime.embedded.stream import StoredStream
from keystate.runtime.embedded.upkeep import keep_checkpointing, keep_expiring
from keystate.runtime.serving.access import Door
from keystate.runtime.serving.http import checks_for, serve_http
from keystate.runtime.serving.listener import listen, url_of
from keystate.runtime.settings import revealed
from keystate.slo import ObjectiveReport, StoredCountsError

log = logging.getLogger(__name__)

Job = Coroutine[None, None, None]


def run_server(settings: EmbeddedSettings, ready: Callable[[str], None]) -> None:
    """Returns after SIGTERM or SIGINT. `ready` is given the server's address once it takes requests."""
    watch = watch_rules(settings)
    door = _door(settings)
    with locked(settings.data), listen(settings) as listener:
        routes = executor.load_settings(
            settings.notify, revealed(settings.webhook), settings.public_url or url_of(listener, settings)
        )
        with closing(Store(settings.data)) as store:

            async def serve() -> None:
                server = _start(settings, store, routes, door)
                with closing(server.view):
                    await server.serve(watch, listener, ready)

            uvloop.run(serve())
    log.info("stopped")


def _door(settings: EmbeddedSettings) -> Door:
    door = Door(settings, f"keystate token create NAME --role admin --data {shlex.quote(str(settings.data))}")
    try:
        door.load(TokenFile(settings.data).read())
    except TokenError as error:
        raise StorageError(str(error)) from None
    door.check_address()
    return door


def _start(settings: EmbeddedSettings, store: Store, routes: executor.Settings, door: Door) -> "EmbeddedServer":
    # Runs are many small objects that live long: searching them for cycles would only pause the loop.
    gc.set_threshold(50_000, 20, 100)
    try:
        with explained(store.path):
            server = EmbeddedServer(settings, store, routes, door)
    except (SnapshotError, StoredCountsError, executor.StoredError) as error:
        raise StorageError(f"{store.path}: {error}") from None
    except msgspec.DecodeError as error:
        raise StorageError(damaged(store.path, str(error))) from None
    gc.freeze()
    return server


class EmbeddedServer:
    def __init__(self, settings: EmbeddedSettings, store: Store, routes: executor.Settings, door: Door) -> None:
        self._door = door
        self._settings = settings
        self._store = store
        registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(door.sign_in)
        self._metrics = CommitMetrics(registry)
        self._committer = Committer(store, now, limits=settings.limits, gap=settings.gap, grace=settings.grace)
        self.view = LiveView(store.path, self._committer)
        self._metrics.live_runs.set_function(lambda: self._committer.partition.live_runs)
        self._sink = GroupCommit(self._committer, store, self._publish, self._metrics, settings.gap)
        self._executor = executor.Executor(
            routes, save=self._save_progress, stored=store.parked(), metrics=executor.DeliveryMetrics(registry)
        )
        if (backlog := store.outbox())[0]:
            self._executor.submit(*backlog)
        self._influx = InfluxWriter(settings, registry) if settings.influx_url else None
        self._backend = Backend(
            sink=self._sink,
            view=self.view,
            stream=StoredStream(self.view),
            waiters=Waiters(),
            objectives=self._objectives,
            checks=checks_for(settings, self.view),
            sign_in=door.sign_in,
            hosts=door.hosts,
            limits=settings.limits,
            root_span_ends_run=settings.root_span_ends_run,
            metrics=registry,
        )

    async def serve(self, watch: FileWatch, listener: socket.socket, ready: Callable[[str], None]) -> None:
        if watch.problems and not self._sink.scopes:
            raise RulesError(watch.problems)
        stop = asyncio.Event()

        def drain() -> None:
            self._sink.drain()
            stop.set()

        def begin() -> None:
            # Only now can agents be heard, so this is where a gap ends and its grace begins.
            self._sink.load(rules_of(watch))
            ready(url_of(listener, self._settings))

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, drain)
        log_refused(watch.problems)
        tasks = [asyncio.create_task(job) for job in self._jobs(watch)]
        for task in tasks:
            # A server whose delivery or reloads have died must not go on looking healthy.
            task.add_done_callback(lambda _: drain())
        try:
            await serve_http(self._backend, self._settings, listener, stop, ready=begin)
        finally:
            await self._finish(tasks)

    def _jobs(self, watch: FileWatch) -> list[Job]:
        jobs = [
            self._executor.run(),
            follow_rules(watch, self._sink.load),
            self._door.follow_file(TokenFile(self._settings.data)),
            self._door.recheck_polls(self._backend.waiters),
            keep_checkpointing(self._store.path),
            keep_expiring(self._store, self._settings.retention, self._expirable),
        ]
        if self._influx:
            jobs += [
                influx.copy_history(self._store, self._influx),
                influx.copy_objectives(self._influx, self._objectives),
                report_health(self._influx, "embedded", self._health),
            ]
        return jobs

    async def _finish(self, tasks: Sequence[asyncio.Task[None]]) -> None:
        self._sink.drain()
        await self._executor.stop()
        for task in tasks:
            task.cancel()
        results = await asyncio.gather(*tasks, return_exceptions=True)
        if self._influx:
            # What is not copied by then waits behind its cursor for the next start.
            with suppress(TimeoutError, sqlite3.Error):
                await asyncio.wait_for(influx.copy_backlog(self._store, self._influx), 2)
            await self._influx.close()
        for result in results:
            if isinstance(result, Exception):
                raise result

    def _publish(self, commit: Commit) -> None:
        if commit.outgoing:
            # First, since the executor's progress past a later position would take these out of the outbox.
            self._executor.submit(commit.outgoing, commit.position)
            self._backend.waiters.wake(commit.outgoing)
        self._metrics.count(commit)
        for entry, revision in commit.revisions:
            text = "rules loaded" if revision else "scope deleted"
            log.info(text, extra={"scope": entry.scope, "revision": revision})
        for record in commit.records:
            if type(record) is BlindRecord:
                log.warning(record.reason)

    async def _save_progress(self, progress: executor.Progress) -> None:
        self._store.save_progress(progress)

    def _objectives(self) -> list[ObjectiveReport]:
        return self._committer.tracker.reports(self._sink.scopes, self._sink.clock)

    def _expirable(self) -> int:
        """History from before this may go."""
        before = self._sink.clock - self._settings.retention
        uncopied = influx.oldest_uncopied(self._store) if self._influx else None
        return max(0, before if uncopied is None else min(before, uncopied))

    def _health(self) -> Health:
        health = self._sink.health()
        return Health(
            ready=health.ready,
            delay=max(0, now() - self._sink.clock) / SECOND,
            handled=sum(self._backend.taken.values()),
            live_runs=self._committer.partition.live_runs,
            blind=health.blind,
            undelivered=self._executor.backlog,
            refused_scopes=len(self._backend.view.scopes().refused),
        )
