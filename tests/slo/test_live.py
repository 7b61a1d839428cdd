import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import Cluster
from tests.support.embedded import Server, eventually, keystate
from tests.support.learning import command
from tests.support.receiver import Receiver

RULES = """\
version: 1
scope: s
owner: product
slo:
  target: 0.9
  hops: {planner: {}, coder: {owner: tools}}
"""


def run(name, *, good):
    step = {"type": "step", "agent": "coder", "caller": "planner", "name": "build", "error": None if good else "boom"}
    end = {"type": "end", "outcome": "success" if good else "failure"}
    return [{"scope": "s", "run": name, **event} for event in (step, end)]


def objective(server):
    (report,) = server.get("/v1/objectives")["objectives"]
    return report


def gauges(server, name):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return {
        sample.labels["hop"]: sample.value for family in families for sample in family.samples if sample.name == name
    }


def test_objectives_are_live_page_and_survive_a_crash_on_the_embedded_server(tmp_path):
    with Receiver() as pager, Server(tmp_path, RULES, "--webhook", pager.url) as server:
        assert (objective(server)["status"], gauges(server, "keystate_slo_budget_left")) == ("no data", {})

        server.send(*run("good", good=True), *(event for n in range(6) for event in run(f"bad{n}", good=False)))
        pager.wait_for(2)
        server.kill()
        server.start()
        server.send(*run("later", good=False))

        report = eventually(lambda: (seen := objective(server))["runs"] >= 8 and seen)
        assert (report["runs"], report["bad"], report["alerting"]) == (8, 7, True)
        assert [(hop["name"], hop["bad"], hop["callers"]) for hop in report["hops"]] == [
            ("planner", 0, []),
            ("coder", 7, ["planner"]),
        ]
        assert gauges(server, "keystate_slo_bad_runs") == {"": 7, "planner": 0, "coder": 7}
        pages = {page["id"]: page for request in pager.taken if (page := request.json).get("command") == "slo_burn"}
        assert sorted(page["owner"] for page in pages.values()) == ["product", "tools"]

        analyzed = command("analyze", "--data", server.data, "--format", "json").json["scopes"]["s"]
        assert (analyzed["runs"], analyzed["objective"]["hops"][1]["attained"]["count"]) == (8, 1)


@pytest.mark.cluster
def test_a_cluster_counts_its_objectives_and_its_history_can_be_analyzed(tmp_path):
    with Cluster(tmp_path, RULES) as cluster:
        cluster.start("all")
        for event in (event for number in range(5) for event in run(f"r{number}", good=number == 0)):
            cluster.send(event)
        report = eventually(lambda: (seen := objective(cluster))["runs"] >= 5 and seen)
        assert (report["runs"], report["bad"], report["hops"][1]["burns"][0]["firing"]) == (5, 4, True)

        brokers = cluster.environment["KEYSTATE_KAFKA"]
        done = keystate("analyze", "--kafka", brokers, "--format", "json", **cluster.environment)
        analyzed = json.loads(done.stdout)["scopes"]["s"]
        assert (analyzed["runs"], analyzed["successes"]) == (5, 1)
