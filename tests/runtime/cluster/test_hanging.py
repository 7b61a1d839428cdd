"""A transaction whose markers Kafka has skipped must neither stop a partition nor lose an action."""

import pytest

from keystate.runtime.cluster.client.connection import Place
from keystate.runtime.cluster.client.writer import Writer
from tests.support.cluster import Cluster, eventually
from tests.support.servers import kafka_cluster

pytestmark = [pytest.mark.chaos, pytest.mark.cluster]

RULES = """
version: 1
scope: shop
states: {quality: {criteria: {healthy: value}}}
policies: [{id: page, when: quality.failed, action: {type: alert}}]
"""


def hang(name, mail):
    """Writes as part of a transaction of which the coordinator is never told, so that it sends no marker."""

    async def write(kafka):
        async with kafka.producer(transactional_id=name) as producer:
            await producer.begin_transaction()
            producer._txn_manager._txn_partitions.update(map(kafka.address, mail))
            await Writer(kafka, producer).send(mail)

    return write


def test_it_is_aborted_if_its_state_hangs_and_else_committed(tmp_path):
    trusting = {"transaction.partition.verification.enable": "false"}
    with (
        kafka_cluster(tmp_path / "kafka", properties=trusting) as kafka,
        Cluster(tmp_path, RULES, kafka=kafka) as cluster,
    ):
        undone, owed = [(b"undone", b"not valid", ())], [(b"owed", b"{}", ())]
        cluster.call(hang("engine.0", {Place("state", 0): undone, Place("actions", 0): undone}))
        cluster.call(hang("engine.1", {Place("actions", 1): owed}))
        cluster.call(hang("engine.blind", {Place("blind", 0): undone}))
        cluster.call(hang("recorder.objectives", {Place("objectives", 0): undone}))
        cluster.start("collector", "engine", "recorder")
        assert [message.key for message in cluster.messages("actions")] == [b"owed"]

        cluster.report(*({"scope": "shop", "run": f"r{n}", "state": "quality", "value": False} for n in range(10)))
        eventually(lambda: len(cluster.messages("actions")) == 11)
