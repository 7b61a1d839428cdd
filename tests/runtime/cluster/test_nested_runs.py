"""Parents and children on different partitions."""

import pytest

from keystate.runtime.cluster.topics.batches import partition_of
from tests.support.cluster import Cluster, eventually

CHILDREN = [f"c{number}" for number in range(12)]


@pytest.mark.cluster
def test_commands_and_costs_cross_partitions_once_though_the_engine_is_killed(tmp_path):
    parent = {"scope": "desk", "run": "top"}
    with Cluster(tmp_path, "version: 1\nscope: desk", "version: 1\nscope: lab") as cluster:
        assert len({partition_of("lab", run, cluster.settings.partitions) for run in CHILDREN}) > 1
        engine, *_ = cluster.start("engine", "api", "collector")

        def children():
            return sorted(each["outcome"] or each["status"] for each in cluster.standing("desk", "top")["children"])

        cluster.send(
            parent | {"type": "start"},
            *({"scope": "lab", "run": run, "type": "start", "parent": parent} for run in CHILDREN),
            *({"scope": "lab", "run": run, "type": "model", "cost": 1, "input_tokens": 10} for run in CHILDREN),
            parent | {"type": "control", "command": "pause"},
        )
        eventually(lambda: children() == ["paused"] * 12)
        cluster.send(
            parent | {"type": "control", "command": "resume"},
            *({"scope": "lab", "run": run, "type": "end", "outcome": "success"} for run in CHILDREN[:8]),
        )
        engine.kill()
        engine.start()
        eventually(lambda: children() == ["live"] * 4 + ["success"] * 8)
        eventually(lambda: len(cluster.get("/v1/scopes/desk/runs/top/calls")["calls"]) == 8)
        ended = next(r for r in cluster.send(parent | {"type": "control", "command": "abort"}) if "summary" in r)
        assert [ended["summary"][name] for name in ("steps", "cost", "tokens")] == [8, 8, 80]
        eventually(lambda: children() == ["aborted"] * 4 + ["success"] * 8)
        commands = [record["type"] for record in cluster.records("lab", "c11") if record["kind"] == "action"]
        assert commands == ["pause", "resume", "abort"]
        cluster.assert_replays()
