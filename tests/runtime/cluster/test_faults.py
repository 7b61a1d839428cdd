"""Services that die, freeze, come and go under load. Nothing is lost, and nothing is judged twice."""

import time

import pytest

from tests.runtime.cluster.faults import await_compaction, await_shared
from tests.support.cluster import Cluster, by_run, eventually
from tests.support.cluster_load import RULES, Load
from tests.support.healthy_agents import HealthyAgents
from tests.support.receiver import Receiver
from tests.support.servers import influx_server

pytestmark = [pytest.mark.chaos, pytest.mark.cluster, pytest.mark.timeout(600)]

TTL = "5s"


def test_killing_each_service_and_influxdb_loses_nothing(tmp_path):
    with (
        influx_server(tmp_path / "influx") as influx,
        Receiver() as hook,
        Cluster(tmp_path, RULES, webhook=hook.url, influx_url=influx.url) as cluster,
    ):
        services = cluster.start("collector", "engine", "executor", "recorder", "api")
        with Load(cluster) as load, HealthyAgents(cluster, TTL, runs=2) as agents:
            load.await_progress(hook)
            influx.kill()
            load.await_progress(hook)
            for service in services:
                time.sleep(0.13)  # So that each is met at another point of its work.
                service.kill()
                service.launch()
            load.await_progress(hook)
            influx.start()
        assert not agents.harmed()
        load.assert_whole(hook)

        def counted(measurement, field):
            return sum(
                row["count"] for row in influx.query(f"SELECT count({field}) FROM {measurement} WHERE scope = 'load'")
            )

        eventually(lambda: counted("reading", "run") == counted("evaluation", "run") == load.sent, within=120)
        eventually(lambda: len(influx.query("SELECT last(ready) FROM health GROUP BY service")) == 5)
        stored = by_run(cluster.topic("records"))["load", "r0"]
        services[-1].wait_until_ready()
        assert len(list((tmp_path / "views").iterdir())) == 1
        assert cluster.get("/v1/scopes/load/runs/r0/records", limit=1000)["records"] == stored[:1000]


def test_engines_come_freeze_go_and_restore_from_compacted_state(tmp_path):
    with Receiver() as hook, Cluster(tmp_path, RULES, webhook=hook.url, format="json") as cluster:
        *_, first = cluster.start("collector", "executor", "engine")
        with Load(cluster) as load, HealthyAgents(cluster, TTL, ways=["kafka"], runs=2) as agents:
            second = cluster.start("engine")
            await_shared(cluster, first, second)
            load.await_progress(hook)

            first.freeze()
            await_shared(cluster, second)
            load.await_progress(hook)
            first.thaw()
            await_shared(cluster, first, second)
            load.await_progress(hook)

            await_compaction(cluster)
            second.stop()
            await_shared(cluster, first)
            load.await_progress(hook)
        assert not agents.harmed()
        load.assert_whole(hook)
        assert '"stopped"' in second.output()
        assert all(message.value.startswith(b"{") for message in cluster.messages("actions"))
