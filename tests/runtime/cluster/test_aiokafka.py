"""aiokafka's traps, each on a real broker. If one of these fails after an upgrade, look at `aiokafka_patches.py`."""

import asyncio
import time

import pytest
from aiokafka.conn import AIOKafkaConnection
from aiokafka.consumer.fetcher import PartitionRecords

from keystate.messages.log import RulesEntry
from keystate.runtime.cluster.client.connection import Place
from keystate.runtime.cluster.client.reader import reading, restore
from keystate.runtime.cluster.client.writer import Writer, writing
from keystate.runtime.cluster.errors import Fenced
from keystate.runtime.cluster.topics.batches import EntryBatch, pack
from keystate.runtime.cluster.topics.bootstrap import is_open
from keystate.runtime.cluster.topics.catch_up import CatchUp
from tests.runtime.cluster.faults import EAGER_COMPACTION, configure
from tests.support.cluster import Cluster

pytestmark = [pytest.mark.cluster]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("traps"), gap="2s") as cluster:
        yield cluster


def put(place, key, value):
    return {place: [(key, value, ())]}


async def leave_open(kafka, name, mail):
    async with kafka.producer(transactional_id=name) as producer:
        await producer.begin_transaction()
        await Writer(kafka, producer).send(mail)


def test_a_new_owner_fences_the_old_and_restores_only_what_was_committed(cluster):
    place = Place("state", 1)

    async def change_owners(kafka):
        async with writing(kafka, transactional_id="owner") as old:
            await old.commit({place: [(b"a", b"1", ()), (b"gone", b"1", ()), (b"gone", None, ())]})
            await leave_open(kafka, "owner", put(place, b"a", b"never committed"))
            async with writing(kafka, transactional_id="owner"):
                for _ in range(2):
                    with pytest.raises(Fenced):
                        await old.commit(put(place, b"a", b"from a zombie"))
                return await restore(kafka, place)

    assert cluster.call(change_owners) == {b"a": b"1"}


def test_a_transaction_with_a_failed_send_is_not_committed(cluster):
    place = Place("parked", 0)

    async def send_half(kafka):
        async with writing(kafka, transactional_id="half") as writer:
            with pytest.raises(Fenced):
                # A compacted topic refuses a message without a key.
                await writer.commit(put(place, b"a", b"1") | put(Place("parked", 1), None, b"2"))
        async with writing(kafka, transactional_id="half"):
            return await restore(kafka, place)

    assert cluster.call(send_half) == {}


def test_a_connection_that_is_slow_to_close_does_not_cancel_its_owner(cluster, monkeypatch):
    close = AIOKafkaConnection.close

    def slowly(self, *arguments, **options):
        close(self, *arguments, **options)
        return vars(self).setdefault("never_closed", asyncio.Future())

    async def read_and_leave(kafka):
        async with reading(kafka, {Place("runs", 0): None}) as reader:
            await reader.read(0.2)
            monkeypatch.setattr(AIOKafkaConnection, "close", slowly)
        monkeypatch.undo()
        return "still running"

    assert cluster.call(read_and_leave) == "still running"


def test_aborted_rules_do_not_open_a_partition(cluster):
    async def abort(kafka):
        rules = pack(EntryBatch(partitions=kafka.partitions, entries=[RulesEntry(scope="s")]))
        await leave_open(kafka, "opener", put(Place("events", 0), None, rules))
        async with writing(kafka, transactional_id="opener") as writer:
            before = await is_open(kafka, 0)
            await writer.commit(put(Place("events", 0), None, rules))
        return before, await is_open(kafka, 0)

    assert cluster.call(abort) == (False, True)


def test_catching_up_counts_only_if_it_was_quick_and_needs_no_quiet(cluster):
    place = Place("reports", 0)

    async def follow(kafka):
        async with writing(kafka) as writer:
            catch_up = CatchUp(kafka, place)
            await writer.send(put(place, None, b"1"))
            answers = [await catch_up.passed(0)]
            await writer.send(put(place, None, b"2"))
            await asyncio.sleep(2.1)
            answers.append(await catch_up.passed(1))
            kafka.settings.gap = 600_000
            patient = CatchUp(kafka, place)
            answers.append(await patient.passed(1))
            await writer.send(put(place, None, b"3"))
            return [*answers, await patient.passed(2)]

    assert cluster.call(follow) == [False, False, False, True]


def test_an_empty_control_batch_left_by_compaction_is_read_past(cluster, monkeypatch):
    place = Place("state", 0)
    cluster.call(lambda kafka: kafka.end_of(place))
    configure(cluster, "state", EAGER_COMPACTION)
    repaired, empty = PartitionRecords._contains_abort_marker, []

    def watching(self, batch):
        records = list(batch)
        empty.extend([] if records else [batch.base_offset])
        return repaired(self, iter(records))

    monkeypatch.setattr(PartitionRecords, "_contains_abort_marker", watching)

    async def compact(kafka):
        await leave_open(kafka, "fenced", put(place, b"a", b"aborted"))
        async with writing(kafka, transactional_id="fenced"), writing(kafka, transactional_id="other") as writer:
            deadline = time.monotonic() + 120
            while not empty and time.monotonic() < deadline:
                await writer.commit(put(place, b"a", b"committed"))
                await asyncio.sleep(0.3)
                stored = await restore(kafka, place)
        return stored

    assert cluster.call(compact) == {b"a": b"committed"}
    assert empty
