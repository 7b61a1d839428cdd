"""What the cluster depends on, besides Kafka, going away."""

import json

import pytest

from keystate.messages.log import RulesEntry
from keystate.runtime.cluster import export
from tests.support.cluster import Cluster, eventually
from tests.support.receiver import Receiver
from tests.support.servers import etcd_server

pytestmark = [pytest.mark.chaos, pytest.mark.cluster, pytest.mark.timeout(400)]

RULES = """
version: 1
scope: shop
states: {quality: {criteria: {healthy: value >= 0.5}}}
policies:
  - {id: tell, when: quality.unhealthy, action: {type: alert}}
  - {id: mend, when: quality.unhealthy, wait: 1h, action: {type: retry, target: clerk}}
"""


def quality(run, value):
    return {"scope": "shop", "run": run, "state": "quality", "value": value}


def test_rules_outlive_etcd_and_a_gate_without_an_engine_can_be_asked_again(tmp_path):
    with etcd_server(tmp_path / "etcd") as etcd, Cluster(tmp_path, RULES, etcd=etcd, rules_every="3s") as cluster:
        engine, api = cluster.start("engine", "api")
        cluster.send(quality("r", 0.6))

        def await_revision(threshold):
            revision = cluster.push(RULES.replace("0.5", threshold)).revision
            eventually(lambda: cluster.get("/v1/scopes/shop")["revision"] == revision)

        etcd.restart()
        await_revision("0.55")
        for service in (engine, api):
            service.stop()
        api.start()
        assert len(cluster.get("/v1/scopes/shop")["history"]) == 2

        etcd.kill()
        engine.start()
        assert "failed" in [record.get("status") for record in cluster.send(quality("r", 0.52))]

        def copies():
            return [e.text for e in export.partition_entries(cluster.settings, 0) if isinstance(e, RulesEntry)]

        so_far = len(copies())
        assert "0.55" in eventually(lambda: copies()[so_far:])[0]

        engine.freeze()
        etcd.start()
        for number in range(3):
            written = json.loads(etcd.ctl("put", "other", str(number), "-w", "json"))
        etcd.ctl("compact", str(written["header"]["revision"]))
        engine.thaw()
        await_revision("0.1")
        eventually(lambda: cluster.standing("shop", "r")["states"]["quality"]["status"] == "healthy")

        engine.stop()
        impatient = cluster.service("api", "--gap", "2s").start()
        gate = {"scope": "shop", "run": "r", "type": "handoff", "edge": "undeclared", "id": "once"}
        url = f"{impatient.url}/v1/events?wait=true"
        eventually(lambda: cluster.http.post(url, json=gate).status_code == 504)
        engine.launch()
        assert [(record["allowed"], record["replayed"]) for record in cluster.send(gate)] == [(False, True)]


def test_a_dead_webhook_delays_nobody_and_gets_its_pages_after_a_crash(tmp_path):
    with Receiver() as live, Receiver(status=503) as dead, Receiver(status=503) as clerk:
        notify = tmp_path / "notify.yaml"
        channels = {
            name: {"type": "webhook", "url": hook.url, "group": False}
            for name, hook in (("live", live), ("dead", dead))
        }
        routes = {"routes": [{"to": ["dead", "live"]}], "agents": {"clerk": {"scope": "shop", "url": clerk.url}}}
        notify.write_text(json.dumps({"version": 1, "channels": channels, **routes}))
        with Cluster(tmp_path, RULES, notify=notify) as cluster:
            *_, executor = cluster.start("collector", "engine", "executor")
            runs = {f"r{number}" for number in range(6)}
            cluster.report(*(quality(run, 0) for run in runs))

            def paged(hook):
                return {request.json["run"] for request in hook.taken if request.json["kind"] == "action"}

            eventually(lambda: paged(live) == runs)

            async def unread(kafka):
                committed = await kafka._admin.list_consumer_group_offsets(f"{cluster.prefix}.executor")
                ends = [await kafka.end_of(place) for place in kafka.places("actions")]
                return sum(ends) - sum(position.offset for position in committed.values())

            eventually(lambda: cluster.call(unread) == 0)
            assert cluster.messages("parked")
            executor.kill()
            cluster.report(quality("r0", 1))
            eventually(lambda: [action for action in cluster.topic("actions") if action["kind"] == "resolved"])
            dead.status = clerk.status = 200
            executor.start()

            eventually(lambda: paged(dead) >= runs - {"r0"} and paged(clerk) == runs - {"r0"}, within=120)

            def dropped():
                results = [json.loads(message.value) for message in cluster.messages("deliveries")]
                return [r["run"] for r in results if (r["message"], r["status"]) == ("instruction", "dropped")]

            assert eventually(dropped) == ["r0"]
