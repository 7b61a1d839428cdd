"""Ends a transaction that Kafka has left hanging.

If a partition has no leader while a transaction ends, as when the only broker restarts, Kafka 4.3 can skip its marker.
It then counts the transaction as over, while readers wait behind it for ever. Any later marker of its producer ends it.
"""

import asyncio
import logging
import time
from collections.abc import Sequence

from keystate.runtime.cluster.client.connection import PATIENCE, Kafka, Place, consumer
from keystate.runtime.cluster.client.writer import Writer

log = logging.getLogger(__name__)

_LONGEST_TRANSACTION = 2.0
"""Of another writer to the same partition. Taking a slower one for ours does no harm, as our marker does not end it."""


async def end_hanging(kafka: Kafka, writer: Writer, state: Place, others: Sequence[Place]) -> None:
    """For a writer that has just started, and keeps its position in `state`.

    Nobody remembers how the transaction was to end. If its state hangs, all is aborted and will be done again. If not,
    its state may stand, so the rest must too. Either can repeat a record, and neither can lose one.
    """
    if stuck := await _stuck(kafka, [state, *others]):
        commit = state not in stuck
        partitions = [f"{place.name}/{place.number}" for place in stuck]
        log.warning("ending a transaction that may hang", extra={"partitions": partitions, "commit": commit})
        await writer.mark([state, *others], commit=commit)


async def _stuck(kafka: Kafka, places: list[Place]) -> list[Place]:
    async with asyncio.timeout(PATIENCE), consumer(kafka.settings) as client:
        await client.start()
        ends = {place: await kafka.end_of(place) for place in places}
        deadline = time.monotonic() + _LONGEST_TRANSACTION
        while True:
            stable = await client.end_offsets([kafka.address(place) for place in places])
            stuck = [place for place in places if stable[kafka.address(place)] < ends[place]]
            if not stuck or time.monotonic() > deadline:
                return stuck
            await asyncio.sleep(0.02)
