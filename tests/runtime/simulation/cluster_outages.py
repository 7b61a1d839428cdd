"""A cluster engine's real commit step, on the log that its services would write while they stall or are killed."""

from collections import Counter
from functools import cache
from itertools import count
from random import Random
from types import SimpleNamespace

import msgspec

from keystate.engine import rules_entry
from keystate.messages.log import Mark, Tick
from keystate.messages.records import BlindRecord
from keystate.runtime.cluster.services.engine.partition import PartitionProcessor
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.batches import EntryBatch, Origin, pack, pack_mark
from keystate.runtime.cluster.topics.outages import Notice
from keystate.sdk.transport.link import LinkError
from tests.runtime.simulation.fleet import GAP, GRACE, Fleet
from tests.runtime.simulation.outages import Outages
from tests.support.transcripts import ZERO

SERVICES = ("engine", "collector", "api", "executor")
KINDS = [(part, kind) for part in (*SERVICES, "broker") for kind in ("stall", "kill")]
BEAT = 1000
UNSEEN = 2 * BEAT + 100
"""A shorter stall of a sender's own way in leaves no trace in the log, so its reports need that much to spare."""


def packed(entry):
    return pack(EntryBatch(partitions=1, entries=[entry]))


BEATS = {
    "engine": packed(Tick(beat=BEAT, retired_after=3_600_000)),
    "collector": packed(Mark(source=0, sources=1)),
    "api": pack_mark("api", 1),
    "executor": pack_mark("executor", 1),
}


@cache
def _settings():
    return KafkaSettings(gap=f"{GAP}ms", grace=f"{GRACE}ms", format="json")


class ClusterOutages:
    def __init__(self, seed, _folder):
        self.random = Random(seed)
        self.outages = Outages(self.random, KINDS)
        self.fleet = Fleet(self.random, self.outages, (3000, 5000, 5000), self._judged_at)
        self.published, self.stored = [], {}

    def run(self):
        fleet = self.fleet
        log = [(ZERO, packed(rules_entry(fleet.rules, 0)))]
        log += [(fleet.edited_at, packed(rules_entry(fleet.edited_rules, 0)))]
        log += self._over_http(fleet.healthy("http", self._margin("api")))
        log += self._over_kafka(fleet.healthy("kafka", self._margin("broker")))
        log += self._over_http(fleet.unwell())
        log += [(time, BEATS[name]) for name in BEATS for time in self._beats(name)]
        self._judge(sorted(log, key=lambda message: message[0]))
        fleet.check(self.published, lambda time: self.outages.up_at(time, "executor", "broker"), tolerance=3200)
        blind = BlindRecord in (type(record) for _, record in self.published)
        if self.outages.end - self.outages[0].start < GAP - UNSEEN:
            assert not blind, "a short outage paged someone"
        if any(outage.end - outage.start > GAP and outage.part != "executor" for outage in self.outages):
            assert blind, "a long outage paged nobody"
        return Counter(f"{outage.part}_{outage.kind}" for outage in self.outages) + fleet.counts

    def _margin(self, way_in):
        return UNSEEN if any(o.part == way_in and o.end - o.start < UNSEEN for o in self.outages) else 200

    def _judged_at(self, time):
        return self.outages.up_at(time, "engine", "broker")

    def _over_http(self, reports):
        def request(time):
            door = self.outages.up_at(time, "api")
            stored = self.outages.up_at(door + 2, "api", "broker")
            if outage := self.outages.refusal(time, stored, "api"):
                return max(time, outage.start), LinkError("refused")
            return stored + 2, (door, stored)

        for (door, stored), batch in self.fleet.send(reports, request):
            yield stored, pack(EntryBatch(partitions=1, entries=batch, origins=[Origin(0, 0, door, b"")] * len(batch)))

    def _over_kafka(self, reports):
        def request(time):
            stored = self.outages.up_at(time, "broker")
            return stored + 2, stored

        offsets = count()
        for stored, batch in self.fleet.send(reports, request):
            origins = [Origin(next(offsets), 0, stored, b"") for _ in batch]
            entry_batch = EntryBatch(partitions=1, entries=batch, origins=origins, source=0)
            yield self.outages.up_at(stored + 5, "collector", "broker"), pack(entry_batch)

    def _beats(self, name):
        time = ZERO + self.random.randrange(BEAT)
        while (up := self.outages.up_at(time, name, "broker")) < self.fleet.end:
            # A service first deals with what has waited. An API that has just started marks after a beat.
            started = name == "api" and self.outages.refusal(up - BEAT, up, name)
            time = self.outages.up_at(max(up + 20, started.end + BEAT if started else 0), name, "broker")
            yield time
            time += BEAT - 20

    def _judge(self, log):
        kills = [outage.start for outage in self.outages if outage[:2] == ("engine", "kill")]
        judge = PartitionProcessor(_settings(), 0, 1, {})
        for offset, (time, value) in enumerate(log):
            if kills and time >= kills[0]:
                self._commit(judge, kills.pop(0))
                judge = PartitionProcessor(
                    _settings(), 0, 1, {key: value for key, value in self.stored.items() if value}
                )
            entry_batch = judge.log.open(SimpleNamespace(offset=offset, timestamp=time, value=value))
            judge.apply(entry_batch, range(len(entry_batch.entries)), offset)
            judge.finish(entry_batch, offset)
            if judge._mail:
                self._commit(judge, self._judged_at(time))

    def _commit(self, judge, time):
        for place, messages in judge.take_mail()[0].items():
            for key, value, _ in messages:
                if place.name == "state":
                    self.stored[key] = value
                elif place.name == "records":
                    self.published.append((time, output.decode(value)))
                elif place.name == "blind":
                    self.published += [(time, record) for record in msgspec.json.decode(value, type=Notice).records]
