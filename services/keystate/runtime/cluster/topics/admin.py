"""Creating the topics, and keeping watch over their shape."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any

from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import (
    InvalidConfigurationError,
    InvalidRequestError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)

from keystate.runtime.cluster.errors import Halt
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.topics.definitions import SINGLE, Name, check_counts, check_settings, plans

log = logging.getLogger(__name__)

_DISPENSABLE = ("segment.ms", "segment.bytes", "min.insync.replicas")
"""Managed services keep some of these to themselves. They are given up in this order."""
_SETTING_REFUSED = (PolicyViolationError, InvalidConfigurationError, InvalidRequestError)


async def lay_out(admin: Any, settings: KafkaSettings, *, create: bool) -> dict[Name, int]:
    """Creates what is missing, checks all, and gives each topic's partition count."""
    existing = set(await admin.list_topics())
    missing = [name for name in plans(settings) if settings.named(name) not in existing]
    if missing and not create:
        # Kafka lists only the topics on which a user has some right.
        hidden = ", or its ACLs hide it from this user" if settings.kafka_user or settings.kafka_cert else ""
        raise Halt(
            f"Kafka at {settings.kafka} has no topic {settings.named(missing[0])}{hidden}. Check KEYSTATE_KAFKA and "
            "KEYSTATE_PREFIX, or start the cluster first: its services create their topics."
        )
    # The events topic sets the count for the others, also when two services with different settings start at once.
    if "events" in missing:
        await _create(admin, settings, ["events"], settings.partitions)
    partitions = (await _await_counts(admin, settings, ["events"]))["events"]
    await _create(admin, settings, [name for name in missing if name != "events"], partitions)
    counts = await _await_counts(admin, settings, list(plans(settings)))
    check_counts(settings, counts, partitions)
    for name, actual in (await _describe(admin, settings)).items():
        check_settings(settings, name, actual)
    return counts


async def partition_counts(admin: Any, settings: KafkaSettings, names: list[Name]) -> dict[Name, int]:
    """Leaves out the topics that the broker does not know just now."""
    by_topic = {settings.named(name): name for name in names}
    described = await admin.describe_topics(list(by_topic))
    return {by_topic[topic["topic"]]: len(topic["partitions"]) for topic in described if topic["partitions"]}


async def _await_counts(admin: Any, settings: KafkaSettings, names: list[Name]) -> dict[Name, int]:
    """A new topic takes a moment to reach every broker."""
    for _ in range(100):
        counts = await partition_counts(admin, settings, names)
        if len(counts) == len(names):
            return counts
        await asyncio.sleep(0.1)
    raise UnknownTopicOrPartitionError


async def _create(admin: Any, settings: KafkaSettings, names: list[Name], partitions: int, given_up: int = 0) -> None:
    if not names:
        return
    # aiokafka refuses -1, which would ask for the broker's default.
    replication = settings.replication or min(3, len((await admin.describe_cluster())["brokers"]))
    common = {"max.message.bytes": str(settings.message_bytes), "min.insync.replicas": str(replication // 2 + 1)}
    if replication == 2:
        common["min.insync.replicas"] = "1"  # Or the loss of either broker would stop the cluster.
    left_out, refused = _DISPENSABLE[:given_up], set()
    topics = [
        NewTopic(
            settings.named(name),
            1 if name in SINGLE else partitions,
            replication,
            topic_configs={
                key: value for key, value in {**common, **plan.initial, **plan.required}.items() if key not in left_out
            },
        )
        for name, plan in plans(settings).items()
        if name in names
    ]
    # aiokafka returns these errors instead of raising them.
    for topic, code, message in (await admin.create_topics(topics)).topic_errors:
        error = for_code(code)
        if not code:
            log.info("Created the topic %s", topic, extra={"left_to_the_brokers": left_out} if left_out else None)
        elif error in _SETTING_REFUSED and given_up < len(_DISPENSABLE):
            refused.add(topic)
        elif error.retriable:
            raise error(message)
        elif error is not TopicAlreadyExistsError:
            raise Halt(
                f"Kafka refused to create the topic {topic}: {message or error.__name__}\n"
                "Check KEYSTATE_REPLICATION and this user's rights, or create the topics in docs/reference/kafka.md. "
                "If it limits max.message.bytes, lower KEYSTATE_MAX_RUN_BYTES and KEYSTATE_MAX_EVENT_BYTES."
            )
    await _create(
        admin, settings, [name for name in names if settings.named(name) in refused], partitions, given_up + 1
    )


async def _describe(admin: Any, settings: KafkaSettings) -> dict[Name, Mapping[str, str]]:
    by_topic = {settings.named(name): name for name in plans(settings)}
    responses = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic) for topic in by_topic])
    described: dict[Name, Mapping[str, str]] = {}
    for response in responses:
        for code, message, _, topic, entries in response.resources:
            if code:
                raise for_code(code)(message or topic)
            described[by_topic[topic]] = {entry[0]: entry[1] for entry in entries}
    return described
