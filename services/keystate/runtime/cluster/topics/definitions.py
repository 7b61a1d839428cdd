"""The cluster's topics: their names, the settings that each must have, and the check of those that exist."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from keystate.messages.times import DAY, HOUR, MINUTE, format_duration
from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.settings import KafkaSettings

Name = Literal[
    "reports",
    "events",
    "state",
    "records",
    "actions",
    "runs",
    "rejected",
    "receipts",
    "parked",
    "deliveries",
    "blind",
    "objectives",
]
SINGLE: tuple[Name, ...] = ("blind", "objectives")
"""What concerns the whole cluster has one partition."""
ALIGNED: tuple[Name, ...] = (
    *("events", "state", "records", "actions", "runs", "rejected", "receipts", "parked", "deliveries"),
)
"""Partition N of each of these belongs to the same runs."""

_APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}
_DELETE = {"cleanup.policy": "delete"}
_COMPACT = {"cleanup.policy": "compact"}
# A restore reads all that is not compacted yet, and only closed segments are compacted.
_SMALL_SEGMENTS = {"segment.bytes": str(64 * 1024 * 1024), "segment.ms": str(10 * MINUTE)}
_WHY = {
    "message.timestamp.type": "keystate's clock and its test for repeated reports rest on the broker's append time",
    "cleanup.policy": "any other policy would remove messages that keystate still needs",
}


@dataclass(frozen=True, slots=True)
class Plan:
    required: Mapping[str, str]
    """Checked at every start."""
    initial: Mapping[str, str]
    """Given when the topic is created; after that they are the operator's."""


def plans(settings: KafkaSettings) -> dict[Name, Plan]:
    history, in_transit = _kept(settings.retention), _kept(7 * DAY)
    return {
        "reports": Plan(_APPEND_TIME | _DELETE, in_transit),
        "events": Plan(_APPEND_TIME | _DELETE, _kept(max(settings.retention, 2 * settings.rules_every))),
        "state": Plan(_COMPACT, _SMALL_SEGMENTS),
        "records": Plan(_DELETE, history),
        "actions": Plan(_DELETE, in_transit),
        "runs": Plan(_DELETE, _kept(max(settings.retention, 400 * DAY))),
        "rejected": Plan(_DELETE, history),
        "receipts": Plan(_DELETE, _kept(HOUR) | {"segment.ms": str(HOUR)}),
        "parked": Plan(_COMPACT, _SMALL_SEGMENTS),
        "deliveries": Plan(_DELETE, history),
        "blind": Plan(_DELETE, _kept(-1)),
        "objectives": Plan(_COMPACT, _SMALL_SEGMENTS),
    }


def _kept(length: int) -> dict[str, str]:
    return {"retention.ms": str(length)}


def check_settings(settings: KafkaSettings, name: Name, actual: Mapping[str, str]) -> None:
    topic = settings.named(name)
    for key, wanted in plans(settings)[name].required.items():
        if actual.get(key) != wanted:
            raise _must_set(topic, key, actual.get(key), wanted, _WHY[key])
    # A managed service need not tell these. A message that is too large, or was deleted unread, is still noticed.
    size = int(actual.get("max.message.bytes") or settings.message_bytes)
    if name != "reports" and size < settings.message_bytes:
        raise _must_set(topic, "max.message.bytes", size, settings.message_bytes, "a run's state can be that large")
    retention = int(actual.get("retention.ms") or -1)
    if name == "events" and 0 <= retention < 2 * settings.rules_every:
        why = f"the rules are copied to it every {format_duration(settings.rules_every)}, and one copy must remain"
        raise _must_set(topic, "retention.ms", retention, 2 * settings.rules_every, why)


def check_counts(settings: KafkaSettings, counts: Mapping[Name, int], partitions: int) -> None:
    """`counts` may lack the topics that the broker could not describe just now."""
    for name, count in counts.items():
        wanted = 1 if name in SINGLE else partitions
        if name != "reports" and count != wanted:
            raise changed_count(settings.named(name), count, wanted)


def changed_count(topic: str, count: int, wanted: int) -> Halt:
    return Halt(
        f"The topic {topic} has {count} partitions, but this cluster was laid out for {wanted}. Runs would be "
        "separated from their state, so nothing is read. Only the reports topic may grow. To change the count, start "
        "a new cluster with another KEYSTATE_PREFIX and KEYSTATE_PARTITIONS, and move the agents to it."
    )


def deleted(topic: str) -> Halt:
    return Halt(
        f"The topic {topic} was deleted or recreated while this service ran, or this user has lost its rights on it. "
        "Restore it if you can. Otherwise start the service again: it creates the topic, and says what was lost."
    )


def _must_set(topic: str, key: str, actual: object, wanted: object, why: str) -> Halt:
    return Halt(
        f"The topic {topic} has {key}={actual}, but needs {wanted}: {why}. To change it, run:\n"
        f"  kafka-configs.sh --bootstrap-server BROKER --alter --topic {topic} --add-config {key}={wanted}"
    )
