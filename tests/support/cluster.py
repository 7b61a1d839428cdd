"""A cluster of real services on real Kafka and etcd. Mark tests that use it `cluster`.

    with Cluster(tmp_path, rules_text_or_path, grace="1s") as cluster:    # keywords are settings
        service = cluster.start("all")          # or start("collector", "engine", "engine", "api"): a list; all ready
        cluster.send(event)                     # POST /v1/events?wait=true, giving the records
        cluster.report(event, other)            # through keystate.reports
        cluster.url, cluster.http, cluster.get(path), cluster.records(scope, run), cluster.standing(scope, run)
        service.kill(); service.start()         # the same port again; also stop, freeze, thaw, output
        cluster.assert_replays()                # each run's records equal a replay of the log

Clusters share one broker and one etcd, started at first use, and keep apart by their prefixes. They have two
partitions and a long gap, so that a loaded machine does not blind them. `cluster.environment` suits any command.
"""

import asyncio
import atexit
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from functools import cache
from itertools import zip_longest
from pathlib import Path
from secrets import token_hex
from urllib.parse import quote

import httpx
from aiokafka.admin import AIOKafkaAdminClient

from keystate.engine import OutagePolicy, Partition
from keystate.engine.clock import Clock
from keystate.engine.storage.snapshot import load
from keystate.messages.records import encode_record
from keystate.rules import compile_scope
from keystate.runtime.cluster import export
from keystate.runtime.cluster.client.connection import PASSING, Place, connect
from keystate.runtime.cluster.client.reader import read_to_end
from keystate.runtime.cluster.client.writer import empty_mail, writing
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.tasks import end
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.batches import partition_of
from keystate.runtime.cluster.topics.definitions import SINGLE, plans
from tests.support.embedded import clean_environment, eventually
from tests.support.servers import Process, answers, etcd_server, free_port, kafka_cluster

__all__ = ["Cluster", "eventually", "shared_etcd", "shared_kafka"]

QUICK = {"partitions": 2, "gap": "60s", "session": "5s", "log_format": "json"}


