"""One `blind` record, one alert and one resolve for the whole cluster, and likewise for rules that etcd lost.

Each partition finds its own gaps, and posts what it finds to a topic with a single partition. Whoever holds that
merges them, and notes in the same transaction how far it has got.
"""

import logging
from collections.abc import Sequence
from hashlib import sha256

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


class LostRules(Struct):
    time: str
    scopes: list[str]
    """Empty once etcd is in order again."""


class Notice(Struct, kw_only=True):
    version: int = VERSION
    partition: int
    records: list[Record]
    lost_rules: LostRules | None = None


class Outage(Struct, kw_only=True):
    """What the merger remembers."""

    version: int = VERSION
    offset: int = 0
    """The next notice to be read."""
    alert: str | None = None
    partitions: list[int] = []
    """Those that are blind under that alert."""
    cleared_at: str = ""
    rules_alert: str | None = None
    without_rules: list[int] = []
    """The partitions that miss rules in etcd, under that alert."""

    def merge(self, notice: Notice) -> list[Record]:
        """What the cluster as a whole has to say."""
        said: list[Record] = []
        blind = [record for record in notice.records if isinstance(record, BlindRecord)]
        for record in notice.records:
            if isinstance(record, ActionRecord) and self._opens(notice.partition, record):
                said += [*blind[-1:], record]
            elif isinstance(record, ClearedRecord) and (alert := self._closes(notice.partition, record)):
                said.append(msgspec.structs.replace(record, actions=[alert]))
        return said + (self._merge_rules(notice.partition, notice.lost_rules) if notice.lost_rules else [])

    def _merge_rules(self, partition: int, lost: LostRules) -> list[Record]:
        others = [number for number in self.without_rules if number != partition]
        self.without_rules = [*others, partition] if lost.scopes else others
        if self.without_rules and self.rules_alert is None:
            alert = _rules_alert(lost)
            self.rules_alert = alert.id
            return [alert]
        if not self.without_rules and self.rules_alert is not None:
            actions, self.rules_alert = [self.rules_alert], None
            return [ClearedRecord(time=lost.time, command="rules_lost", reason="recovered", actions=actions)]
        return []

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


def _rules_alert(lost: LostRules) -> ActionRecord:
    return ActionRecord(
        time=lost.time,
        id=sha256(f"rules_lost {lost.time}".encode()).hexdigest()[:32],
        policy=None,
        type="alert",
        tier=0,
        attempt=1,
        target=None,
        command="rules_lost",
        parameters={"scopes": lost.scopes},
        reason=(
            "etcd has lost rules, or holds older ones than are in force, as after a restore from a backup. "
            "The last rules stay in force. Put them back with `keystate rules push --force FOLDER`. "
            f"Scopes: {', '.join(lost.scopes)}"
        ),
        rules=None,
    )


def is_about_blindness(record: Record) -> bool:
    if isinstance(record, ActionRecord | ClearedRecord):
        return record.command == "blind" and record.run is None
    return isinstance(record, BlindRecord)


def notice(partition: int, records: Sequence[Record], lost_rules: LostRules | None = None) -> Outgoing:
    value = Notice(partition=partition, records=list(records), lost_rules=lost_rules)
    return str(partition).encode(), msgspec.json.encode(value), ()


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
            log.info("timers and policies go on" if record.command == "blind" else "etcd has the rules again")
        elif isinstance(record, ActionRecord) and record.command == "rules_lost":
            log.error("rules lost", extra={"reason": record.reason})


def post_for_all(kafka: Kafka, records: Sequence[Record]) -> Mail:
    """Records that belong to no run go to partition 0, so that an alert and its resolve stay in order."""
    mail, encode = empty_mail(), output.encoder(kafka.settings.format)
    for record in records:
        message = (output.key_of(record), encode(record), ())
        mail[Place("records", 0)].append(message)
        if concerns(record):
            mail[Place("actions", 0)].append(message)
    return mail
