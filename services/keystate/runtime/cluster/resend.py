"""Sending rejected messages to the reports topic again."""

from collections.abc import Sequence

from keystate.collector.avro.events import decode_avro_event, is_avro
from keystate.collector.events.parse import Unreadable, decode_event, salvage
from keystate.collector.prepare.redaction import MARK
from keystate.messages.limits import Limits
from keystate.runtime.cluster.client.connection import Kafka, Place
from keystate.runtime.cluster.client.writer import empty_mail, writing
from keystate.runtime.cluster.services.collector.reports import FIRST_SENT, check_anonymous
from keystate.runtime.cluster.services.collector.schema_registry import is_framed
from keystate.runtime.cluster.topics.batches import partition_of
from keystate.runtime.cluster.topics.rejects import Reject


def obstacle(reject: Reject, limits: Limits) -> str | None:
    """Why the collector would only reject it again, whatever the rules, or take it for something else."""
    if reject.sha256:
        return f"only its first {len(reject.raw):,} of {reject.size:,} bytes were kept"
    if MARK.encode() in reject.raw and salvage(reject.raw, limits).get("type") not in ("step", "model"):
        return "parts of it were redacted, so it is not what its sender wrote"
    if is_framed(reject.raw):
        return None  # Only a collector knows whether its registry has the schema by now.
    try:
        check_anonymous(
            decode_avro_event(reject.raw, limits) if is_avro(reject.raw) else decode_event(reject.raw, limits)
        )
    except Unreadable as error:
        return str(error)
    return None


async def resend(kafka: Kafka, rejects: Sequence[Reject]) -> None:
    """They are marked as sent in the same transaction, so that none goes twice or is forgotten."""
    mail = empty_mail()
    for reject in rejects:
        source = partition_of(reject.scope or "", reject.run or "", kafka.sources)
        mail[Place("reports", source)].append((None, reject.raw, [(FIRST_SENT, reject.time.encode())]))
        mail[reject.place].append((reject.key, None, ()))
    async with writing(kafka, "reports", "rejected", transactional_id="resend") as writer:
        await writer.commit(mail)