@cache
def _shared_folder():
    folder = Path(tempfile.mkdtemp(prefix="keystate-servers-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@cache
def shared_kafka():
    return kafka_cluster(_shared_folder() / "kafka").start()


@cache
def shared_etcd():
    return etcd_server(_shared_folder() / "etcd").start()


class Cluster:
    def __init__(self, folder, *rules, kafka=None, etcd=None, env=None, **settings):
        self.kafka, self.etcd = kafka or shared_kafka(), etcd or shared_etcd()
        self.folder = Path(folder)
        self.prefix = f"t{token_hex(4)}"
        self._settings = {**QUICK, "kafka": self.kafka.bootstrap, "prefix": self.prefix, **settings}
        self.settings = KafkaSettings(**{k: v for k, v in self._settings.items() if k in KafkaSettings.model_fields})
        own = {"etcd": self.etcd.endpoint, "etcd_prefix": f"/{self.prefix}", "data": self.folder / "views"}
        variables = {f"KEYSTATE_{name.upper()}": str(value) for name, value in {**own, **self._settings}.items()}
        self.environment = clean_environment(**variables, **(env or {}))
        self.services = []
        self.url = self.http = None
        self._loop = asyncio.new_event_loop()
        # Dropped aiokafka clients leave failed futures, which would be reported in the middle of some later test.
        self._loop.set_exception_handler(lambda *_: None)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._stack, self._connection = AsyncExitStack(), None
        for each in rules:
            self.push(each)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        for service in self.services:
            if not failure:
                service.kill()
            else:
                service.stop()  # One that was already stopping gets to say why.
                print(f"--- {service.log.name}", *service.log.read_text().splitlines()[-30:], sep="\n")
        if self.http:
            self.http.close()
        with suppress(*PASSING):
            self._await(self._close())
        self._await(_end_other_tasks())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if not failure:
            for service in self.services:
                assert "Traceback" not in service.log.read_text(), service.log.read_text()[-3000:]

    # Services and commands

    def service(self, name, *flags):
        """Not started yet. The first API is the one that `url` and `http` mean."""
        port = free_port()
        command = [sys.executable, "-m", "keystate", "service", name, "--port", str(port), *flags]
        log = self.folder / f"{name}-{len(self.services)}.log"
        service = Process(command, log, lambda: answers(port, "/readyz"), self.environment)
        service.port, service.url = port, f"http://127.0.0.1:{port}"
        self.services.append(service)
        if name in ("api", "all") and not self.url:
            self.url, self.http = service.url, httpx.Client(base_url=service.url, timeout=90, trust_env=False)
        return service

    def start(self, *names):
        services = [self.service(name) for name in names]
        for service in services:
            service.launch()
        for service in services:
            service.wait_until_ready()
        return services[0] if len(names) == 1 else services

    def keystate(self, *arguments, **environment):
        """Runs a command to its end, with the cluster's settings."""
        command = [sys.executable, "-m", "keystate", *map(str, arguments)]
        env = self.environment | environment
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=150, check=False)

    def push(self, rules):
        """Puts a scope with the real etcdctl, and gives it compiled."""
        text = rules.read_text() if isinstance(rules, Path) else rules
        scope = compile_scope(text)
        self.etcd.ctl("put", self.rules_key(scope.name), stdin=text)
        return scope

    def rules_key(self, scope):
        return f"/{self.prefix}/rules/{scope}"

    # The API

    def send(self, *events):
        """Waits, and gives the records that the events caused. Like any sender it tries again after a 503."""

        def post():
            response = self.http.post("/v1/events?wait=true", json=list(events))
            return response.status_code != 503 and [response]

        (response,) = eventually(post)
        assert response.status_code == 200, response.text
        return response.json()["records"]

    def get(self, path, **params):
        response = self.http.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def standing(self, scope, run):
        return self.get(run_path(scope, run))

    def records(self, scope, run):
        """Empty for a run that the API has not heard of yet."""
        response = self.http.get(f"{run_path(scope, run)}/records")
        return response.json()["records"] if response.status_code == 200 else []

    # Kafka

    def call(self, job):
        """Awaits `job(kafka)` on a connection to the cluster. The topics are created if no service has yet."""

        async def connected():
            if self._connection is None:
                self._connection = await self._stack.enter_async_context(connect(self.settings, as_service=True))
            return await job(self._connection)

        return self._await(connected())

    def report(self, *events):
        """Publishes events, or raw bytes, each run's to one partition."""
        mail = empty_mail()
        sources = self.call(lambda kafka: asyncio.sleep(0, kafka.sources))
        for event in events:
            raw = isinstance(event, bytes)
            number = 0 if raw else partition_of(event["run"], "", sources)
            mail[Place("reports", number)].append((None, event if raw else json.dumps(event).encode(), ()))
        self.write(mail)

    def write(self, mail):
        async def send(kafka):
            async with writing(kafka) as writer:
                await writer.send(mail)

        self.call(send)

    def messages(self, name):
        """All the committed messages of a topic, partition by partition."""

        async def read(kafka, place):
            return [message async for batch in read_to_end(kafka, place) for message in batch]

        async def read_all(kafka):
            places = [Place(name, 0)] if name in SINGLE else kafka.places(name)
            return [message for some in await asyncio.gather(*(read(kafka, p) for p in places)) for message in some]

        return self.call(read_all)

    def topic(self, name="records"):
        """The records in an output topic, as JSON data."""
        return [json.loads(encode_record(output.decode(message.value))) for message in self.messages(name)]

    def assert_replays(self):
        """Stops the engines, then compares each run's records with a replay of the log. Gives the records by run."""
        self.await_judged()
        for service in self.services:
            if {"engine", "all"} & set(service.command):
                service.stop()
        positions = {m.partition: m.value for m in self.messages("state") if m.key == b"position"}
        ends = {number: json.loads(value)["offset"] for number, value in positions.items()}
        replayed = by_run(record for number, last in ends.items() for record in self._replay(number, last))
        stored = by_run(self.topic("records"))
        assert stored.keys() == replayed.keys()
        for run, records in stored.items():
            differing = [pair for pair in zip_longest(records, replayed[run]) if pair[0] != pair[1]]
            assert not differing, f"{run}:\nstored   {differing[0][0]}\nreplayed {differing[0][1]}"
        return stored

    def await_judged(self):
        """Returns once every partition's timers have passed this moment, or would have but for a grace."""
        moment = time.time() * 1000

        def judged():
            clocks = {m.partition: m.value for m in self.messages("state") if m.key == b'["","","clock"]'}
            return clocks and all(load(value, Clock).horizon() > moment for value in clocks.values())

        eventually(judged, within=120)

    def _replay(self, number, last):
        watch = OutagePolicy(self.settings.gap, self.settings.grace)
        partition = Partition(self.settings.limits, watch, on_derived=lambda entry: None)
        for entry in export.partition_entries(self.settings, number, last):
            yield from (json.loads(encode_record(record)) for record in partition.apply(entry))

    def _await(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(150)

    async def _close(self):
        """Deletes the topics too, which the shared broker would go on compacting."""
        await self._stack.aclose()
        admin = AIOKafkaAdminClient(**self.settings.connection)
        try:
            await admin.start()
            await admin.delete_topics([self.settings.named(name) for name in plans(self.settings)])
        finally:
            await admin.close()


async def _end_other_tasks():
    await end(asyncio.all_tasks() - {asyncio.current_task()})


def by_run(records):
    runs = defaultdict(list)
    for record in records:
        if record.get("seq"):
            runs[record["scope"], record["run"]].append(record)
    return dict(runs)


def run_path(scope, run):
    return f"/v1/scopes/{quote(scope, safe='')}/runs/{quote(run, safe='')}"
