"""The embedded server's real engine, commit step, SQLite file and outbox, in a world whose faults a seed picks."""

import sqlite3
from collections import Counter
from contextlib import contextmanager
from functools import cache
from random import Random

from keystate.api.ports import Batch
from keystate.collector.events.parse import parse_event
from keystate.executor.queues import Answer
from keystate.executor.schedule import Schedule
from keystate.executor.settings.model import AgentRoute, Channel, Route, Settings
from keystate.rules import compile_scope
from keystate.runtime.embedded.committer import Committer, Rules
from keystate.runtime.embedded.store import Store
from tests.runtime.simulation.witness import Witness
from tests.support.histories import REVISIONS, random_fields
from tests.support.transcripts import SCOPE, ZERO, rules

STEPS = 120
RUNS = ("r", "s/1", "t", "u")
QUIET_REVISION = 2
CHANNELS = Settings(
    channels={
        "pager": Channel(name="pager", type="webhook", url="", group=False),
        "chat": Channel(name="chat", type="webhook", url="", fallback="mail"),
        "mail": Channel(name="mail", type="webhook", url=""),
        "a": Channel(name="a", type="agent", url=""),
        "b": Channel(name="b", type="agent", url=""),
    },
    routes=(Route(to=("pager", "chat")),),
    agents=tuple(AgentRoute(to=name, target=name, scopes=()) for name in "ab"),
)
# Every gap in the order: take in, commit, answer, hand to the outbox, send, hear back, save the progress.
GAPS = ("inside_commit", "before_reply", "before_outbox", "before_send", "before_answer", "inside_save", "after_save")


class Crash(Exception):
    pass


@cache
def revision(number):
    return Rules({SCOPE: compile_scope(rules(REVISIONS[number]).text)})


