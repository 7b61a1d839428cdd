"""The scopes and runs that a partition holds, and which of their parts have yet to be stored."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count

from keystate.engine.clock import Clock
from keystate.engine.plan import Plan, plan_of
from keystate.engine.run import NEVER, UNKNOWN, Run
from keystate.engine.storage import snapshot, span_counts
from keystate.engine.storage.ended_runs import Ended, EndedRuns
from keystate.engine.storage.journal import Journal, Report
from keystate.engine.storage.ledger import HASH_BYTES
from keystate.engine.storage.slots import Edit, FalseAlarms, ScopeRuns, Slot
from keystate.engine.storage.snapshot import (
    BREAKERS,
    CIRCUITS,
    CLOCK,
    DELETED,
    EDITS,
    ENDED,
    FALSE_ALARMS,
    JOURNAL,
    RULES,
    RUN,
    SPANS,
    UNPRICED,
    Key,
    SnapshotError,
)
from keystate.engine.turn import Cache
from keystate.messages.limits import Limits
from keystate.messages.log import BreakerChanged, RulesEntry, SpanCount, SpanCounts
from keystate.rules import RulesError, compile_scope
from keystate.rules.model import Scope


class BadRules(Exception):
    """The text says why they cannot be put in force."""


class RunTable:
    def __init__(
        self, limits: Limits, stored: Iterable[tuple[Key, bytes]], *, keep_changes: bool, journal: bool
    ) -> None:
        self.limits = limits
        self.clock = Clock()
        self.by_scope: dict[str, ScopeRuns] = {}
        self.ended = EndedRuns()
        self.unsaved: dict[tuple[str, str, str], None] | None = {} if keep_changes else None
        self._span_counts: dict[str, list[SpanCount]] = {}
        self._numbers = count()
        self._journal = Journal()
        self._journalling = journal
        self._restore(stored)
        self._saved_clock = snapshot.dump(self.clock)

    def slots(self) -> Iterator[tuple[ScopeRuns, Slot]]:
        return ((group, slot) for group in self.by_scope.values() for slot in group.slots.values())

    def compile(self, entry: RulesEntry) -> Plan:
        try:
            scope = _compiled(entry.scope, entry.text or "", tuple((entry.patterns or {}).items()))
        except RulesError as error:
            raise BadRules(f"the rules of {entry.scope} do not load:\n{error}") from error
        if scope.name != entry.scope:
            raise BadRules(f"the rules given for {entry.scope} are those of the scope {scope.name}")
        return plan_of(scope, self.limits)

    def open(self, group: ScopeRuns, name: str) -> Slot:
        """A slot for a run that has none: one that has ended, or else a new one."""
        scope, run = group.entry.scope, Run()
        if ended := self.ended.get(scope, name):
            self.ended.drop(scope, name)
            self.touch(scope, name, [ENDED])
            if self.clock.now <= ended.forget_at:
                run = Run("ended", ended.seq, ended.chain, ended.started_at, forget_at=ended.forget_at)
                run.outcome = "aborted" if ended.aborted else None
        run.edits = group.edits
        if group.breakers:
            run.open_breakers = group.open_breakers()
        slot = group.slots[name] = Slot(scope, name, next(self._numbers), run, Cache(group.plan.everything))
        return slot

    def close(self, group: ScopeRuns, slot: Slot, *, remember: bool) -> None:
        scope, run = group.entry.scope, slot.run
        del group.slots[slot.name]
        slot.wake_at = NEVER
        for effect, data in slot.ledger.effects.items() if slot.ledger else ():
            group.index_key(data.full_key, slot.name, effect, held=False)
        if self.unsaved is not None:
            self.save(slot, slot.ledger.parts() if slot.ledger else ())
        if remember:
            ended = Ended(run.forget_at or 0, run.seq, run.chain, run.started_at, run.outcome == "aborted")
            self.ended.put(scope, slot.name, ended)
            self.touch(scope, slot.name, [ENDED])

    def open_edit(self, group: ScopeRuns, edit: Edit) -> None:
        if group.slots:
            group.edits += 1
            group.open_edits.append(edit)
            self.touch(group.entry.scope, "", [EDITS])
            _find_outdated(group)

    def take_edits(self, group: ScopeRuns, slot: Slot) -> list[Edit]:
        """Those that an outdated run lacks, oldest first. The caller applies them."""
        edits = group.open_edits[slot.run.edits - group.edits :]
        slot.run.edits, slot.wake_at = group.edits, NEVER
        del group.outdated[slot.name]
        if not group.outdated:
            group.open_edits = []
            self.touch(group.entry.scope, "", [EDITS])
        return edits

    def sweep(self, now: int) -> None:
        for scope, name in self.ended.sweep(now):
            self.touch(scope, name, [ENDED])

    def count_spans(self, entry: SpanCounts) -> None:
        if entry.scope in self.by_scope:
            self._span_counts[entry.scope] = span_counts.added(self._span_counts.get(entry.scope, []), entry)
            self.touch(entry.scope, "", [SPANS])

    def touch(self, scope: str, run: str, parts: Iterable[str]) -> None:
        if self.unsaved is not None:
            for part in parts:
                self.unsaved[scope, run, part] = None

    def save(self, slot: Slot, parts: Sequence[str] = ()) -> None:
        """The run's snapshot has to be stored again, and these parts of its ledger."""
        if self.unsaved is None:
            return
        if not slot.unsaved:
            slot.unsaved = True
            self.unsaved[slot.scope, slot.name, RUN] = None
            if slot.behind:
                self.touch(slot.scope, slot.name, self._journal.release(slot))
        if parts:
            self.touch(slot.scope, slot.name, parts)

    def save_steady(self, slot: Slot, state: str, touched: Sequence[str]) -> None:
        """The same after a steady report of this state, which a journal can hold instead."""
        if not self._journalling or slot.unsaved:
            self.save(slot, touched)
            return
        data, ledger = slot.run.states[state], slot.ledger
        assert data.reading is not None
        digest = bytes(ledger.ids.hashes[-HASH_BYTES:]) if touched and ledger else None
        report = Report(slot.scope, slot.name, state, slot.run.heard_at, data.observed_at or 0, data.reading, digest)
        self._journal.note(slot, report, touched)

    def take_changes(self) -> list[tuple[Key, bytes | None]]:
        if self.unsaved is None:
            return []
        for slot in self._journal.due():
            self.save(slot)
        changes = [(Key(scope, run, part), self._dump(scope, run, part)) for scope, run, part in self.unsaved]
        self.unsaved.clear()
        changes += self._journal.take_changes()
        if (clock := snapshot.dump(self.clock)) != self._saved_clock:
            self._saved_clock = clock
            changes.append((Key("", "", CLOCK), clock))
        return changes

    def _dump(self, scope: str, run: str, part: str) -> bytes | None:
        group = self.by_scope[scope]
        slot = group.slots.get(run)
        if part == RUN:
            if slot is None:
                return None
            slot.unsaved = False
            return snapshot.dump(slot.run)
        if part == ENDED:
            ended = self.ended.get(scope, run)
            return None if ended is None else snapshot.dump(ended)
        if part == RULES:
            return snapshot.dump(group.entry)
        if part == SPANS:
            return snapshot.dump(self._span_counts[scope])
        if part == UNPRICED:
            return snapshot.dump(group.unpriced)
        if part == FALSE_ALARMS:
            return None if group.false_alarms is None else snapshot.dump(group.false_alarms)
        if part == EDITS:
            return snapshot.dump((group.edits, group.open_edits))
        if part in (BREAKERS, CIRCUITS):
            return snapshot.dump(group.breakers if part == BREAKERS else group.circuits)
        if part == DELETED:
            return snapshot.dump(True) if group.deleted else None
        return snapshot.dump_part(slot.ledger, part) if slot and slot.ledger else None

    def _restore(self, stored: Iterable[tuple[Key, bytes]]) -> None:
        runs: dict[tuple[str, str], Run] = {}
        ledgers: dict[tuple[str, str], dict[str, bytes]] = {}
        pages: dict[str, bytes] = {}
        of_scopes: list[tuple[str, str, bytes]] = []
        for (scope, name, part), value in stored:
            if part == RUN:
                runs[scope, name] = snapshot.load(value, Run)
            elif part == ENDED:
                self.ended.put(scope, name, snapshot.load(value, Ended))
            elif part == CLOCK:
                self.clock = snapshot.load(value, Clock)
            elif part == RULES:
                self.by_scope[scope] = self._restore_scope(snapshot.read_rules(value))
            elif part == SPANS:
                self._span_counts[scope] = span_counts.read_span_counts(value)
            elif part in (DELETED, UNPRICED, EDITS, BREAKERS, CIRCUITS, FALSE_ALARMS):
                of_scopes.append((scope, part, value))
            elif part.startswith(JOURNAL):
                pages[part] = value
            else:
                ledgers.setdefault((scope, name), {})[part] = value
        if lost := {scope for scope, _, _ in of_scopes}.union(scope for scope, _ in runs) - self.by_scope.keys():
            raise SnapshotError(f"the stored state lacks the rules of {min(lost)}. Restore it from a backup")
        for (scope, name), run in runs.items():
            group, ledger = self.by_scope[scope], snapshot.load_ledger(ledgers.get((scope, name), {}))
            group.slots[name] = Slot(scope, name, next(self._numbers), run, Cache(group.plan.everything), ledger)
            for effect, data in ledger.effects.items() if ledger else ():
                group.index_key(data.full_key, name, effect, held=data.holds(data.full_key or ""))
        for scope, part, value in of_scopes:
            _restore_part(self.by_scope[scope], part, value)
        self._journal.restore(pages, self.by_scope)

    def _restore_scope(self, entry: RulesEntry) -> ScopeRuns:
        try:
            return ScopeRuns(self.compile(entry), entry)
        except BadRules as error:
            raise SnapshotError(f"{error}\nThey were in force here: install again what they call") from error


