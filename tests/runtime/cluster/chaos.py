"""Breaks a cluster on three brokers again and again, and checks that nothing was lost or harmed: `make chaos`.

It is too long for CI. It prints, for each fault, how long it was until every run's new reports paged again.
"""

import argparse
import random
import re
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

from keystate.messages.events import StateEvent
from keystate.runtime.cluster import export
from scripts.programs import Missing
from scripts.servers import EtcdServer, InfluxServer, KafkaCluster
from tests.runtime.cluster.faults import await_compaction, await_shared
from tests.support.cluster import Cluster, eventually
from tests.support.cluster_load import RULES, Load
from tests.support.healthy_agents import HealthyAgents
from tests.support.receiver import Receiver

DEFAULTS = {"partitions": 4, "gap": "10s", "session": "6s", "grace": "6s"}
"""But for the grace, which only a gap of over 20 s gets in full."""
TTL = "5s"
WAIT = 8
UNCLAIMED = f"""
version: 1
scope: unclaimed
states:
  work: {{criteria: {{healthy: value}}}}
policies:
  - {{id: person, when: work.failed, action: {{type: takeover}}, wait: {WAIT}s, then: give_up}}
  - {{id: give_up, action: {{type: abort}}}}
"""
READINGS = "SELECT count(run) FROM reading WHERE scope = 'load'"


class Chaos:
    """Each fault is a generator: it breaks something, yields until the cluster works again, and then mends it."""

    def __init__(self, cluster, influx, dice):
        self.cluster, self.influx, self.dice = cluster, influx, dice
        names = ("collector", "executor", "recorder", "api")
        *others, first, second = cluster.start(*names, "engine", "engine")
        self.services, self.engines = dict(zip(names, others, strict=True)), [first, second]
        self._unclaimed = []
        # Each in turn, since losing the one that is also the controller takes longest.
        self._brokers = cycle(dice.sample(cluster.kafka.brokers, 3))

    def faults(self):
        return {
            **{
                f"kill -9 the {name}, start it again": partial(self.crash, each) for name, each in self.services.items()
            },
            "kill -9 one of two engines": partial(self.without_engine, "kill", "start"),
            "SIGTERM one of two engines": partial(self.without_engine, "stop", "start"),
            "SIGSTOP one of two engines": partial(self.without_engine, "freeze", "thaw"),
            "kill -9 one of three brokers": lambda: self.without(next(self._brokers)),
            "kill -9 the api for 39 s": self.without_api,
            "kill -9 the executor for longer than a takeover's wait": self.without_executor,
            "SIGSTOP the collector for 6 s": partial(self.away, self.services["collector"], "freeze", "thaw", 6),
            "SIGSTOP all brokers for 6 s": partial(self.away, self.cluster.kafka, "freeze", "thaw", 6),
            "kill -9 etcd": partial(self.without, self.cluster.etcd),
            "kill -9 InfluxDB": partial(self.without, self.influx),
        }

    def crash(self, service):
        service.kill()
        service.launch()
        yield
        service.wait_until_ready()

    def without_engine(self, take, give_back):
        engine = self.dice.choice(self.engines)
        getattr(engine, take)()
        yield
        getattr(engine, give_back)()
        await_shared(self.cluster, *self.engines)

    def away(self, server, take, give_back, seconds):
        getattr(server, take)()
        time.sleep(seconds)
        getattr(server, give_back)()
        yield

    def without_api(self):
        gaps = self.blind_gaps()
        yield from self.away(self.services["api"], "kill", "start", 39)
        assert self.blind_gaps() > gaps, "the cluster was without an API, and nobody was told"

    def without_executor(self):
        executor = self.services["executor"]
        executor.kill()
        self._unclaimed.append(run := f"u{len(self._unclaimed)}")
        self.cluster.report({"scope": "unclaimed", "run": run, "state": "work", "value": False})
        time.sleep(WAIT + 1)
        executor.start()
        yield

    def assert_people_had_their_time(self, hook):
        def told(run, kind):
            pages = ((request.at, request.json) for request in hook.taken)
            return [
                at for at, page in pages if page.get("run") == run and kind in (page.get("type"), page.get("command"))
            ]

        for run in self._unclaimed:
            aborted = eventually(partial(told, run, "aborted"), within=120)[0]
            # The executor's mark and its first page leave together, so either may be a little ahead.
            assert aborted - told(run, "takeover")[0] > WAIT - 1, f"{run} was aborted before its wait was over"

    def blind_gaps(self):
        return sum(
            message.key == b"0" and b'"kind":"blind"' in message.value for message in self.cluster.messages("blind")
        )

    def without(self, server):
        server.kill()
        yield
        server.start()


