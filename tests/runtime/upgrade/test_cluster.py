"""A running cluster of the first release, upgraded as docs/guides/upgrading.md says."""

import time

import pytest

from keystate.messages.times import format_time
from tests.api.inbound.senders import TOOL
from tests.runtime.upgrade.shop import RULES, Shop, event, released, switch
from tests.support.cluster import Cluster, by_run, eventually
from tests.support.embedded import KEYSTATE

pytestmark = [pytest.mark.cluster, pytest.mark.chaos, pytest.mark.timeout(900)]

ORDER = ("executor", "collector", "api", "recorder", "engine")
TRACE = "ab" * 16
MODEL = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 10}


def start_released(cluster, *names):
    services = [cluster.service(name) for name in names]
    for service in services:
        switch(service, released())
        service.launch()
    for service in services:
        service.wait_until_ready()
    return services


def upgrade(services):
    for service in services:
        assert service.pid, service.output()
        service.stop()
    for service in services:
        switch(service, KEYSTATE)
        service.launch()
    for service in services:
        service.wait_until_ready()


def traced(number):
    """One request with a model call and a tool call."""
    spans = [
        {
            "traceId": TRACE,
            "spanId": f"{2 * number + index + 1:016x}",
            "name": "call",
            "attributes": [{"key": key, "value": {"stringValue": str(value)}} for key, value in attributes.items()],
        }
        for index, attributes in enumerate([MODEL, TOOL])
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def send_by_every_way(cluster, count):
    """Nothing may be lost or counted twice, whichever services have been upgraded so far."""
    cluster.report(event("by-kafka", "step", name="read", input=count, output=count))
    cluster.send(event("by-http", "step", name="read", input=count, output=count, id=str(count)))
    cluster.http.post("/v1/traces?scope=shop", json=traced(count)).raise_for_status()
    for run in ("by-kafka", "by-http", TRACE):
        eventually(lambda run=run: cluster.records("shop", run))
        eventually(lambda run=run: cluster.standing("shop", run)["counters"]["steps"] == count)


def await_new_engines(cluster):
    """Returns once the API has seen them judge every partition."""
    moment = format_time(time.time_ns() // 1_000_000)
    eventually(lambda: cluster.get("/v1/status")["clock"] > moment)


def assert_whole(cluster):
    for run, records in by_run(cluster.topic("records")).items():
        assert [record["seq"] for record in records] == list(range(1, len(records) + 1)), run
    assert all(service.pid for service in cluster.services)
    assert cluster.standing("shop", TRACE)["counters"]["model_calls"] == 1


def rejections(cluster):
    return [record["reason"] for record in cluster.get("/v1/rejected")["rejected"] if record["run"] != "typo"]


def test_one_kind_of_service_at_a_time(tmp_path):
    released()
    with Shop(tmp_path) as shop, Cluster(tmp_path, RULES, notify=shop.notify) as cluster:
        services = start_released(cluster, *ORDER, "engine")
        send_by_every_way(cluster, 1)
        shop.begin(cluster)
        for count, name in enumerate(ORDER, 2):
            upgrade([service for service in services if name in service.command])
            if name == "engine":
                await_new_engines(cluster)
            send_by_every_way(cluster, count)
            shop.assert_kept()
        shop.finish()
        assert_whole(cluster)
        assert rejections(cluster) == ["the cluster's engines do not know events of type 'model' yet. Upgrade them"] * 2


def test_all_services_in_one_process_and_an_api_that_was_forgotten(tmp_path):
    released()
    with Shop(tmp_path) as shop, Cluster(tmp_path, RULES, notify=shop.notify) as cluster:
        whole, forgotten = start_released(cluster, "all", "api")
        send_by_every_way(cluster, 1)
        shop.begin(cluster)
        upgrade([whole])
        eventually(lambda: not forgotten.pid)
        assert "Upgrade" in forgotten.output()
        cluster.services.remove(forgotten)
        await_new_engines(cluster)
        send_by_every_way(cluster, 2)
        shop.finish()
        assert_whole(cluster)
        assert not rejections(cluster)
