import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from keystate import AlreadyConfirmed, AsyncClient, Refused, Unreachable
from tests.support.cluster import Cluster, eventually
from tests.support.embedded import keystate

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    rules = Path(__file__).with_name("rules.yaml").read_text(), keystate("demo", "--print-rules").stdout
    with Cluster(tmp_path_factory.mktemp("cluster"), *rules) as cluster:
        cluster.collector, *_ = cluster.start("collector", "engine", "api")
        yield cluster


def kafka(cluster):
    return {"bootstrap_servers": cluster.kafka.bootstrap, "topic": f"{cluster.prefix}.reports"}


async def test_a_gate_waits_until_the_reports_that_went_by_kafka_are_judged(cluster, run_id):
    async with AsyncClient(cluster.url, agent="payer", kafka=kafka(cluster), timeout=60) as client:
        run = client.start("shop", run_id)
        run.report("anything", "x" * 2_000_000)
        run.report("quality", 1)
        await run.handoff("ship", {"weight": 3})
        assert client.stats.rejected == 1

        cluster.collector.freeze()
        run.report("quality", 0.5)
        asking = asyncio.create_task(run.handoff("ship", {"weight": 3}))
        await asyncio.sleep(0.5)
        cluster.collector.thaw()
        with pytest.raises(Refused, match="quality") as refused:
            await asking
        assert not isinstance(refused.value, Unreachable)
        assert [action.type for action in await run.as_agent("writer").actions(wait=60)] == ["retry"]

        async with run.effect("payment", "p1", {"amount": 5}) as effect:
            effect.confirm("paid")
        with pytest.raises(AlreadyConfirmed) as again:
            await run.effect("payment", "p1", {"amount": 5}).__aenter__()
        assert again.value.receipt == "paid"
        run.verdict(True, judge="human")
    eventually(lambda: cluster.standing("shop", run_id)["verdicts"] == {"human": True})


def test_a_short_script_first_finds_its_broker_while_exiting(cluster):
    by_name = json.dumps(kafka(cluster)).replace("127.0.0.1", "localhost")
    client = f"Client({cluster.url!r}, kafka={by_name}, exit_timeout=60)"
    subprocess.check_call([sys.executable, "-c", f"from keystate import Client; {client}.start('shop', 'brief')"])
    eventually(lambda: cluster.http.get("/v1/scopes/shop/runs/brief").status_code == 200)


def test_the_demos_agents_run_against_a_cluster(cluster):
    demo = keystate("demo", "--exit", "--url", cluster.url)
    assert (demo.returncode, demo.stderr) == (0, "")
    assert "4 runs: 3 verified, 1 still open" in demo.stdout