def _restore_part(group: ScopeRuns, part: str, value: bytes) -> None:
    if part == DELETED:
        group.deleted = True
    elif part == UNPRICED:
        group.unpriced = snapshot.load(value, list[str])
    elif part == FALSE_ALARMS:
        group.false_alarms = snapshot.load(value, FalseAlarms)
    elif part == CIRCUITS:
        group.circuits = snapshot.read_circuits(value)
    elif part == BREAKERS:
        group.breakers = snapshot.load(value, dict[str, BreakerChanged])
        names = group.open_breakers()
        for slot in group.slots.values():
            slot.run.open_breakers = names
    else:
        group.edits, group.open_edits = snapshot.load(value, tuple[int, list[Edit]])
        _find_outdated(group)


def _find_outdated(group: ScopeRuns) -> None:
    names = [name for name, slot in group.slots.items() if slot.run.edits < group.edits]
    group.outdated = dict.fromkeys(sorted(names, reverse=True))
    for name in names:
        group.slots[name].wake_at = UNKNOWN  # Its timers are void, and its next event finds it overdue.


@lru_cache(maxsize=64)
def _compiled(name: str, text: str, patterns: tuple[tuple[str, str], ...]) -> Scope:
    """Every partition of a process is given the same rules, and again at each restore."""
    return compile_scope(text, path=name, patterns=dict(patterns))
