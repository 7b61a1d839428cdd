"""One `blind` record, one alert and one resolve for the whole cluster.

Each partition finds its own gaps, and posts what it finds to a topic with a single partition. Whoever holds that
merges them, and notes in the same transaction how far it has got.
"""

import logging
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from keystate.executor import concerns
from keystate.messages.records import ActionRecord, BlindRecord, ClearedRecord, Record
from keystate.runtime.cluster.client.connection import Kafka, Place
from keystate.runtime.cluster.client.hanging import end_hanging
from keystate.runtime.cluster.client.reader import Message, read_to_end, reading
from keystate.runtime.cluster.client.writer import Mail, Outgoing, empty_mail, writing
from keystate.runtime.cluster.health import Pulse
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.position import VERSION, read_own

log = logging.getLogger(__name__)

BLIND = Place("blind", 0)
FOR_ALL = (Place("records", 0), Place("actions", 0))
_TOLD = b"told"


class Notice(Struct, kw_only=True):
    version: int = VERSION
    partition: int
    records: list[Record]


class Outage(Struct, kw_only=True):
    """What the merger remembers."""

    version: int = VERSION
    offset: int = 0
    """The next notice to be read."""
    alert: str | None = None
    partitions: list[int] = []
    """Those that are blind under that alert."""
    cleared_at: str = ""

    def merge(self, notice: Notice) -> list[Record]:
        """What the cluster as a whole has to say."""
        said: list[Record] = []
        blind = [record for record in notice.records if isinstance(record, BlindRecord)]
        for record in notice.records:
            if isinstance(record, ActionRecord) and self._opens(notice.partition, record):
                said += [*blind[-1:], record]
            elif isinstance(record, ClearedRecord) and (alert := self._closes(notice.partition, record)):
                said.append(msgspec.structs.replace(record, actions=[alert]))
        return said

    def _opens(self, partition: int, alert: ActionRecord) -> bool:
        if self.alert is None and alert.time <= self.cleared_at:
            return False  # A partition that was slow to come back tells of the outage that is over.
        if partition not in self.partitions:
            self.partitions.append(partition)
        first, self.alert = self.alert is None, self.alert or alert.id
        return first

    def _closes(self, partition: int, cleared: ClearedRecord) -> str | None:
        if partition not in self.partitions:
            return None
        self.partitions.remove(partition)
        self.cleared_at = max(self.cleared_at, cleared.time)
        if self.partitions:
            return None
        alert, self.alert = self.alert, None
        return alert


def is_about_blindness(record: Record) -> bool:
    if isinstance(record, ActionRecord | ClearedRecord):
        return record.command == "blind" and record.run is None
    return isinstance(record, BlindRecord)


def notice(partition: int, records: Sequence[Record]) -> Outgoing:
    return str(partition).encode(), msgspec.json.encode(Notice(partition=partition, records=list(records))), ()


def notices_in(kafka: Kafka, messages: Sequence[Message]) -> list[Notice]:
    where = kafka.settings.named("blind")
    return [read_own(message.value or b"", Notice, where) for message in messages if message.key != _TOLD]


async def speak_for_all(kafka: Kafka, pulse: Pulse) -> None:
    async with writing(kafka, "blind", "records", "actions", transactional_id="engine.blind") as writer:
        await end_hanging(kafka, writer, BLIND, FOR_ALL)
        outage = Outage()
        async for messages in read_to_end(kafka, BLIND):
            for message in messages:
                if message.key == _TOLD:
                    outage = read_own(message.value or b"", Outage, kafka.settings.named("blind"))
        async with reading(kafka, {BLIND: outage.offset}) as reader:
            while True:
                pulse.progress()
                if notices := notices_in(kafka, (await reader.read(kafka.settings.beat)).get(BLIND, ())):
                    said = [record for each in notices for record in outage.merge(each)]
                    mail = post_for_all(kafka, said)
                    outage.offset = reader.positions[BLIND]
                    mail[BLIND].append((_TOLD, msgspec.json.encode(outage), ()))
                    await writer.commit(mail)
                    _log(said)


def _log(said: Sequence[Record]) -> None:
    for record in said:
        if isinstance(record, BlindRecord):
            log.warning("blind", extra={"reason": record.reason})
        elif isinstance(record, ClearedRecord):
            log.info("timers and policies go on")


def post_for_all(kafka: Kafka, records: Sequence[Record]) -> Mail:
    """Records that belong to no run go to partition 0, so that an alert and its resolve stay in order."""
    mail, encode = empty_mail(), output.encoder(kafka.settings.format)
    for record in records:
        message = (output.key_of(record), encode(record), ())
        mail[Place("records", 0)].append(message)
        if concerns(record):
            mail[Place("actions", 0)].append(message)
    return mail
