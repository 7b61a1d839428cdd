import asyncio
import json
import subprocess
import sys

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from keystate import AsyncClient, Refused
from tests.support.servers import kafka_cluster

pytestmark = pytest.mark.cluster


async def test_reports_go_by_kafka_and_a_gate_waits_until_they_are_judged(tmp_path, server, run_id):
    with kafka_cluster(tmp_path) as kafka:
        admin = AIOKafkaAdminClient(bootstrap_servers=kafka.bootstrap)
        await admin.start()
        await admin.create_topics([NewTopic("keystate.reports", 3, 1)])
        await admin.close()
        settings = f"{server.url!r}, kafka={kafka.bootstrap.replace('127.0.0.1', 'localhost')!r}, exit_timeout=60"
        script = f"from keystate import Client; Client({settings}).start('shop', 'brief')"
        await asyncio.to_thread(subprocess.check_call, [sys.executable, "-c", script])

        consumer = AIOKafkaConsumer("keystate.reports", bootstrap_servers=kafka.bootstrap, auto_offset_reset="earliest")
        async with consumer, AsyncClient(server.url, kafka=kafka.bootstrap, timeout=60) as client:
            assert json.loads((await consumer.getone()).value)["run"] == "brief"
            run = client.start("shop", run_id)
            run.report("anything", "x" * 2_000_000)
            run.report("quality", 1)
            asking = asyncio.create_task(run.handoff("ship", {"weight": 300}))
            messages = [await consumer.getone() for _ in range(3)]
            assert not asking.done()
            # The test stands where the collector would, so that it decides when the reports are judged.
            server.send(*(json.loads(message.value) for message in messages))
            with pytest.raises(Refused) as refused:
                await asking
            assert ["weight" in reason for reason in refused.value.reasons] == [True]
            assert len({(message.key, message.partition) for message in messages}) == 1
            assert client.stats.rejected == 1
