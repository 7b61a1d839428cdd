"""Our outage is not the agents' silence."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import pairwise

import pytest

from keystate.messages.times import parse_time
from keystate.runtime.cluster.client.connection import PASSING
from tests.support.cluster import Cluster, by_run, eventually
from tests.support.cluster_load import RULES, Load
from tests.support.receiver import Receiver

pytestmark = [pytest.mark.chaos, pytest.mark.cluster, pytest.mark.timeout(900)]

GAP, TTL, GRACE = 6, 9, 8
FLEET = f"""
version: 1
scope: fleet
states:
  alive: {{criteria: {{healthy: value}}, ttl: {TTL}s, optional: true}}
  work: {{criteria: {{healthy: value}}, optional: true}}
policies:
  - {{id: silent, when: alive.stale, action: {{type: takeover}}}}
  - {{id: again, when: work.failed, action: {{type: retry, target: a}}, attempts: 500, wait: 2s}}
"""


@contextmanager
def living_agents(cluster):
    stop = threading.Event()

    def report():
        while not stop.wait(0.3):
            with suppress(*PASSING):
                cluster.report(*({"scope": "fleet", "run": f"a{n}", "state": "alive", "value": True} for n in range(8)))

    with ThreadPoolExecutor(1) as pool:
        reporting = pool.submit(report)
        try:
            yield
        finally:
            stop.set()
    reporting.result()  # Agents that crashed would look like a wrong takeover.


def outages(hook):
    """Each blind alert that was delivered, with its resolve if that has come."""
    told = [request.json for request in hook.taken if request.json.get("command") == "blind"]
    resolves = {resolve["actions"][0]: resolve for resolve in told if resolve["kind"] == "cleared"}
    alerts = {alert["id"]: alert for alert in told if alert["kind"] == "action"}
    return [(alert, resolves.get(name)) for name, alert in alerts.items()]


def take_down(server, hook):
    """Gives a moment in the middle of the outage, once its alert is resolved."""
    server.kill()
    time.sleep(2 * GAP + 0.5)  # A shorter gap would get only a part of the grace.
    moment = time.time() * 1000
    server.start()
    eventually(lambda: [end for _, end in outages(hook) if end and parse_time(end["time"]) > moment], within=180)
    return moment


def test_each_outage_is_one_alert_with_no_takeover_and_no_ladder_climbed(tmp_path):
    settings = {"gap": f"{GAP}s", "grace": f"{GRACE}s"}
    with Receiver() as hook, Cluster(tmp_path, FLEET, RULES, webhook=hook.url, **settings) as cluster:
        collector, engine, _ = cluster.start("collector", "engine", "executor")
        cluster.report({"scope": "fleet", "run": "stuck", "state": "work", "value": False})
        with Load(cluster, every=0.5) as load:
            load.await_progress(hook)
            with living_agents(cluster):
                moments = [take_down(server, hook) for server in (collector, engine, cluster.kafka)]
                load.await_progress(hook)
                agents_left = time.time() * 1000
        load.assert_whole(hook)

        records = cluster.topic("records")
        alerts = [record for record in records if record["kind"] == "action" and record["command"] == "blind"]
        # A busy machine adds outages of its own, and the alert of the last may still be on its way.
        eventually(lambda: len(outages(hook)) >= len(alerts), within=150)
        told = outages(hook)
        assert len(alerts) == len(told) == [record["kind"] for record in records].count("blind"), told
        spans = [(parse_time(alert["parameters"]["since"]), parse_time(end["time"])) for alert, end in told if end]
        assert all(any(since < moment < until for since, until in spans) for moment in moments), (moments, told)
        # Only a partition that is a whole grace behind the others may tell of the same outage again.
        assert all(end and end["time"] < later["time"] for (_, end), (later, _) in pairwise(told)), told

        actions = [r for r in records if r["kind"] == "action" and r.get("scope") == "fleet"]
        assert [a for a in actions if a["type"] == "takeover" and parse_time(a["time"]) < agents_left] == []
        retries = [parse_time(action["time"]) for action in actions if action["type"] == "retry"]
        for moment in moments:
            # Partitions notice an outage, and its end, up to a few ticks apart.
            assert [at for at in retries if moment - (GAP - 1) * 1000 < at < moment + GRACE * 1000] == []
        assert retries[-1] > moments[1]

        (tmp_path / "events.jsonl").write_text(cluster.keystate("export", "--kafka", cluster.kafka.bootstrap).stdout)
        replayed = cluster.keystate("replay", tmp_path / "events.jsonl", "--format", "jsonl").stdout.splitlines()
        runs = by_run(map(json.loads, replayed))
        assert runs.keys() == by_run(records).keys()
        for run, records in runs.items():
            paused = [parse_time(record["time"]) for record in records if record.get("status") == "paused"]
            assert all(at > agents_left for at in paused), run
