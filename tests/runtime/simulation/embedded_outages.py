"""The embedded server's real commit step and SQLite file, while it stalls, stops, is killed or has a full disk."""

import sqlite3
from collections import Counter
from random import Random
from unittest.mock import patch

from keystate.api.ports import Batch
from keystate.messages.records import BlindRecord, encode_record
from keystate.runtime.embedded.committer import Committer, Rules
from keystate.runtime.embedded.export import stored_entries
from keystate.runtime.embedded.store import Store
from keystate.runtime.replay import replay_entries
from keystate.sdk.transport.link import LinkError
from tests.runtime.simulation.fleet import GAP, GRACE, Fleet
from tests.runtime.simulation.outages import Outages
from tests.support.transcripts import ZERO

KINDS = [("server", kind) for kind in ("stall", "stall", "kill", "stop", "full disk")]
HEARTBEAT = 1000
PULSE = 90
"""Rarer than the server's own, which only makes stalls look longer."""


class EmbeddedOutages:
    def __init__(self, seed, folder):
        self.random, self.folder, self.now = Random(seed), folder, ZERO
        self.outages = Outages(self.random, KINDS)
        self.fleet = Fleet(self.random, self.outages, (1000, 2000, 5000, 5000), self._up_at)
        self.published = []

    def run(self):
        fleet = self.fleet
        senders = [fleet.healthy("a", margin=50), fleet.healthy("b", margin=500), fleet.unwell()]
        plan = [(at, self._post, batch) for reports in senders for at, batch in fleet.send(reports, self._request)]
        plan += [(outage.start, self._go_down, outage) for outage in self.outages]
        plan += [(fleet.edited_at, self._load, fleet.edited_rules), (fleet.end, self._post, [])]
        self._start()
        try:
            self._load(fleet.rules)
            for time, step, subject in sorted(plan, key=lambda item: item[0]):
                self._run_until(time)
                step(subject)
        finally:
            self.store.close()
        self._check()
        return Counter(f"embedded_{outage.kind}" for outage in self.outages) + fleet.counts

    def _check(self):
        self.fleet.check(self.published, lambda time: self._up_at(time + 10), tolerance=1100)
        entries, records = list(stored_entries(self.folder)), [record for _, record in self.published]
        assert len({entry.id for entry in entries if hasattr(entry, "id")}) == self.fleet.sent
        assert list(map(encode_record, replay_entries(entries))) == list(map(encode_record, records))
        if self.outages.end - self.outages[0].start < GAP - HEARTBEAT:
            assert BlindRecord not in map(type, records), "a short outage paged someone"

    def _up_at(self, time):
        return self.outages.up_at(time, "server")

    def _request(self, time):
        read_at = self._up_at(time)
        if outage := self.outages.refusal(time, read_at, "server"):
            return max(time, outage.start), LinkError(outage.kind, retry_after=int(outage.kind == "full disk"))
        return read_at + 2, read_at

    def _start(self):
        self.store = Store(self.folder)
        self.committer = Committer(self.store, lambda: self.now, gap=GAP, grace=GRACE)
        self.committer.pulse()
        self._commit()

    def _run_until(self, end):
        """As the server's loop does, it commits for each timer and heartbeat, before it reads what waits."""
        while True:
            partition = self.committer.partition
            alarm = max(self.now, min(partition.clock + HEARTBEAT, (partition.next_wake or end) + 1))
            for self.now in range(self.now, min(alarm, end), PULSE):  # noqa: B020
                self.committer.pulse()
            self.now = max(self.now, min(alarm, end))
            if alarm > max(end, self.now):
                return
            self._commit()

    def _go_down(self, outage):
        if outage.kind == "stop":
            self.committer.close_door()
            self._commit()
        elif outage.kind == "full disk":
            with patch.object(self.store, "save", side_effect=sqlite3.OperationalError):
                try:
                    self.committer.commit()
                except sqlite3.OperationalError:
                    for self.now in range(self.now, outage.end, PULSE):  # noqa: B020
                        self.committer.pulse()
        self.now = outage.end
        if outage.kind in ("kill", "stop"):
            self.store.close()
            self._start()
        elif outage.kind == "full disk":
            self._commit()

    def _post(self, events):
        self._commit([Batch("simulation", list(events), [b"{}"] * len(events))])

    def _load(self, scope):
        self._commit(rules=Rules({scope.name: scope}))

    def _commit(self, batches=(), rules=None):
        self.published += [(self.now, record) for record in self.committer.commit(batches, rules)[0].records]
