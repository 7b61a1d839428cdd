"""A transactional copy with aiokafka, which reads no message: `kafka_copy BROKER PREFIX`. It is our ceiling."""

import asyncio
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord


async def main(broker: str, prefix: str) -> None:
    consumer = AIOKafkaConsumer(
        f"{prefix}.reports",
        bootstrap_servers=broker,
        group_id=prefix,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
    )
    producer = AIOKafkaProducer(bootstrap_servers=broker, transactional_id=prefix, max_batch_size=512 * 1024)
    async with consumer, producer:
        while True:
            if fetched := await consumer.getmany(timeout_ms=1000):
                async with producer.transaction():
                    await asyncio.gather(*(_copy(producer, f"{prefix}.records", some) for some in fetched.values()))
                    offsets = {place: messages[-1].offset + 1 for place, messages in fetched.items()}
                    await producer.send_offsets_to_transaction(offsets, prefix)


async def _copy(producer: AIOKafkaProducer, topic: str, messages: list[ConsumerRecord]) -> None:
    batches = [producer.create_batch()]
    for message in messages:
        while batches[-1].append(key=message.key, value=message.value, timestamp=None) is None:
            batches.append(producer.create_batch())
    for batch in batches:
        await (await producer.send_batch(batch, topic, partition=messages[0].partition))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
