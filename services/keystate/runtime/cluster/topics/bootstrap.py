"""Nothing may be appended to an events partition before its first rules, or it would be rejected for want of them."""

from contextlib import aclosing, suppress

from keystate.runtime.cluster.client.connection import Kafka, Place
from keystate.runtime.cluster.client.reader import read_to_end
from keystate.runtime.cluster.topics.batches import NotAParcel, unpack
from keystate.runtime.cluster.topics.definitions import changed_count


async def is_open(kafka: Kafka, number: int) -> bool:
    """Whether the partition has had rules. Its end offset cannot tell: an aborted transaction takes offsets too.

    Raises `Halt` if the partition was written when the topic had another count.
    """
    place = Place("events", number)
    async with aclosing(read_to_end(kafka, place)) as batches:
        async for messages in batches:
            for message in messages:
                with suppress(NotAParcel):
                    partitions = unpack(message.value or b"").partitions
                    if partitions != kafka.partitions:
                        raise changed_count(kafka.settings.named("events"), kafka.partitions, partitions)
                    return True
    return await kafka.start_of(place) > 0
