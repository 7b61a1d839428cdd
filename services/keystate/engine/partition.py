"""A set of runs under one clock: takes a log's entries in order, and fires timers between them."""

import heapq
from collections.abc import Iterable, Mapping, Sequence

from keystate.engine import dispatch, lifecycle, rule_changes, steady
from keystate.engine.admission import Refused, objection
from keystate.engine.clock import Watch
from keystate.engine.facts import RunFacts
from keystate.engine.gates import answers
from keystate.engine.plan import Plan
from keystate.engine.policies.actions import unpriced_alert
from keystate.engine.storage.journal import Report
from keystate.engine.storage.ledger import id_hash
from keystate.engine.storage.run_table import Roster
from keystate.engine.storage.slots import NEVER, Book, Slot
from keystate.engine.storage.snapshot import DELETED, RULES, UNPRICED, Key, dump
from keystate.engine.timers import next_timer
from keystate.engine.turn import Turn
from keystate.messages.events import BaseEvent, Event, GateEvent, StateEvent
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.log import Entry, Gap, Rejection, RulesEntry, SpanCounts
from keystate.messages.records import Record, RejectedRecord
from keystate.messages.times import format_time
from keystate.rules.model import Facts, Scope

_MOST_UNPRICED = 100


def rules_entry(scope: Scope, received: int) -> RulesEntry:
    return RulesEntry(received=received, scope=scope.name, text=scope.text, patterns=dict(scope.patterns) or None)


