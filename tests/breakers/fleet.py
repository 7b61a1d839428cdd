"""A fleet of runs on made-up time, under each runtime. All but `Replayed` restart after every step."""

from contextlib import closing
from types import SimpleNamespace
from uuid import uuid4

from msgspec.structs import replace

from keystate.api.ports import Batch
from keystate.engine import OutagePolicy, Partition
from keystate.messages.events import BaseEvent
from keystate.messages.log import BreakerCommand, Gap, Mark, RulesEntry, Tick, encode_entry
from keystate.messages.records import kind_of
from keystate.messages.times import SECOND, parse_time
from keystate.rules import compile_scope
from keystate.runtime.cluster.services.engine.partition import PartitionProcessor
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.batches import EntryBatch, Origin, pack, partition_of, unpack
from keystate.runtime.embedded.committer import Committer, Rules
from keystate.runtime.embedded.store import Store
from tests.runtime.embedded.shop import assert_replays
from tests.support.transcripts import SCOPE, ZERO, event

RULES = f"""
version: 1
scope: {SCOPE}
owner: desk
breakers:
  search:
    step: web_search
    opens: {{failure_rate: 0.5, min_calls: 6, window: 1m}}
    cool_down: 20s
    owner: search_team
policies:
  - {{id: again, when: step.failed, action: {{type: retry}}, attempts: 2, wait: 5s, then: person}}
  - {{id: person, action: {{type: takeover}}}}
"""
GRACE = 30 * SECOND


class Fleet:
    def __init__(self):
        self.now, self.records = ZERO, []

    def rules(self, text=RULES):
        self.take(RulesEntry(received=self.now, scope=SCOPE, text=text))

    def send(self, run, **fields):
        self.take(event(self.now, {"run": run, **fields}))

    def call(self, runs, *, failing=True, **fields):
        error = {"error": {"message": "503"}} if failing else {"output": "found"}
        for run in runs:
            self.send(run, **{"type": "step", "name": "web_search", **error, **fields})

    def command(self, command, **fields):
        self.take(
            BreakerCommand(scope=SCOPE, id=uuid4().hex, name="search", command=command, received=self.now, **fields)
        )

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += SECOND
            self.take(Tick(received=self.now))

    def outage(self, seconds):
        since, self.now = self.now, self.now + seconds * SECOND
        self.take(Gap(since=since, received=self.now, grace=GRACE))

    def news(self):
        """The records since the last call, by a word for each."""
        found, self._seen = Told(), getattr(self, "_seen", 0)
        for record in self.records[self._seen :]:
            kind = kind_of(record)
            word = {"action": lambda r: r.policy or r.command, "held": lambda r: f"held {r.reason}"}
            found.setdefault(word[kind](record) if kind in word else kind, []).append(record)
        self._seen = len(self.records)
        found["cleared"] = [record for record in found["cleared"] if record.command == "breaker_open"]
        return found

    def check_replay(self):
        pass


class Told(dict):
    def __missing__(self, word):
        return []

    def runs(self, word):
        return sorted(record.run for record in self[word])

    def seconds(self, word):
        return [(parse_time(record.time) - ZERO) / SECOND for record in self[word]]


class Replayed(Fleet):
    def __init__(self, _):
        super().__init__()
        self.partition = Partition()

    def take(self, entry):
        self.records += self.partition.apply(entry)


class Embedded(Fleet):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.store = folder, Store(folder)
        self.store.db.execute("PRAGMA synchronous = OFF")

    def take(self, entry):
        committer = Committer(self.store, lambda: self.now, grace=GRACE)
        batches = [Batch("test", [entry], [b"{}"])] if isinstance(entry, BaseEvent) else []
        if isinstance(entry, BreakerCommand):
            batches = [Batch("test", breaker_command=entry)]
        rules = Rules({SCOPE: compile_scope(entry.text)}) if isinstance(entry, RulesEntry) else None
        self.records += committer.commit(batches, rules)[0].records

    def check_replay(self):
        with closing(self.store):
            assert len(assert_replays(self.folder)) == len(self.records)


class Clustered(Fleet):
    """Three engines' commit steps, with Kafka's place taken by lists."""

    PARTITIONS = 3

    def __init__(self, _):
        super().__init__()
        self.settings = KafkaSettings(grace="30s")
        self.stored = [{} for _ in range(self.PARTITIONS)]
        self.logs = [[] for _ in range(self.PARTITIONS)]

    def take(self, entry):
        entries = [Tick(), Mark(source=0, sources=1)] if isinstance(entry, Tick | Gap) else [entry]
        origins = [Origin(0, 0, self.now, encode_entry(entry))] if isinstance(entry, BaseEvent) else []
        numbers = [partition_of(SCOPE, entry.run, self.PARTITIONS)] if hasattr(entry, "run") else range(self.PARTITIONS)
        queue = [(n, pack(EntryBatch(partitions=self.PARTITIONS, entries=entries, origins=origins))) for n in numbers]
        for number, value in queue:
            judge, log = (
                PartitionProcessor(self.settings, number, self.PARTITIONS, dict(self.stored[number])),
                self.logs[number],
            )
            batch = judge.log.open(SimpleNamespace(offset=len(log), timestamp=self.now, value=value))
            judge.apply(batch, range(len(batch.entries)), len(log))
            judge.finish(batch, len(log))
            log.append([replace(each, received=self.now) for each in unpack(value).entries])
            for place, messages in judge.take_mail()[0].items():
                for key, written, _ in messages:
                    if place.name == "events":
                        queue.append((place.number, written))
                    elif place.name == "records":
                        self.records.append(output.decode(written))
                    elif place.name == "state":
                        self.stored[number][key] = written
            self.stored[number] = {key: kept for key, kept in self.stored[number].items() if kept is not None}

    def check_replay(self):
        replayed = []
        for log in self.logs:
            partition = Partition(watch=OutagePolicy(grace=GRACE), on_derived=lambda _: None)
            replayed += [record for entries in log for each in entries for record in partition.apply(each)]
        assert sorted(repr(record) for record in replayed if record.scope) == sorted(map(repr, self.records))
