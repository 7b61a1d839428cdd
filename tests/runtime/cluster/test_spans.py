"""OTLP through two API processes."""

import httpx
import pytest

from tests.api.inbound.senders import RULES, TOOL
from tests.collector.otlp.test_calls import CLIENT, CONTENT, MCP, SERVER, nested, request
from tests.support.cluster import Cluster, eventually


@pytest.mark.cluster
def test_a_call_whose_spans_reach_two_apis_is_one_step_and_both_count_its_spans(tmp_path):
    root, client, server = nested(("app", 1, {}), ("mcp", CLIENT, TOOL | MCP | CONTENT), ("mcp", SERVER, TOOL | MCP))
    with Cluster(tmp_path, RULES) as cluster:
        urls = [service.url for service in cluster.start("all", "api")]
        cluster.send({"scope": "desk", "run": "ab" * 16, "type": "start"})
        with httpx.Client(timeout=60, trust_env=False) as http:
            for url, spans in zip([*urls, urls[0]], (server, client, root), strict=True):
                http.post(f"{url}/v1/traces?scope=desk", json=request(spans)).raise_for_status()

            def counts():
                rows = [row for url in urls for row in http.get(f"{url}/v1/scopes/desk").json()["spans"]]
                return [(row["kind"], row["count"]) for row in rows]

            eventually(lambda: counts() == [("MCP tools/call", 2), ("app", 1)] * 2)
        cluster.send({"scope": "desk", "run": "ab" * 16, "type": "step", "name": "last"})
        eventually(lambda: cluster.standing("desk", "ab" * 16)["counters"]["steps"] == 2)
        assert [each["reason"] for each in cluster.records("desk", "ab" * 16) if each["kind"] == "ignored"] == [
            "duplicate"
        ]
        cluster.assert_replays()
