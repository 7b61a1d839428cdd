"""The oracle that a replay cannot be: an agent that keeps sending healthy reports is never acted against."""

import threading
import time
from collections import Counter
from itertools import count

from keystate import Client
from tests.support.cluster import eventually

_RULES = """
version: 1
scope: healthy
states:
  alive: {{criteria: {{healthy: value}}, ttl: {ttl}}}
policies:
  - {{id: again, when: alive.unhealthy, action: {{type: retry, target: agent}}, then: nothing}}
  - {{id: person, when: alive.unhealthy, action: {{type: takeover}}}}
"""
_LINGER = 7
"""The seconds that runs go on after they are replaced. A timer that an outage held fires only a while after it."""
HARMFUL = ("retry", "downgrade", "takeover", "abort")


class HealthyAgents:
    """They report each second through the SDK, which queues and retries as it does for users."""

    def __init__(self, cluster, ttl, ways=("http", "kafka"), runs=5):
        cluster.push(_RULES.format(ttl=ttl))
        self._cluster, self._ways, self._count = cluster, ways, runs
        self._clients, self._runs, self._generations = {}, {}, count()
        self._leaving = []
        self._turn, self._stop = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._report, daemon=True)

    def __enter__(self):
        def with_rules():
            return {m.partition for m in self._cluster.messages("state") if m.key == b'["healthy","","rules"]'}

        eventually(lambda: len(with_rules()) == self._cluster.settings.partitions, within=120)
        kafka = {"bootstrap_servers": self._cluster.kafka.bootstrap, "topic": f"{self._cluster.prefix}.reports"}
        for way in self._ways:
            self._clients[way] = Client(self._cluster.url, kafka=kafka if way == "kafka" else None)
        self.renew("first")
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        self._stop.set()
        self._thread.join()
        names = set(self._runs)
        for run in self._all_runs():
            run.end()
        for client in self._clients.values():
            client.close()
        if not failure:
            # Or the oracle would also pass for reports that never came.
            eventually(lambda: names <= {record["run"] for record in self._cluster.topic("runs")}, within=120)

    def renew(self, label):
        """Replaces the runs, so that harm shows under the label of the fault that did it."""
        with self._turn:
            self._leaving.append((time.monotonic() + _LINGER, self._runs))
            prefix = f"{label}|{next(self._generations)}"
            names = {f"{prefix}|{number}|{way}": way for way in self._ways for number in range(self._count)}
            self._runs = {name: self._clients[way].start("healthy", name) for name, way in names.items()}
            for run in self._runs.values():
                run.report("alive", True)

    def harmed(self):
        """How many runs were acted against, by label and way."""
        actions = [r for r in self._cluster.topic("actions") if r.get("scope") == "healthy"]
        runs = {action["run"] for action in actions if action.get("type") in HARMFUL}
        return Counter((run.split("|")[0], run.split("|")[-1]) for run in runs)

    def _all_runs(self):
        return [run for runs in (*(runs for _, runs in self._leaving), self._runs) for run in runs.values()]

    def _report(self):
        while not self._stop.wait(1):
            with self._turn:
                while self._leaving and self._leaving[0][0] < time.monotonic():
                    for run in self._leaving.pop(0)[1].values():
                        run.end()
                for run in self._all_runs():
                    run.report("alive", True)