class Partition:
    """Without a `watch`, every entry advances all timers, and gaps come as entries. With one, timers wait for ticks
    and marks, and a lack of those is a gap.

    `stored` is all that earlier calls of `take_changes` left, in any order. With a `journal`, a run's stored snapshot
    can lack its latest steady reports, which `caught_up` adds.
    """

    def __init__(
        self,
        limits: Limits = DEFAULT_LIMITS,
        watch: Watch | None = None,
        stored: Iterable[tuple[Key, bytes]] = (),
        keep_changes: bool = False,
        journal: bool = False,
    ) -> None:
        self._watch = watch
        self._roster = Roster(limits, stored, keep_changes=keep_changes, journal=journal)
        self._sight = self._roster.sight
        self._books = self._roster.books
        self._wakes: list[tuple[int, str, str]] = []
        self._alarm = 0
        """Nothing is to be done for the clock's sake until it has passed this."""
        self._seeing_until = 0
        """Under a watch, no gap can be found until the clock has passed this."""
        self.live_runs = 0
        for book, slot in list(self._roster.slots()):
            self._file(book, slot)

    @property
    def clock(self) -> int:
        return self._sight.clock

    @property
    def scopes(self) -> Mapping[str, Scope]:
        return {name: book.plan.scope for name, book in self._books.items() if not book.deleted}

    @property
    def known_scopes(self) -> Mapping[str, Scope]:
        """Also the deleted scopes whose runs are still finishing."""
        return {name: book.plan.scope for name, book in self._books.items()}

    @property
    def blind(self) -> bool:
        return self._sight.is_blind()

    @property
    def blind_until(self) -> int | None:
        return self._sight.blind_until if self.blind and not self._sight.in_gap else None

    @property
    def next_wake(self) -> int | None:
        """No timer is due before this. A tick after it fires what is due."""
        if self._sight.blind_since is not None:
            return self._sight.blind_until
        return self._wakes[0][0] if self._wakes else None

    def apply(self, entry: Entry) -> Sequence[Record]:
        """Raises `Refused`, having changed nothing, for an event or rules that cannot be taken."""
        if type(entry) is StateEvent and self._absorb(entry):
            return ()
        if not isinstance(entry, BaseEvent):
            return self._apply_own(entry)
        book = self._books.get(entry.scope)
        if book is not None and book.deleted and not self._knows(book, entry):
            book = None
        if (reason := objection(book.plan.scope if book else None, entry)) or book is None:
            raise Refused(reason)
        sight = self._sight
        if entry.received < sight.clock:
            entry.received = sight.clock
        now = sight.clock = entry.received
        if entry.time is None or entry.time > now:
            entry.time = now
        if self._watch is None and now <= self._alarm:
            return self._hear(book, entry)
        records = self._pass_time(entry)
        if self._watch is not None and (slot := book.slots.get(entry.run)) and slot.wake_at < now:
            self._catch_up(book, slot, records)
        records += self._hear(book, entry)
        return records

    def facts(self, scope: str, run: str) -> Facts | None:
        """What an expression would see of a live run at this moment."""
        book = self._books.get(scope)
        slot = book.slots.get(run) if book else None
        return RunFacts(self._turn(book, slot, None)) if book and slot and slot.run.phase == "live" else None

    def take_changes(self) -> list[tuple[Key, bytes | None]]:
        """What has to be stored with the records since the last call. A value of None deletes its key."""
        return self._roster.take_changes()

    def newer_snapshot(self, scope: str, run: str) -> bytes | None:
        """What `caught_up` would give, if the run's stored snapshot is behind. It spares reading the journal."""
        book = self._books.get(scope)
        slot = book.slots.get(run) if book else None
        return dump(slot.run) if slot and slot.behind else None

    def _absorb(self, event: StateEvent) -> bool:
        """Takes a steady report, if no timer and no gap can come before it."""
        now, sight, book = event.received, self._sight, self._books.get(event.scope)
        if book is None or not sight.clock <= now <= (self._alarm if self._watch is None else self._seeing_until):
            return False
        spec, slot = book.plan.steady.get(event.state), book.slots.get(event.run)
        if spec is None or slot is None or slot.wake_at < now or (run := slot.run).phase != "live" or run.loop:
            return False
        if event.time is None or event.time > now:
            event.time = now
        digest = None
        if event.id is not None and (slot.ledger is None or (digest := id_hash(event.id)) in slot.ledger.ids):
            return False
        if (reading := steady.reading_of(spec, data := run.states[event.state], event, event.time)) is None:
            return False
        steady.take(run, data, reading, event.time, now)
        sight.clock = now
        if digest is not None or self._roster.unsaved is not None:
            self._roster.save_steady(slot, Report(event.scope, event.run, spec.id, now, event.time, reading, digest))
        return True

    def _knows(self, book: Book, event: Event) -> bool:
        """A deleted scope lets its runs finish, and starts no more."""
        slot = book.slots.get(event.run)
        if slot is None:
            ended = self._roster.remembered.get(event.scope, event.run)
            return ended is not None and max(event.received, self.clock) <= ended.forget_at
        run = slot.run
        return run.phase != "unstarted" and (run.unsettled > 0 or event.received <= (run.forget_at or NEVER))

    def _apply_own(self, entry: Entry) -> list[Record]:
        if isinstance(entry, SpanCounts):
            self._roster.count_spans(entry)
            return []
        book = self._books.get(entry.scope) if isinstance(entry, RulesEntry) else None
        plan = None
        if isinstance(entry, RulesEntry) and entry.text is not None:
            unchanged = book is not None and (book.entry.text, book.entry.patterns) == (entry.text, entry.patterns)
            plan = book.plan if book and unchanged else self._roster.compile(entry)
        sight = self._sight
        entry.received = max(entry.received, sight.clock)
        if isinstance(entry, Gap):
            since = min(max(entry.since, sight.clock), entry.received)
            records: list[Record] = []
            self._advance(since, records)
            sight.clock, sight.blind_until = entry.received, entry.received + entry.grace
            self._alarm = 0
            return records + sight.go_blind(since)
        sight.clock = entry.received
        records = self._pass_time(entry)
        if isinstance(entry, Rejection):
            time, reason, where = format_time(entry.received), entry.reason, entry.where
            records.append(
                RejectedRecord(time=time, scope=entry.scope, run=entry.run, reason=reason, where=where, raw=entry.raw)
            )
        elif isinstance(entry, RulesEntry):
            self._change_rules(entry, book, plan, records)
        return records

    def _change_rules(self, entry: RulesEntry, book: Book | None, plan: Plan | None, records: list[Record]) -> None:
        if plan is None:
            if book is not None:
                book.deleted = True
                self._roster.touch(entry.scope, "", [DELETED])
            return
        if book is None:
            book = self._books[entry.scope] = Book(plan, entry)
        self._roster.touch(entry.scope, "", [RULES, DELETED] if book.deleted else [RULES])
        old = book.plan.scope
        names = sorted(book.slots) if plan.scope.revision != old.revision else []
        for name in names:
            self._catch_up(book, book.slots[name], records)
        book.plan, book.entry, book.deleted = plan, entry, False
        for name in names:
            if slot := book.slots.get(name):
                turn = self._turn(book, slot, None)
                try:
                    rule_changes.adapt(turn, old)
                    dispatch.evaluate(turn)
                    turn.seal()
                except Exception as error:  # noqa: BLE001
                    _quarantine(turn, error)
                records += self._finish(book, slot, turn)

    def _pass_time(self, entry: Entry) -> list[Record]:
        sight = self._sight
        records: list[Record] = []
        horizon = sight.clock
        if self._watch is not None:
            records, horizon = sight.follow(entry, self._watch), sight.horizon()
            self._seeing_until = 0 if sight.in_gap else horizon + self._watch.gap
        if horizon > self._alarm or sight.blind_since is not None:
            self._advance(horizon, records)
        return records

    def _advance(self, horizon: int, records: list[Record]) -> None:
        """Fires every timer that is due before the horizon, earliest first."""
        sight, wakes = self._sight, self._wakes
        if sight.blind_since is not None:
            if sight.in_gap or horizon <= sight.blind_until:
                self._alarm = sight.blind_until
                return
            records.append(sight.see_again())
        while wakes and wakes[0][0] < horizon:
            wake_at, scope, name = heapq.heappop(wakes)
            book = self._books[scope]
            slot = book.slots.get(name)
            if slot is not None and slot.wake_at == wake_at:
                slot.wake_at = NEVER
                if self._due(book, slot) == wake_at:
                    records += self._fire(book, slot, wake_at)
                else:
                    self._schedule(book, slot)
        self._roster.sweep(horizon)
        self._alarm = min(wakes[0][0] if wakes else NEVER, self._roster.remembered.next_sweep or NEVER)

    def _catch_up(self, book: Book, slot: Slot, records: list[Record]) -> None:
        """Fires one run's timers ahead of the horizon, since something newer is about to happen to it."""
        sight = self._sight
        while not sight.is_blind() and slot.name in book.slots and (due := self._due(book, slot)) < sight.clock:
            records += self._fire(book, slot, due)

    def _hear(self, book: Book, event: Event) -> list[Record]:
        slot = book.slots.get(event.run) or self._roster.open(book, event.run)
        turn = self._turn(book, slot, event.id)
        try:
            dispatch.hear(turn, event)
            turn.seal()
        except Exception as error:  # noqa: BLE001
            _quarantine(turn, error, unanswered=event)
        records = self._finish(book, slot, turn)
        model = turn.unpriced
        if (
            model is not None
            and book.plan.reads_cost
            and model not in book.unpriced
            and len(book.unpriced) < _MOST_UNPRICED
        ):
            book.unpriced.append(model)
            self._roster.touch(event.scope, "", [UNPRICED])
            records.append(unpriced_alert(book.plan.scope, model, turn.now))
        return records

    def _fire(self, book: Book, slot: Slot, due: int) -> list[Record]:
        turn = Turn(book.plan, slot.name, slot.run, slot.ledger, due, due)
        try:
            dispatch.evaluate(turn)
            turn.seal()
        except Exception as error:  # noqa: BLE001
            _quarantine(turn, error)
        return self._finish(book, slot, turn)

    def _turn(self, book: Book, slot: Slot, event_id: str | None) -> Turn:
        sight = self._sight
        if sight.blind_since is not None and sight.is_blind():
            return Turn(book.plan, slot.name, slot.run, slot.ledger, sight.clock, sight.blind_since - 1, True, event_id)
        return Turn(book.plan, slot.name, slot.run, slot.ledger, sight.clock, sight.clock - 1, False, event_id)

    def _finish(self, book: Book, slot: Slot, turn: Turn) -> list[Record]:
        slot.ledger = turn.ledger
        self._roster.save(slot, turn.touched)
        if turn.evaluated:
            self._file(book, slot)
        return turn.records

    def _file(self, book: Book, slot: Slot) -> None:
        """Puts a run where it now belongs: on the timers' heap, among the remembered, or nowhere."""
        run = slot.run
        self.live_runs += (run.forget_at is None) - slot.live
        slot.live = run.forget_at is None
        if run.forget_at is not None and not run.unsettled and run.forget_at <= run.passed_at:
            self._roster.close(book, slot, remember=False)
        elif run.phase == "ended" and not (slot.ledger and slot.ledger.effects):
            self._roster.close(book, slot, remember=True)
            self._alarm = min(self._alarm, run.forget_at or NEVER)
        else:
            self._schedule(book, slot)

    def _due(self, book: Book, slot: Slot) -> int:
        due = next_timer(book.plan, slot.run, slot.ledger)
        return NEVER if due is None else max(due, self._sight.blind_until)

    def _schedule(self, book: Book, slot: Slot) -> None:
        if (due := self._due(book, slot)) >= slot.wake_at:
            return
        slot.wake_at = due
        self._alarm = min(self._alarm, due)
        heapq.heappush(self._wakes, (due, book.entry.scope, slot.name))
        if len(self._wakes) % 1024 == 0 and len(self._wakes) > 2 * sum(len(b.slots) for b in self._books.values()):
            # Ended runs leave their wakes behind, which a long idle_timeout would keep for as long.
            self._wakes[:] = sorted((s.wake_at, b.entry.scope, s.name) for b, s in self._roster.slots())


def _quarantine(turn: Turn, error: Exception, unanswered: Event | None = None) -> None:
    """Whatever one run does, the partition goes on."""
    lifecycle.quarantine(turn, error)
    if isinstance(unanswered, GateEvent):
        answers.refuse(turn, unanswered, "the run is quarantined")
    turn.evaluated = True
    turn.seal()
