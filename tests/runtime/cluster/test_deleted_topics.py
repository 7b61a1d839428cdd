"""Someone deletes a topic or a consumer group. Nothing is repeated, and nothing is lost in silence."""

import pytest
from aiokafka.admin import NewTopic
from aiokafka.protocol.admin import DeleteGroupsRequest

from keystate.runtime.cluster.topics.definitions import plans
from tests.support.cluster import Cluster, eventually
from tests.support.receiver import Receiver

pytestmark = [pytest.mark.chaos, pytest.mark.cluster, pytest.mark.timeout(400)]

RULES = """
version: 1
scope: shop
states: {quality: {criteria: {healthy: value >= 0.5}}}
policies: [{id: tell, when: quality.unhealthy, action: {type: alert}}]
"""


def report(cluster, *runs, value=0):
    cluster.report(*({"scope": "shop", "run": run, "state": "quality", "value": value} for run in runs))


def delete(cluster, name):
    topic = cluster.settings.named(name)
    cluster.call(lambda kafka: kafka._admin.delete_topics([topic]))
    eventually(lambda: topic not in cluster.call(lambda kafka: kafka._admin.list_topics()))


def recreate(cluster, name):
    delete(cluster, name)
    configs = {"max.message.bytes": str(cluster.settings.message_bytes), **plans(cluster.settings)[name].required}
    topic = NewTopic(cluster.settings.named(name), 1, 1, topic_configs=configs)
    cluster.call(lambda kafka: kafka._admin.create_topics([topic]))


def delete_group(cluster, name):
    request = DeleteGroupsRequest([cluster.settings.named(name)])
    eventually(lambda: cluster.call(lambda kafka: kafka._admin._send_request(request)).results[0][1] == 0)


def paged(hook):
    return sorted(request.json["run"] for request in hook.taken if request.json["kind"] == "action")


def test_deleted_groups_repeat_nothing_and_deleted_state_stops_the_service(tmp_path):
    with Receiver() as hook, Cluster(tmp_path, RULES, webhook=hook.url, partitions=1) as cluster:
        collector, engine, executor = cluster.start("collector", "engine", "executor")
        report(cluster, "a", "b")
        eventually(lambda: paged(hook) == ["a", "b"])
        for name, service in (("collector", collector), ("executor", executor)):
            service.stop()
            delete_group(cluster, name)
        report(cluster, "c")
        collector.launch()
        executor.launch()
        eventually(lambda: "c" in paged(hook))
        assert paged(hook) == ["a", "b", "c"]

        for service in (collector, executor):
            service.stop()
        recreate(cluster, "parked")
        stopped = cluster.keystate("service", "executor", "--port", 0)
        assert (stopped.returncode, "parked partition 0 was deleted" in stopped.stderr) == (2, True), stopped.stderr

        records = cluster.topic("records")
        engine.freeze()
        recreate(cluster, "state")
        engine.thaw()
        eventually(lambda: not engine.pid, within=120)
        assert "deleted or recreated" in engine.output()
        stopped = cluster.keystate("service", "engine", "--port", 0)
        assert (stopped.returncode, "judged before" in stopped.stderr) == (2, True), stopped.stderr
        cluster.service("engine", "--skip-lost").start()
        eventually(lambda: [message.key for message in cluster.messages("state")].count(b"position") > 2)
        assert cluster.topic("records") == records


def test_reports_that_are_recreated_behind_a_paused_collector_are_all_read(tmp_path):
    with Cluster(tmp_path, RULES, partitions=1, session="30s") as cluster:
        collector, _ = cluster.start("collector", "engine")

        def judged():
            return sorted(record["run"] for record in cluster.topic("records") if record["kind"] == "state")

        old, new = [f"old{n}" for n in range(10)], [f"new{n}" for n in range(30)]
        report(cluster, *old, value=1)
        eventually(lambda: judged() == sorted(old) and cluster.messages("parked"))
        collector.freeze()
        recreate(cluster, "reports")
        report(cluster, *new, value=1)
        collector.thaw()
        eventually(lambda: judged() == sorted(old + new), within=120)
        assert "may have been deleted unread" in collector.output()

        delete(cluster, "records")
        eventually(lambda: not collector.pid)
        assert ".records was deleted" in collector.output()
