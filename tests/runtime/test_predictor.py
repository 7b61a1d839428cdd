"""The learned warning on the two real servers."""

import json

import pytest

from keystate.collector.files.export import export_line
from keystate.messages.records import encode_record
from keystate.runtime.cluster.export import stored_entries
from keystate.runtime.embedded import export
from keystate.runtime.replay import replay
from tests.support.cluster import Cluster
from tests.support.embedded import Server, eventually
from tests.support.learning import command
from tests.support.predictors import WARNED, model
from tests.support.receiver import Receiver

RULES = f"version: 1\nscope: story\n{WARNED}"


def flagged_but_good(server, numbers):
    calls = ({"type": "step", "name": "pay", "error": "declined"}, {"type": "end", "outcome": "success"})
    records = server.send(*({"scope": "story", "run": f"r{n}", **call} for n in numbers for call in calls))
    assert sum("1 failed step in a row" in (record.get("reason") or "") for record in records) == len(numbers)


def pages(receiver):
    return [request.json for request in receiver.taken if b"predictor_drift" in request.body]


def false_alarms(server):
    return server.get("/v1/scopes/story")["false_alarms"]


DRIFTED = {"runs": 20, "flagged": 20, "expected": 0.1, "drifted": True}


def replayed(folder, entries):
    (folder / "log.jsonl").write_bytes(b"\n".join(map(export_line, entries)))
    return [json.loads(encode_record(record)) for record in replay([folder / "log.jsonl"])]


def about_drift(records):
    return [(record["kind"], record.get("id")) for record in records if record.get("command") == "predictor_drift"]


def test_on_the_embedded_server(tmp_path):
    with Receiver() as receiver:
        server = Server(tmp_path, RULES, "--gap", "10m", "--webhook", receiver.url)
        (file := server.rules.with_name("model.json")).write_text(model())
        with server:
            flagged_but_good(server, range(20))
            eventually(lambda: pages(receiver))
            assert false_alarms(server) == DRIFTED
            assert "flagged 20 of the latest 20" in command("status", "story", "--url", server.url).out
            server.send({"scope": "story", "run": "live", "type": "step", "name": "pay", "error": "declined"})
            assert server.standing("story", "live")["prediction"]["likely_to_fail"]
            assert "risk of failure is 0.68" in command("status", "story", "live", "--url", server.url).out
            file.write_text(model(bias=-1.9))
            eventually(lambda: len(pages(receiver)) == 2)
            assert false_alarms(server) == DRIFTED | {"runs": 0, "flagged": 0, "drifted": False}
            server.stop()
    stored = [json.loads(record) for record in export.stored_records(server.data)]
    assert [kind for kind, _ in about_drift(stored)] == ["action", "cleared"]
    assert replayed(tmp_path, export.stored_entries(server.data)) == stored


@pytest.mark.cluster
@pytest.mark.chaos
def test_on_the_cluster_the_runs_of_all_partitions_count_together(tmp_path):
    with Receiver() as receiver, Cluster(tmp_path, webhook=receiver.url) as cluster:
        key = f"/{cluster.prefix}/patterns/model.json"
        cluster.etcd.ctl("put", key, stdin=model())
        cluster.etcd.ctl("put", cluster.rules_key("story"), stdin=RULES)
        cluster.start("all")
        flagged_but_good(cluster, range(20))
        eventually(lambda: pages(receiver))
        eventually(lambda: false_alarms(cluster) == DRIFTED)
        cluster.etcd.ctl("put", key, stdin=model(bias=-1.9))
        eventually(lambda: len(pages(receiver)) == 2)
        stored = about_drift(cluster.topic())
        assert [kind for kind, _ in stored] == ["action", "cleared"]
        assert about_drift(replayed(tmp_path, stored_entries(cluster.settings))) == stored
