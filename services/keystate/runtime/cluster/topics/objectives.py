"""The objectives topic, in which one recorder keeps the counts that every API reads."""

from collections.abc import Mapping

from keystate.runtime.cluster.client.connection import Kafka, Place
from keystate.runtime.cluster.topics.position import damaged
from keystate.slo import StoredCountsError, Tracker

OBJECTIVES = Place("objectives", 0)
COUNTED = b"counted"


def tracker_of(kafka: Kafka, stored: Mapping[bytes, bytes]) -> Tracker:
    try:
        return Tracker((key.decode(errors="replace"), value) for key, value in stored.items() if key != COUNTED)
    except StoredCountsError as error:
        raise damaged(kafka.settings.named("objectives"), str(error)) from None
