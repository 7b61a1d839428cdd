"""The cluster remembers in Kafka that it has had tokens, so that an etcd that has lost them does not open the API."""

from keystate.runtime.cluster.client.connection import Kafka
from keystate.runtime.cluster.client.reader import reading
from keystate.runtime.cluster.client.writer import writing
from keystate.runtime.cluster.topics.outages import BLIND, notice

_KEY = b"had tokens"


async def had_tokens(kafka: Kafka) -> bool:
    ends = {BLIND: await kafka.end_of(BLIND)}
    if not ends[BLIND]:
        return False
    # Uncommitted, so that the open transaction of an engine that died does not hold up the API's start.
    async with reading(kafka, {BLIND: None}, isolation_level="read_uncommitted") as reader:
        while not reader.reached(ends):
            if any(message.key == _KEY for message in (await reader.read(0.02)).get(BLIND, ())):
                return True
    return False


async def note_tokens(kafka: Kafka) -> None:
    """In the one topic that is kept for ever, as a notice that tells its other readers nothing."""
    if not await had_tokens(kafka):
        _, value, headers = notice(0, ())
        async with writing(kafka, "blind") as writer:
            await writer.send({BLIND: [(_KEY, value, headers)]})
