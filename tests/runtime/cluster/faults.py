"""Ways to break a cluster that is under load. The tests do each once; the chaos run does them again and again."""

import re

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from tests.support.cluster import eventually

EAGER_COMPACTION = {
    "cleanup.policy": "compact",
    "segment.ms": "300",
    "min.cleanable.dirty.ratio": "0",
    "delete.retention.ms": "200",
}


def configure(cluster, name, settings):
    """aiokafka replaces all of a topic's settings, so the size is given again."""
    wanted = {"max.message.bytes": str(cluster.settings.message_bytes), **settings}
    topic = ConfigResource(ConfigResourceType.TOPIC, cluster.settings.named(name), wanted)
    (response,) = cluster.call(lambda kafka: kafka._admin.alter_configs([topic]))
    assert not response.resources[0][0], response


def owned(engine):
    """The events partitions of its latest assignment."""
    lines = [line for line in engine.output().splitlines() if '"assigned"' in line and '"service": "engine"' in line]
    return {int(number) for number in re.findall(r"events/(\d+)", lines[-1])} if lines else set()


def await_shared(cluster, *engines):
    """Returns once these engines, and no others, have all the partitions between them."""

    def shared():
        shares = [owned(engine) for engine in engines]
        return all(shares) and sorted(n for share in shares for n in share) == list(range(cluster.settings.partitions))

    eventually(shared, within=150)


def await_compaction(cluster):
    """Each transaction writes the position, so many fewer of those than offsets shows that the cleaner has run."""
    before = min(message.offset for message in cluster.messages("state") if message.key == b"position")
    configure(cluster, "state", EAGER_COMPACTION | {"delete.retention.ms": "60000"})
    eventually(lambda: min(m.offset for m in cluster.messages("state") if m.key == b"position") > before + 20, 150)