def logged_reports(cluster):
    """A batch whose sending failed may have been written all the same, and is then in the log twice."""
    entries = export.stored_entries(cluster.settings)
    return sum(isinstance(entry, StateEvent) and entry.scope == "load" for entry in entries)


def run(folder, rounds, seed, only):
    dice, pauses, started = random.Random(seed), defaultdict(list), time.monotonic()
    with (
        KafkaCluster(folder / "kafka", brokers=3) as kafka,
        EtcdServer(folder / "etcd") as etcd,
        InfluxServer(folder / "influx") as influx,
        Receiver() as hook,
        Cluster(
            folder, RULES, UNCLAIMED, kafka=kafka, etcd=etcd, webhook=hook.url, influx_url=influx.url, **DEFAULTS
        ) as cluster,
    ):
        chaos = Chaos(cluster, influx, dice)
        faults = [(name, fault) for name, fault in chaos.faults().items() if re.search(only, name)]
        with Load(cluster, runs=20, every=0.5) as load, HealthyAgents(cluster, TTL) as agents:
            load.await_progress(hook)
            await_compaction(cluster)
            for _ in range(rounds):
                for name, fault in dice.sample(faults, len(faults)):
                    load.await_progress(hook)
                    agents.renew(name)
                    time.sleep(dice.random())
                    began = time.monotonic()
                    for _broken in fault():
                        load.await_progress(hook)
                        pauses[name].append(time.monotonic() - began)
                    print(f"{time.monotonic() - started:4.0f} s  {name}: {pauses[name][-1]:.1f} s", flush=True)
            chaos.assert_people_had_their_time(hook)
            time.sleep(5)  # For the timers that the last fault held.
        harmed = agents.harmed()
        actions, repeats = load.assert_whole(hook)
        logged = logged_reports(cluster)
        with suppress(AssertionError):
            eventually(lambda: influx.query(READINGS)[0]["count"] == logged, within=60)
        points = influx.query(READINGS)[0]["count"]
        blind = chaos.blind_gaps()
    print("\n| fault | times | median | longest | healthy runs harmed: HTTP | Kafka |\n|---|---|---|---|---|---|")
    for name, lengths in sorted(pauses.items()):
        times = f"{len(lengths)} | {median(lengths):.1f} s | {max(lengths):.1f} s"
        print(f"| {name} | {times} | {harmed[name, 'http']} | {harmed[name, 'kafka']} |")
    print(
        f"\n{load.sent:,} reports, each judged once. The log has {logged - load.sent:,} that their sender repeated, "
        f"and InfluxDB has {points:,} of all {logged:,}. {actions:,} actions delivered, "
        f"{repeats:,} of them a second time under the same id. {blind} blind gaps."
    )
    if points != logged:
        sys.exit("InfluxDB does not have each report of the log once.")
    if harmed:
        sys.exit(f"{harmed.total()} runs that kept sending healthy reports were retried or taken over.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="how often each fault is tried")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="picks their order and victims")
    parser.add_argument("--only", default="", metavar="REGEX", help="only the faults whose names match")
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    with tempfile.TemporaryDirectory(prefix="keystate-chaos-") as folder:
        try:
            run(Path(folder), options.rounds, options.seed, options.only)
        except Missing as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
