"""The commit step: entries go through the engine, and all that comes of them is saved in one transaction.

It is synchronous and has no clock of its own. Only what `commit` has returned may be told to anyone.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from keystate.api.ports import Batch
from keystate.engine import Partition, rules_entry
from keystate.engine.clock import CATCH_UP, SHORTEST_STALL
from keystate.executor import concerns
from keystate.history.calls import CALL_TYPES
from keystate.history.rows import RefusedEdit
from keystate.messages.events import EffectEvent
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.log import Derived, Entry, Gap, Rejection, RulesEntry, Stall, Tick
from keystate.messages.records import IgnoredRecord, Record, RejectedRecord, RunRecord
from keystate.messages.times import SECOND
from keystate.rules.model import Scope
from keystate.runtime.embedded.store import Commit, Store
from keystate.runtime.logs import log_quarantine
from keystate.slo import Tracker


@dataclass(frozen=True, slots=True)
class Rules:
    """All the rules as they now stand in their files."""

    scopes: Mapping[str, Scope]
    refused: Sequence[RefusedEdit] = ()


class Committer:
    def __init__(
        self,
        store: Store,
        clock: Callable[[], int],
        *,
        limits: Limits = DEFAULT_LIMITS,
        gap: int = 10 * SECOND,
        grace: int = 30 * SECOND,
    ) -> None:
        self._store = store
        self._clock = clock
        self._limits = limits
        self._gap = gap
        self._grace = grace
        self._committing = threading.Lock()
        self._pulsed_at: int | None = None
        self._stalled: tuple[int, int] | None = None
        """Since the last commit: when the process first stood still, and when its senders will have caught up."""
        self._closed = False
        self._restore()
        self._in_step = True
        """False while memory may be ahead of the store."""
        self._given_until: int | None = None
        """After a failed commit: the last position of the outbox that a caller has been given."""

    def commit(
        self, batches: Sequence[Batch] = (), rules: Rules | None = None, *, objectives: bool = False
    ) -> tuple[Commit, list[list[Record]]]:
        """Gives what was saved, and the records that each batch caused. With nothing to take in, it moves the clock.

        If it raises, the next call starts again from what the store holds.
        """
        with self._committing:
            return self._commit(batches, rules, objectives)

    def pulse(self) -> None:
        """Says that requests are being read. After the first call, any pause between calls or commits is a stall."""
        now = max(self._clock(), self.partition.clock)
        if self._pulsed_at is not None and (length := now - self._pulsed_at) >= SHORTEST_STALL:
            # The requests have waited in their sockets, and what their senders have buffered since comes next.
            since, until = self._stalled or (self._pulsed_at, 0)
            self._stalled = since, max(until, now + min(length, CATCH_UP, self._grace))
        self._pulsed_at = now

    def close_door(self) -> None:
        """New requests are refused from here on, so the commits of the last ones fire no timer."""
        self._closed = True

    @contextmanager
    def between_commits(self) -> Iterator[Partition | None]:
        """For any thread. Gives the partition, if it holds just what the store does."""
        with self._committing:
            yield self.partition if self._in_step else None

    def _commit(
        self, batches: Sequence[Batch], rules: Rules | None, objectives: bool
    ) -> tuple[Commit, list[list[Record]]]:
        if not self._in_step:
            self._restore()
        self._in_step = False
        if self._pulsed_at is not None:
            self.pulse()
        commit = Commit(received=self._pulsed_at or max(self._clock(), self.partition.clock))
        self._advance(commit)
        if rules is not None:
            self._load(commit, rules)
        self._pass_on(commit)
        caused = [self._judge(commit, batch) for batch in batches]
        self._count(commit, objectives)
        commit.changes = self.partition.take_changes()
        commit.outgoing = [record for record in commit.records if concerns(record)]
        self._save(commit)
        self._in_step = True
        return commit, caused

    def _save(self, commit: Commit) -> None:
        """A commit can raise and still have been made. Its actions then go out with the next one."""
        missed, position = ([], 0) if self._given_until is None else self._store.outbox(after=self._given_until)
        try:
            self._store.save(commit)
        except BaseException:
            if self._given_until is None and commit.position:
                self._given_until = commit.position - len(commit.outgoing)
            raise
        self._given_until = None
        if missed:
            commit.outgoing, commit.position = [*missed, *commit.outgoing], commit.position or position

    def _restore(self) -> None:
        self._derived: deque[Derived] = deque()
        self.partition = Partition(
            self._limits,
            stored=self._store.state(),
            keep_changes=True,
            journal=True,
            on_error=log_quarantine,
            on_derived=self._derived.append,
        )
        self.tracker = Tracker(self._store.counts())
        self._refused = True
        """Senders have been turned away since the last commit, and are backing off."""

    def _advance(self, commit: Commit) -> None:
        """A restart, a stall, a jump of the clock and a spell of failed commits all look alike: time has gone by."""
        since, stall = self.partition.clock, self._stall(commit.received)
        outage: list[Entry] = [stall] if stall else []
        if commit.received - since > self._gap:
            outage.insert(0, Gap(since=since, received=commit.received, grace=self._grace))
        if since and outage:
            # Heartbeats are not logged, so a replay has to be told how far the clock had come before the outage.
            for entry in (Tick(received=since), *outage):
                self._apply(commit, entry)
        if self.partition.editing:
            self._apply(commit, Tick(received=commit.received))  # It moves the edit on, so a replay needs it too.
        else:
            commit.records += self.partition.apply(Tick(received=commit.received))

    def _stall(self, now: int) -> Stall | None:
        partition, stalled, refused = self.partition, self._stalled, self._refused or self._closed
        self._stalled, self._refused = None, False
        if refused and self._pulsed_at is not None:
            # A sender that backs off can miss a short time between two outages, so they count as one.
            return Stall(since=partition.held_since, received=now, grace=min(CATCH_UP, self._grace))
        if stalled is None:
            return None
        (since, until), wake = stalled, partition.next_wake
        if now - since < SECOND and partition.held_since == partition.clock and (wake is None or wake > until):
            return None  # No timer is concerned, so it need not fill the log.
        return Stall(since=since, received=now, grace=max(0, until - now))

    def _load(self, commit: Commit, rules: Rules) -> None:
        in_force = dict(self.partition.scopes)
        for name, scope in rules.scopes.items():
            old = in_force.get(name)
            if old is None or (old.text, old.patterns) != (scope.text, scope.patterns):
                commit.revisions.append((rules_entry(scope, commit.received, paced=True), scope.revision))
        # A file that does not load may be the one that holds a scope, whatever it seems to be called.
        if not rules.refused:
            for name in sorted(in_force.keys() - rules.scopes.keys()):
                commit.revisions.append((RulesEntry(scope=name, received=commit.received), None))
        for entry, _ in commit.revisions:
            self._apply(commit, entry)
        # After a restart, a file too broken to name its scope is taken for that of each scope that has lost its file.
        homeless = sorted(in_force.keys() - rules.scopes.keys() - {edit.scope for edit in rules.refused})
        commit.refused = [
            replace(edit, scope=name)
            for edit in rules.refused
            for name in (homeless if homeless and edit.scope is None else [edit.scope])
        ]

    def _judge(self, commit: Commit, batch: Batch) -> list[Record]:
        batch.prepare(self.partition.known_scopes, commit.received)
        caused: list[Record] = []
        apply, received, entries, index = self.partition.apply, commit.received, batch.entries, 0

        def origin() -> tuple[bytes, str]:
            return batch.origin(index)

        for index, entry in enumerate(entries):
            entry = entries[index] = replace(entry, received=received)
            if type(entry) is EffectEvent:
                # The claim is saved in one transaction with the event, so no crash can part them.
                entry = entries[index] = self.partition.claim_key(entry)
            records = apply(entry, origin)
            if records:
                caused += records
                commit.records += records
                if type(last := records[-1]) is RejectedRecord:
                    # The log keeps what was sent, so that a replay gives the same record.
                    entry = entries[index] = Rejection.of(last, received)
            if type(entry) in CALL_TYPES and IgnoredRecord not in map(type, records):
                commit.calls.append((len(commit.entries), entry.scope or "", entry.run or ""))
            commit.entries.append(entry)
            if self._derived:
                self._pass_on(commit)
        for counts in batch.span_counts:
            apply(counts)
        if batch.breaker_command:
            self._derived.append(batch.breaker_command)
            self._pass_on(commit)
        return caused

    def _pass_on(self, commit: Commit) -> None:
        """Logs and judges what the engine has derived. It is saved with its cause, so no crash can part them."""
        while self._derived:
            entry = replace(self._derived.popleft(), received=commit.received)
            records = self.partition.apply(entry)
            commit.records += records
            if records and type(last := records[-1]) is RejectedRecord:
                commit.entries.append(Rejection.of(last, commit.received))
                continue
            if type(entry) in CALL_TYPES:
                commit.calls.append((len(commit.entries), entry.scope, entry.run))
            commit.entries.append(entry)

    def _count(self, commit: Commit, alerts: bool) -> None:
        scopes = self.partition.scopes
        for record in commit.records:
            if type(record) is RunRecord and record.status == "ended":
                self.tracker.count(scopes.get(record.scope or ""), record)
        if alerts:
            commit.records += self.tracker.alerts(scopes, commit.received)
        commit.counts = self.tracker.take_changes()

    def _apply(self, commit: Commit, entry: Entry) -> None:
        commit.records += self.partition.apply(entry)
        commit.entries.append(entry)