class World:
    def __init__(self, seed, folder):
        self.random, self.folder = Random(seed), folder
        self.witness = Witness(folder)
        self.faults = Counter()
        self.crash_rate = self.random.choice((0.005, 0.02, 0.06))
        self.elapsed, self.clock_error = ZERO, 0
        self.rules = revision(self.random.choice((0, QUIET_REVISION)))
        self.sent, self.unanswered, self.dead = [], [], set()
        self.watches_for_stalls = self.random.random() < 0.5
        """Then every wait looks like a stall, since nothing here keeps the pulse."""
        self._boot()

    def run(self):
        moves = {self._send: 26, self._chatter: 6, self._resend: 3, self._wait: 12, self._deliver: 20, self._save: 8}
        moves |= {self._jump_clock: 1, self._change_rules: 1, self._flip_channel: 2}
        try:
            for move in self.random.choices(list(moves), weights=list(moves.values()), k=STEPS):
                try:
                    move()
                except Crash:
                    self._restart()
            self._heal()
            self.witness.check_the_log_gives_the_records_and_the_state(self.store.state())
        finally:
            self.store.close()
        self.witness.check_all_is_delivered(CHANNELS)
        return self.faults + Counter(events=len(self.sent), deliveries=len(self.witness.deliveries))

    def _boot(self):
        self.store = Store(self.folder)
        self.committer = Committer(self.store, lambda: self.elapsed + self.clock_error)
        if self.watches_for_stalls:
            self.committer.pulse()
        self.schedule = Schedule(CHANNELS, self.store.parked(), self.elapsed)
        self.in_flight, self.unloaded = [], self.rules
        if (backlog := self.store.outbox())[0]:
            self.schedule.accept(*backlog, 0, self.elapsed)

    def _restart(self):
        self.faults["crash_with_a_journal"] += any(key.part.startswith("journal/") for key, _ in self.store.state())
        self.store.close()
        self.witness.check_nothing_is_lost()
        self.elapsed += self.random.choice((200, 5000, 15_000, 400_000))
        self._boot()

    def _gap(self, name):
        if self.random.random() < self.crash_rate:
            self.faults[name] += 1
            raise Crash

    @contextmanager
    def _failing_disk(self, name):
        """Makes SQLite give up at some instruction of the transaction, or just after it has committed."""
        if self.random.random() >= self.crash_rate:
            yield
            return
        left = iter(range(self.random.randrange(1, 400), -(10**9), -1))
        self.store.db.set_progress_handler(lambda: next(left) == 0, 1)
        try:
            yield
        except sqlite3.OperationalError:
            self.faults[name] += 1
            raise
        finally:
            self.store.db.set_progress_handler(None, 1)

    def _commit(self, requests=()):
        batches = [Batch("simulation", [parse_event(e) for e in events], [b"{}"] * len(events)) for events in requests]
        try:
            with self._failing_disk("inside_commit"):
                commit, _ = self.committer.commit(batches, self.unloaded, objectives=self.random.random() < 0.3)
        except sqlite3.OperationalError:
            self.unanswered += requests
            if self.random.random() < 0.5:
                raise Crash from None
            self.faults["survived_a_failed_commit"] += 1
            return
        self.unloaded = None
        self.unanswered += requests
        self._gap("before_reply")
        del self.unanswered[len(self.unanswered) - len(requests) :]
        self.witness.answered(batches, commit.records)
        self._gap("before_outbox")
        if commit.outgoing:
            self.schedule.accept(commit.outgoing, commit.position, 0, self.elapsed)

    def _send(self):
        self._post([random_fields(self.random, self.random.choice(RUNS)) for _ in range(self.random.randint(1, 5))])

    def _chatter(self):
        """Reports that mostly change nothing, and so go to the journal."""
        report = {"scope": SCOPE, "agent": "a", "state": "noisy"}
        self._post([report | {"run": run, "value": self.random.choice((0.1, 0.5, 0.9, 0.9))} for run in RUNS])

    def _post(self, request):
        events = []
        for fields in request:
            events.append(fields | {"id": f"e{len(self.sent)}", "time": self.elapsed})
            self.sent.append(events[-1])
        if self.random.random() < 0.1:
            self.faults["overtaken"] += 1
            self.unanswered.append(events)
        else:
            self._commit([events])

    def _resend(self):
        """What got no answer comes again, in any order, and with it some of what did."""
        requests, self.unanswered = self.unanswered, []
        if self.sent:
            self.faults["duplicate"] += 1
            requests.append([self.random.choice(self.sent)])
        self.random.shuffle(requests)
        self._commit(requests)

    def _wait(self):
        for _ in range(self.random.randint(1, 4)):
            self.elapsed += self.random.choice((1, 1000, 9000, 9000))
            self._commit()

    def _jump_clock(self):
        jump = self.random.choice((-120_000, -3000, 8000, 300_000))
        self.faults["clock_back" if jump < 0 else "clock_forward"] += 1
        self.clock_error += jump

    def _change_rules(self):
        self.faults["rule_change"] += 1
        self.rules = self.unloaded = self.random.choice([*map(revision, range(len(REVISIONS))), Rules({})])
        self._commit()

    def _flip_channel(self):
        self.faults["dead_channel"] += 1
        self.dead ^= {self.random.choice(list(CHANNELS.channels))}

    def _deliver(self):
        self.in_flight += self.schedule.take_due(self.elapsed)
        self._gap("before_send")
        self.random.shuffle(self.in_flight)
        for _ in range(self.random.randint(0, len(self.in_flight)) if self.crash_rate else len(self.in_flight)):
            message = self.in_flight.pop()
            answer = Answer("busy", "no answer")
            if message.channel not in self.dead:
                self.witness.received(message)
                self._gap("before_answer")
                if self.random.random() >= self.crash_rate:  # Or else its answer is lost on the way back.
                    answer = Answer("taken")
            self.schedule.finish(message, answer, self.elapsed)

    def _save(self):
        try:
            with self._failing_disk("inside_save"):
                self.store.save_progress(self.schedule.take_progress())
        except sqlite3.OperationalError:
            raise Crash from None
        self._gap("after_save")

    def _heal(self):
        self.crash_rate, self.dead = 0, set()
        self._resend()
        for _ in range(200):
            self._deliver()
            if not self.schedule.backlog and self.schedule.next_wake is None:
                break
            self.elapsed = max(self.elapsed, self.schedule.next_wake or 0)
        self._save()
        assert not self.schedule.backlog
        assert not self.store.outbox()[0]
