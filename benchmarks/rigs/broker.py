"""A real Kafka broker, with the few things that a benchmark asks of it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from zlib import crc32

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from benchmarks.workloads import Event, encode
from scripts.servers import KafkaCluster

PARTITIONS = 4


class Broker(KafkaCluster):
    def __init__(self, folder: Path) -> None:
        # The tests' cleaner wakes twice a second; this is Kafka's own default.
        super().__init__(folder, quick=False, properties={"log.cleaner.backoff.ms": 15_000})

    def create(self, *topics: str) -> None:
        async def create() -> None:
            async with self._admin() as admin:
                await admin.create_topics([NewTopic(topic, PARTITIONS, 1) for topic in topics])

        asyncio.run(create())

    def publish(self, topic: str, events: Sequence[Event], ready: Callable[[], None] = lambda: None) -> None:
        """One message an event, keyed by run. All are packed before `ready` is called, so they land as a backlog."""

        async def publish() -> None:
            async with AIOKafkaProducer(bootstrap_servers=self.bootstrap, max_batch_size=512 * 1024) as producer:
                batches: list[list] = [[] for _ in range(PARTITIONS)]
                for event in events:
                    key, value = event["run"].encode(), encode(event)
                    own = batches[crc32(key) % PARTITIONS]
                    while not own or own[-1].append(key=key, value=value, timestamp=None) is None:
                        own.append(producer.create_batch())

                async def send(number: int) -> None:
                    for batch in batches[number]:
                        await (await producer.send_batch(batch, topic, partition=number))

                ready()
                await asyncio.gather(*map(send, range(PARTITIONS)))

        asyncio.run(publish())

    def committed(self, group: str) -> int:
        """How many messages the group has put behind it."""

        async def committed() -> int:
            async with self._admin() as admin:
                return sum(max(0, each.offset) for each in (await admin.list_consumer_group_offsets(group)).values())

        return asyncio.run(committed())

    def read(self, topic: str) -> list[bytes]:
        """All that is committed. A partition's messages are in order."""

        async def read() -> list[bytes]:
            places, values = [TopicPartition(topic, number) for number in range(PARTITIONS)], []
            async with AIOKafkaConsumer(bootstrap_servers=self.bootstrap, isolation_level="read_committed") as consumer:
                consumer.assign(places)
                await consumer.seek_to_beginning()
                for place, end in (await consumer.end_offsets(places)).items():
                    while await consumer.position(place) < end:
                        fetched = await consumer.getmany(place, timeout_ms=200)
                        values += [message.value for message in fetched.get(place, ())]
            return values

        return asyncio.run(read())

    @asynccontextmanager
    async def _admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        admin = AIOKafkaAdminClient(bootstrap_servers=self.bootstrap)
        try:
            await admin.start()
            yield admin
        finally:
            await admin.close()
