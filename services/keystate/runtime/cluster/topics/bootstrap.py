"""What the beginning of an events partition tells: whether it has had rules, and whether it has been judged."""

import logging
from contextlib import aclosing, suppress

from keystate.messages.log import Tick
from keystate.runtime.cluster.client.connection import Kafka, Place
from keystate.runtime.cluster.client.reader import read_to_end
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.topics.batches import NotABatch, unpack
from keystate.runtime.cluster.topics.definitions import changed_count

log = logging.getLogger(__name__)


async def is_open(kafka: Kafka, number: int) -> bool:
    """Whether the partition has had rules. Its end offset cannot tell: an aborted transaction takes offsets too.

    Nothing may be appended before that, or it would be rejected for lack of them.
    Raises `Halt` if the partition was written when the topic had another count.
    """
    place = Place("events", number)
    async with aclosing(read_to_end(kafka, place)) as batches:
        async for messages in batches:
            for message in messages:
                with suppress(NotABatch):
                    partitions = unpack(message.value or b"").partitions
                    if partitions != kafka.partitions:
                        raise changed_count(kafka.settings.named("events"), kafka.partitions, partitions)
                    return True
    return await kafka.start_of(place) > 0


async def start_without_state(kafka: Kafka, place: Place) -> int:
    """Where an engine that finds no state begins. Raises `Halt` if there was one."""
    if not await _was_judged(kafka, place):
        return 0
    problem = (
        f"{kafka.settings.named('state')} partition {place.number} is empty, but its log has been judged before: "
        "the topic was deleted or recreated"
    )
    if not kafka.settings.skip_lost:
        raise Halt(
            f"{problem}. Judging the log again would repeat its records and pages, so nothing was done. Restore the "
            "topic if you can. To forget all runs and go on from the end of the log, start the engines once with "
            "--skip-lost."
        )
    log.error("going on without the runs", extra={"reason": problem})
    return await kafka.end_of(place)


async def _was_judged(kafka: Kafka, place: Place) -> bool:
    """A tick is committed only together with a position."""
    async with aclosing(read_to_end(kafka, place)) as batches:
        async for messages in batches:
            for message in messages:
                with suppress(NotABatch):
                    if any(type(entry) is Tick for entry in unpack(message.value or b"").entries):
                        return True
    return False
