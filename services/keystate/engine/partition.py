"""A set of runs under one clock: takes a log's entries in order, and fires timers between them."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from keystate.engine import dispatch, timers
from keystate.engine.admission import objection
from keystate.engine.breakers import Breakers, notification
from keystate.engine.calls import false_alarms
from keystate.engine.clock import OutagePolicy
from keystate.engine.facts import RunFacts
from keystate.engine.gates import answers, once
from keystate.engine.lifecycle import phases
from keystate.engine.plan import Plan
from keystate.engine.policies import breakers
from keystate.engine.policies.actions import unpriced_alert
from keystate.engine.policies.undelivered import prolong_waits, restart_waits
from keystate.engine.rule_changes.fitting import apply_edit
from keystate.engine.run import NEVER, UNKNOWN, Run
from keystate.engine.storage.run_table import BadRules, RunTable
from keystate.engine.storage.slots import Edit, ScopeRuns, Slot
from keystate.engine.storage.snapshot import DELETED, FALSE_ALARMS, RULES, UNPRICED, Key, dump
from keystate.engine.turn import Cache, Outgrown, Turn
from keystate.messages.events import AckEvent, BaseEvent, EffectEvent, Event, GateEvent, StartEvent, StateEvent
from keystate.messages.limits import DEFAULT_LIMITS, Limits
from keystate.messages.log import (
    BaseDerived,
    BreakerCalls,
    BreakerChanged,
    BreakerCommand,
    BreakerEntry,
    BreakerProbe,
    Derived,
    Entry,
    FromParent,
    Gap,
    PredictionResult,
    Rejection,
    RulesEntry,
    SpanCounts,
    Stall,
    Tick,
    encode_entry,
)
from keystate.messages.records import Record, RejectedRecord
from keystate.messages.times import SECOND, format_time
from keystate.rules.model import Scope

Origin = Callable[[], tuple[bytes, str | None]]
"""Gives the entry as its sender wrote it, and where it came in. It is called only for a rejection."""

_MOST_UNPRICED = 100
_RUNS_A_TICK = 32
"""So many runs take a paced edit at once. A gate waits for no more than these."""


def rules_entry(scope: Scope, received: int, *, paced: bool = False) -> RulesEntry:
    patterns = dict(scope.patterns) or None
    return RulesEntry(received=received, scope=scope.name, text=scope.text, patterns=patterns, paced=paced)


class Partition:
    """Without a `watch`, every entry advances all timers, and outages come as entries. With one, timers wait for
    ticks and marks, and a lack of those is an outage.

    `stored` is all that earlier calls of `take_changes` left, in any order. With a `journal`, a run's stored snapshot
    can lack its latest steady reports, which `caught_up` adds.
    `on_error` is told of each exception that quarantines a run.

    Judging one run can derive entries for others. Without `on_derived` they are applied at once. With it they are
    handed over, and the runtime must put each in the log of its run, in the same commit as the records.
    A `shared` partition is one of several: the runtime must also log what `take_counts` gives.
    """

    def __init__(
        self,
        limits: Limits = DEFAULT_LIMITS,
        watch: OutagePolicy | None = None,
        stored: Iterable[tuple[Key, bytes]] = (),
        keep_changes: bool = False,
        journal: bool = False,
        on_error: Callable[[str, str, Exception], None] = lambda scope, run, error: None,
        on_derived: Callable[[Derived], None] | None = None,
        shared: bool = False,
    ) -> None:
        self._derived: deque[Derived] = deque()
        self.on_derived = on_derived or self._derived.append
        self._on_error = on_error
        self._watch = watch
        self._runs = RunTable(limits, stored, keep_changes=keep_changes, journal=journal)
        self._clock = self._runs.clock
        self._by_scope = self._runs.by_scope
        self._wakes: list[tuple[int, str, str]] = []
        self._alarm = 0
        """Nothing is to be done for the clock's sake until it has passed this."""
        self._seeing_until = 0
        """Under a watch, no outage can be found until the clock has passed this."""
        self.live_runs = 0
        self._breakers = Breakers(self._runs, lambda entry: self.on_derived(entry), self._set_timer, shared=shared)
        for group, slot in list(self._runs.slots()):
            if slot.name in group.outdated:
                slot.live = slot.run.forget_at is None
                self.live_runs += slot.live
            else:
                self._file(group, slot)

    @property
    def editing(self) -> bool:
        """Some runs have yet to take a paced edit. The runtime should add ticks to the log until none has."""
        return any(group.outdated for group in self._by_scope.values())

    @property
    def clock(self) -> int:
        return self._clock.now

    @property
    def scopes(self) -> Mapping[str, Scope]:
        return {name: group.plan.scope for name, group in self._by_scope.items() if not group.deleted}

    @property
    def known_scopes(self) -> Mapping[str, Scope]:
        """Also the deleted scopes whose runs are still finishing."""
        return {name: group.plan.scope for name, group in self._by_scope.items()}

    @property
    def blind(self) -> bool:
        return self._clock.is_blind()

    @property
    def blind_until(self) -> int | None:
        return self._clock.blind_until if self.blind and not self._clock.in_gap else None

    @property
    def held_since(self) -> int:
        """Timers that are due from here on have not fired. It is the clock, unless senders are catching up."""
        return self._clock.passing(self.clock - 1) + 1

    @property
    def next_wake(self) -> int | None:
        """No timer is due before this. A tick after it fires what is due."""
        if self.editing:
            return self._clock.now
        if self._clock.blind_since is not None:
            return self._clock.blind_until
        return self._wakes[0][0] if self._wakes else None

    def apply(self, entry: Entry, origin: Origin | None = None) -> Sequence[Record]:
        """An event or rules that cannot be taken change nothing, and their last record is a `rejected` one."""
        if type(entry) is not StateEvent and not isinstance(entry, BaseEvent):
            return self._with_derived(self._apply_own(entry, origin), self.clock)
        group = self._by_scope.get(entry.scope)
        if group is not None and group.deleted and not self._knows(group, entry):
            group = None
        reason = objection(group.plan.scope if group else None, entry)
        if reason and group and type(entry) is AckEvent and entry.run in group.outdated:
            edited: list[Record] = []  # Which policies the run has had depends on the edits that it lacks.
            self._take_edits(group, group.slots[entry.run], edited)
            return [*self._with_derived(edited, self.clock), *self.apply(entry, origin)]
        if group is None or (reason and not _answers_former_policy(group, entry)):
            return self._reject(entry, reason or "", origin)
        clock = self._clock
        if entry.received > clock.now:
            clock.now = entry.received
        now = clock.now
        due = self._pass_time(entry) if now > (self._alarm if self._watch is None else self._seeing_until) else []
        slot = group.slots.get(entry.run)
        if slot is not None and slot.wake_at < now:
            self._catch_up(group, slot, due)
            slot = group.slots.get(entry.run)
        slot = slot or self._runs.open(group, entry.run)
        if clock.blind_since is None and not clock.holds:
            turn = Turn(group.plan, slot.name, slot.run, slot.ledger, slot.cache, now, now - 1, False, entry.id)
        else:
            turn = self._turn(group, slot, entry.id)
        try:
            dispatch.handle(turn, entry)
            if turn.records:
                turn.seal()
        except Exception as error:  # noqa: BLE001
            self._quarantine(turn, error, entry)
        if turn.steady and type(entry) is StateEvent:
            slot.ledger = turn.ledger
            if self._runs.unsaved is not None:
                self._runs.save_steady(slot, entry.state, turn.touched)
            return self._with_derived(due, now) if due else due
        self._finish(group, slot, turn)
        if turn.unpriced is not None:
            self._note_unpriced(group, turn, turn.unpriced)
        if self._derived:
            return self._with_derived(due + turn.records, now)
        return due + turn.records if due else turn.records

    def claim_key(self, event: EffectEvent) -> EffectEvent:
        """Adds the verdict that a `sent` needs under `once_per`. It is for a partition that has all runs of the scope.

        Apply the event next, since that is what takes the key.
        """
        group = self._by_scope.get(event.scope)
        return once.with_verdict(group, event, max(event.received, self.clock)) if group else event

    def facts(self, scope: str, run: str) -> RunFacts | None:
        """What an expression would see of a live run at this moment."""
        group = self._by_scope.get(scope)
        slot = group.slots.get(run) if group and run not in group.outdated else None
        return RunFacts(self._turn(group, slot, None)) if group and slot and slot.run.phase == "live" else None

    def breakers(self, scope: str) -> Mapping[str, BreakerChanged]:
        """The latest transition of each breaker that has had one."""
        return self._by_scope[scope].breakers

    def take_counts(self) -> Iterator[BreakerCalls]:
        return self._breakers.take_counts()

    def take_changes(self) -> list[tuple[Key, bytes | None]]:
        """What has to be stored with the records since the last call. A value of None deletes its key."""
        return self._runs.take_changes()

    def newer_snapshot(self, scope: str, run: str) -> bytes | None:
        """What `caught_up` would give, if the run's stored snapshot is behind. It spares reading the journal."""
        group = self._by_scope.get(scope)
        slot = group.slots.get(run) if group else None
        return dump(slot.run) if slot and slot.behind else None

    def _reject(self, entry: Event | RulesEntry, reason: str, origin: Origin | None) -> list[Record]:
        raw, where = origin() if origin else (encode_entry(entry), None)
        text, run = raw.decode(errors="backslashreplace"), None if isinstance(entry, RulesEntry) else entry.run
        rejection = Rejection(received=entry.received, reason=reason, raw=text, where=where, scope=entry.scope, run=run)
        return self._apply_own(rejection, None)

    def _with_derived(self, records: list[Record], now: int) -> list[Record]:
        while self._derived:
            records += self._take_derived(self._derived.popleft(), now)
        return records

    def _take_derived(self, entry: Derived, now: int) -> list[Record]:
        group = self._by_scope.get(entry.scope)
        records: list[Record] = []
        if group and entry.run in group.outdated:
            self._take_edits(group, group.slots[entry.run], records)
        if isinstance(entry, PredictionResult):
            if group is not None:
                records += false_alarms.count(group, entry, now)
                self._runs.touch(entry.scope, "", [FALSE_ALARMS])
            return records
        if isinstance(entry, BreakerEntry):
            return records + self._take_breaker_entry(group, entry, now) if group else records
        slot = group.slots.get(entry.run) if group else None
        if isinstance(entry, FromParent) and slot is None:
            return records  # The child has ended.
        if group is None:
            reason = f"{objection(None, entry)}. A run names it as its parent's scope"
            raw, time = encode_entry(replace(entry, received=0)).decode(), format_time(now)
            return [RejectedRecord(time=time, scope=entry.scope, run=entry.run, reason=reason, where=None, raw=raw)]
        return records + self._hand_to(group, slot or self._runs.open(group, entry.run), entry, now)

    def _hand_to(self, group: ScopeRuns, slot: Slot, entry: Derived, now: int) -> list[Record]:
        turn = self._turn(group, slot, None)
        turn.now, turn.passing = now, min(turn.passing, now - 1)
        try:
            dispatch.handle_derived(turn, entry)
            turn.seal()
        except Exception as error:  # noqa: BLE001
            self._quarantine(turn, error)
        self._finish(group, slot, turn)
        return turn.records

    def _take_breaker_entry(self, group: ScopeRuns, entry: BreakerEntry, now: int) -> list[Record]:
        if isinstance(entry, BreakerCalls):
            self._breakers.add_counts(group, entry, now)
        elif isinstance(entry, BreakerCommand):
            self._breakers.obey(group, entry, now)
        elif isinstance(entry, BreakerChanged):
            return self._change_breaker(group, replace(entry, received=now))
        elif slot := group.slots.get(entry.run):
            return self._hand_to(group, slot, entry, now)
        return []

    def _change_breaker(self, group: ScopeRuns, change: BreakerChanged) -> list[Record]:
        now, name = change.received, change.name
        records = notification(group.plan.scope, change, now)
        if name in group.breakers and group.breakers[name].version >= change.version:
            return records  # An export of a cluster has a copy for each partition.
        self._update_runs([group], NEVER, records)
        affected = sorted(
            run for run, slot in group.slots.items() if breakers.is_affected(group.plan, slot.run, change)
        )
        for run in affected if now == self.clock else ():
            self._catch_up(group, group.slots[run], records)
        self._breakers.note_change(group, change)
        for slot in filter(None, map(group.slots.get, affected)):
            records += self._hand_to(group, slot, change, now)
        slots = group.slots.values() if change.probes else ()
        ranks = [(rank, slot.name) for slot in slots if (rank := breakers.probe_rank(group.plan, slot.run, name, now))]
        for _, run in heapq.nsmallest(change.probes, ranks):
            self.on_derived(BreakerProbe(scope=change.scope, run=run, name=name))
        return records

    def _set_timer(self, scope: str, due: int) -> None:
        """For the scope's breakers."""
        heapq.heappush(self._wakes, (due, scope, ""))
        self._alarm = min(self._alarm, due)

    def _note_unpriced(self, group: ScopeRuns, turn: Turn, model: str) -> None:
        if group.plan.reads_cost and model not in group.unpriced and len(group.unpriced) < _MOST_UNPRICED:
            group.unpriced.append(model)
            self._runs.touch(group.entry.scope, "", [UNPRICED])
            turn.records.append(unpriced_alert(group.plan.scope, model, turn.now))

    def _knows(self, group: ScopeRuns, event: Event) -> bool:
        """A deleted scope lets its runs finish, and starts no more."""
        slot = group.slots.get(event.run)
        if slot is None:
            ended = self._runs.ended.get(event.scope, event.run)
            return ended is not None and max(event.received, self.clock) <= ended.forget_at
        run = slot.run
        if run.phase == "ended" and type(event) is StartEvent and event.again:
            return False
        return run.phase != "unstarted" and (run.unsettled > 0 or event.received <= (run.forget_at or NEVER))

    def _apply_own(self, entry: Entry, origin: Origin | None) -> list[Record]:
        if isinstance(entry, SpanCounts):
            self._runs.count_spans(entry)
            return []
        group = self._by_scope.get(entry.scope) if isinstance(entry, RulesEntry) else None
        plan = None
        if isinstance(entry, RulesEntry) and entry.text is not None:
            unchanged = group is not None and (group.entry.text, group.entry.patterns) == (entry.text, entry.patterns)
            try:
                plan = group.plan if group and unchanged else self._runs.compile(entry)
            except BadRules as error:
                return self._reject(entry, str(error), origin)
        clock = self._clock
        if entry.received < clock.now:
            entry = replace(entry, received=clock.now)
        if isinstance(entry, Gap):
            since = min(max(entry.since, clock.now), entry.received)
            records: list[Record] = []
            self._advance(since, records)
            clock.now, clock.blind_until = entry.received, entry.received + entry.grace
            self._alarm = 0
            return records + clock.go_blind(since)
        if isinstance(entry, Stall) and self._watch is None:
            return self._stall(entry)
        clock.now, records = entry.received, []
        if type(entry) is Tick and self.editing:
            self._update_runs([self._by_scope[name] for name in sorted(self._by_scope)], _RUNS_A_TICK, records)
        records += self._pass_time(entry)
        if isinstance(entry, Rejection):
            time, reason, where = format_time(entry.received), entry.reason, entry.where
            records.append(
                RejectedRecord(time=time, scope=entry.scope, run=entry.run, reason=reason, where=where, raw=entry.raw)
            )
        elif isinstance(entry, RulesEntry):
            self._change_rules(entry, group, plan, records)
            if group is not None and group.false_alarms is not None:
                records += false_alarms.follow_rules(group, clock.now)
                self._runs.touch(entry.scope, "", [FALSE_ALARMS])
        elif isinstance(entry, BaseDerived):
            if (group := self._by_scope.get(entry.scope)) and (slot := group.slots.get(entry.run)):
                self._catch_up(group, slot, records)
            records += self._take_derived(entry, clock.now)
        return records

    def _stall(self, stall: Stall) -> list[Record]:
        clock, since, until = self._clock, min(stall.since, stall.received), stall.received + stall.grace
        records: list[Record] = []
        self._advance(since, records)
        clock.now = stall.received
        self._drop_holds(since)
        clock.hold(since, until)
        if clock.now - since >= SECOND:
            # What was decided just before may not have been sent yet.
            self._restart_waits(since - SECOND, records)
        return records

    def _restart_waits(self, since: int, records: list[Record]) -> None:
        """Agents that poll for their actions have backed off too, so the waits begin when senders have caught up."""
        clock = self._clock
        start = max(clock.now, clock.holds[-1].until) if clock.holds else clock.now
        for group, slot in [(group, slot) for group, slot in self._runs.slots() if slot.run.policies]:
            if slot.name in group.outdated:
                self._take_edits(group, slot, records)
            if restart_waits(group.plan, slot.run, since, start):
                self._runs.save(slot)

    def _change_rules(
        self, entry: RulesEntry, group: ScopeRuns | None, plan: Plan | None, records: list[Record]
    ) -> None:
        if plan is None:
            if group is not None:
                group.deleted = True
                self._runs.touch(entry.scope, "", [DELETED])
            return
        if group is None:
            group = self._by_scope[entry.scope] = ScopeRuns(plan, entry)
        self._runs.touch(entry.scope, "", [RULES, DELETED] if group.deleted else [RULES])
        if plan.scope.judging != group.plan.scope.judging:
            if (clock := self._clock).beat:
                clock.hold(clock.horizon(), clock.now)  # Or the edit would fire timers ahead of reports on their way.
            moment = self._turn(group, Slot("", "", 0, Run(), Cache(0)), None)
            self._runs.open_edit(group, Edit(group.entry, entry, moment.now, moment.passing, moment.blind))
        group.plan, group.entry, group.deleted = plan, entry, False
        self._breakers.follow_rules(group, self.clock)
        self._update_runs([group], _RUNS_A_TICK if entry.paced else NEVER, records)

    def _update_runs(self, groups: Iterable[ScopeRuns], most: int, records: list[Record]) -> None:
        """Has so many outdated runs take their edits."""
        outdated = ((group, name) for group in groups for name in reversed(group.outdated))
        for group, name in list(islice(outdated, most)):
            self._take_edits(group, group.slots[name], records)

    def _take_edits(self, group: ScopeRuns, slot: Slot, records: list[Record]) -> None:
        """However late this is, the run gets the records that it would have got at the instant of each edit."""
        for edit in self._runs.take_edits(group, slot):
            old, new = (replace(group, plan=self._runs.compile(rules)) for rules in (edit.old, edit.new))
            while not edit.blind and slot.name in group.slots:
                if (due := self._due(old, slot, edit.passing)) > edit.passing:
                    break
                records += self._fire(old, slot, due)
            if slot.name not in group.slots:
                return
            cache = Cache(new.plan.everything)
            turn = Turn(new.plan, slot.name, slot.run, slot.ledger, cache, edit.now, edit.passing, edit.blind)
            try:
                apply_edit(turn, old.plan.scope)
                turn.seal()
            except Exception as error:  # noqa: BLE001
                self._quarantine(turn, error)
            self._finish(new, slot, turn)
            records += turn.records

    def _pass_time(self, entry: Entry) -> list[Record]:
        clock = self._clock
        records: list[Record] = []
        horizon = clock.now
        if self._watch is not None:
            records, horizon = clock.follow(entry, self._watch), clock.horizon()
            if (since := clock.resume_delivery(self._watch)) is not None:
                self._restart_waits(since, records)
            self._seeing_until = clock.quiet_until(self._watch)
        if horizon > self._alarm or clock.blind_since is not None:
            self._advance(horizon, records)
        self._drop_holds(horizon)
        return records

    def _drop_holds(self, horizon: int) -> None:
        if self._clock.holds and not self.editing:  # An outdated run has yet to fire its timers.
            self._clock.drop_holds(horizon)

    def _advance(self, horizon: int, records: list[Record]) -> None:
        """Fires every timer that is due before the horizon, earliest first."""
        clock, wakes = self._clock, self._wakes
        if clock.blind_since is not None:
            if clock.in_gap or horizon <= clock.blind_until:
                self._alarm = clock.blind_until
                return
            records.append(clock.see_again())
        while wakes and wakes[0][0] < horizon:
            wake_at, scope, name = heapq.heappop(wakes)
            group = self._by_scope[scope]
            slot = group.slots.get(name)
            if not name:
                now = max(wake_at, clock.blind_until) if self._watch is None else clock.now
                self._breakers.wake(group, wake_at, now)
                if self._watch is None:
                    self._with_derived(records, now)
            elif slot is not None and slot.wake_at == wake_at:
                slot.wake_at = NEVER
                if self._due(group, slot, wake_at) == wake_at:
                    records += self._fire(group, slot, wake_at)
                    if self._watch is None:  # Under a watch, the other run may have moved past this instant.
                        self._with_derived(records, wake_at)
                else:
                    self._schedule(group, slot)
        self._runs.sweep(horizon)
        self._alarm = min(wakes[0][0] if wakes else NEVER, self._runs.ended.next_sweep or NEVER)

    def _catch_up(self, group: ScopeRuns, slot: Slot, records: list[Record]) -> None:
        """Fires one run's timers ahead of the horizon, since something newer is about to happen to it."""
        clock = self._clock
        if slot.name in group.outdated:
            self._take_edits(group, slot, records)
        while not clock.is_blind() and slot.name in group.slots:
            if (due := self._due(group, slot, clock.now)) >= clock.now:
                return
            records += self._fire(group, slot, due)

    def _fire(self, group: ScopeRuns, slot: Slot, due: int) -> list[Record]:
        clock = self._clock
        if clock.undelivered:
            prolong_waits(group.plan, slot.run, clock.undelivered.since, due)
        turn = Turn(group.plan, slot.name, slot.run, slot.ledger, slot.cache, due, clock.passing(due))
        try:
            dispatch.evaluate(turn)
            if turn.records:
                turn.seal()
        except Exception as error:  # noqa: BLE001
            self._quarantine(turn, error)
        self._finish(group, slot, turn)
        return turn.records

    def _turn(self, group: ScopeRuns, slot: Slot, event_id: str | None) -> Turn:
        clock, blind = self._clock, self._clock.is_blind()
        passing = clock.passing(clock.now - 1)
        if blind:
            passing = min(passing, (clock.blind_since or 0) - 1)
        elif group.plan.slack_read and clock.now - passing > SECOND:
            blind = True  # Slack is read off the clock, and the report that ends the stage may still be on its way.
        return Turn(group.plan, slot.name, slot.run, slot.ledger, slot.cache, clock.now, passing, blind, event_id)

    def _quarantine(self, turn: Turn, error: Exception, event: Event | None = None) -> None:
        """Whatever one run does, the partition goes on. Each change that stays in the run keeps its record."""
        if not isinstance(error, Outgrown):
            self._on_error(turn.plan.scope.name, turn.name, error)
        turn.roll_back()
        try:
            turn.seal()
        except Exception:  # noqa: BLE001
            del turn.records[turn.sealed :]  # The fault is in this record.
        phases.quarantine(turn, error)
        if isinstance(event, GateEvent):
            answers.refuse(turn, event, "the run is quarantined")
        turn.cache, turn.evaluated, turn.steady = Cache(turn.plan.everything), True, False
        turn.seal()

    def _finish(self, group: ScopeRuns, slot: Slot, turn: Turn) -> None:
        slot.run, slot.ledger = turn.run, turn.ledger
        slot.cache = cache = turn.cache
        if turn.counted is not None:
            self._breakers.count(group, turn.counted, turn.now)
        if turn.keyed:
            once.index(group, turn)
        if turn.derived:
            for entry in turn.derived:
                self.on_derived(entry)
        if self._runs.unsaved is not None:
            self._runs.save(slot, turn.touched)
        if turn.evaluated:
            if not slot.live or turn.run.forget_at is not None:
                self._file(group, slot)
            elif cache.slack_at < slot.wake_at or cache.timer_at < slot.wake_at:
                self._schedule(group, slot)

    def _file(self, group: ScopeRuns, slot: Slot) -> None:
        """Puts a run where it now belongs: on the timers' heap, among the remembered, or nowhere."""
        run = slot.run
        self.live_runs += (run.forget_at is None) - slot.live
        slot.live = run.forget_at is None
        if run.forget_at is not None and not run.unsettled and run.forget_at <= run.passed_at:
            self._runs.close(group, slot, remember=False)
        elif (
            run.phase == "ended"
            and run.outcome not in phases.REOPENABLE
            and not (slot.ledger and slot.ledger.outlives_run())
        ):
            self._runs.close(group, slot, remember=True)
            self._alarm = min(self._alarm, run.forget_at or NEVER)
        else:
            self._schedule(group, slot)

    def _due(self, group: ScopeRuns, slot: Slot, by: int) -> int:
        """When the run's next timer fires. That is exact if it is not after `by`, and else it is no sooner."""
        cache = slot.cache
        if cache.timer_at <= by:
            cache.timer_at = timers.next_timer(group.plan, slot.run, slot.ledger)
        if cache.slack_at == UNKNOWN:
            cache.slack_at = timers.next_slack_step(group.plan, slot.run)
        due = cache.timer_at if cache.timer_at < cache.slack_at else cache.slack_at
        clock = self._clock
        if clock.holds:
            # The policies of a deferred run wait with the first timer that has not passed.
            return clock.released_at(max(due + slot.run.deferred, clock.blind_until))
        return due if due > clock.blind_until else clock.blind_until

    def _schedule(self, group: ScopeRuns, slot: Slot) -> None:
        if (due := self._due(group, slot, UNKNOWN)) >= slot.wake_at:
            return
        slot.wake_at = due
        if due < self._alarm:
            self._alarm = due
        heapq.heappush(self._wakes, (due, group.entry.scope, slot.name))
        if len(self._wakes) % 1024 == 0 and len(self._wakes) > 2 * sum(len(b.slots) for b in self._by_scope.values()):
            # Ended runs leave their wakes behind, which a long idle_timeout would keep for as long.
            of_runs = [(s.wake_at, s.scope, s.name) for _, s in self._runs.slots() if s.wake_at != UNKNOWN]
            self._wakes[:] = sorted(of_runs + [wake for wake in self._wakes if not wake[2]])


def _answers_former_policy(group: ScopeRuns, event: Event) -> bool:
    """An agent acks a policy by the name in its action, which an edit may have changed or removed since."""
    slot = group.slots.get(event.run)
    return type(event) is AckEvent and slot is not None and event.policy in slot.run.policies
