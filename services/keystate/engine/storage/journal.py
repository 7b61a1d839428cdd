"""Steady reports, stored together as one page a commit, so that not each of them rewrites its run's snapshot.

A run with such reports is *behind*: its stored state is its snapshot plus the pages since. The runs that have been
behind longest are saved at a pace that follows the reports, and a page goes once no run needs it. So the journal holds
about `REPORTS_A_SAVE` reports for each live run at most, however long the history is.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from keystate.engine.run import Reading, Run, Stored
from keystate.engine.states import levels
from keystate.engine.storage import snapshot
from keystate.engine.storage.ledger import Ledger
from keystate.engine.storage.slots import ScopeRuns, Slot
from keystate.engine.storage.snapshot import JOURNAL, Key, SnapshotError

REPORTS_A_SAVE = 10
FEWEST_SAVES = 4
"""In each commit. So light traffic needs no journal, and one that is left over drains."""
NEIGHBOURS = 64
"""So many runs that were first stored one after another are saved together, since they share pages of the store."""


class Report(Stored):
    scope: str
    run: str
    state: str
    heard_at: int
    observed_at: int
    reading: Reading
    id_hash: bytes | None


class _Head(Stored):
    saved: list[tuple[str, str]]
    """The runs whose snapshots were stored with this page, and hold their reports up to its end."""


class _Page(_Head):
    reports: list[Report]


class _Group(NamedTuple):
    page: int
    """The first that its runs can need."""
    number: int
    slots: list[Slot]


class Journal:
    def __init__(self) -> None:
        self._first = self._next = 1
        self._queue: deque[_Group] = deque()
        self._open: dict[int, _Group] = {}
        """The groups in the queue that still take runs."""
        self._noted: list[Report] = []
        self._saved: list[tuple[str, str]] = []

    def note(self, slot: Slot, report: Report, touched: Sequence[str] = ()) -> None:
        """`touched` are the parts of the ledger that its id has changed."""
        self._noted.append(report)
        if touched or not slot.behind:
            self._fall_behind(slot, self._next, touched)

    def release(self, slot: Slot) -> tuple[str, ...]:
        """The run's snapshot is about to be stored. Gives the parts that have to go with it."""
        self._saved.append((slot.scope, slot.name))
        parts, slot.behind, slot.ids_behind = slot.ids_behind, False, ()
        return parts

    def due(self) -> Iterator[Slot]:
        """The runs to release before the next page is taken."""
        left = FEWEST_SAVES + len(self._noted) // REPORTS_A_SAVE
        while self._queue:
            group = self._queue[0]
            # Or else a busy group would never be done, and would keep its page for ever.
            if self._open.get(group.number) is group:
                del self._open[group.number]
            while group.slots:
                if group.slots[-1].behind:
                    if not left:
                        return
                    left -= 1
                    yield group.slots[-1]
                group.slots.pop()
            self._queue.popleft()

    def take_changes(self) -> list[tuple[Key, bytes | None]]:
        needed = self._queue[0].page if self._queue else self._next
        changes: list[tuple[Key, bytes | None]] = [(_key(page), None) for page in range(self._first, needed)]
        self._first = needed
        if self._queue:
            changes.append((_key(self._next), snapshot.dump(_Page(self._saved, self._noted))))
            self._next += 1
        self._noted, self._saved = [], []
        return changes

    def restore(self, stored: Mapping[str, bytes], by_scope: Mapping[str, ScopeRuns]) -> None:
        """Brings the runs, which are as their snapshots have them, up to the last of the stored pages."""
        pages = _in_order(stored)
        if not pages:
            return
        self._first, self._next = pages[0][0], pages[-1][0] + 1
        if len(pages) != self._next - self._first:
            raise SnapshotError("the stored state lacks a page of its journal. Restore it from a backup")
        for page, report in _current(pages):
            try:
                slot = by_scope[report.scope].slots[report.run]
                _apply(slot.run, report)
            except KeyError:
                lost = f"{report.state} of {report.scope}/{report.run}"
                raise SnapshotError(f"the stored state lacks {lost}. Restore it from a backup") from None
            touched: Sequence[str] = ()
            if report.id_hash is not None:
                slot.ledger = slot.ledger or Ledger()
                touched = slot.ledger.ids.add(report.id_hash)
            if not slot.behind or touched:
                self._fall_behind(slot, page, touched)

    def _fall_behind(self, slot: Slot, page: int, touched: Sequence[str]) -> None:
        if not slot.behind:
            slot.behind, number = True, slot.number // NEIGHBOURS
            if (group := self._open.get(number)) is None:
                group = self._open[number] = _Group(page, number, [])
                self._queue.append(group)
            group.slots.append(slot)
        for part in touched:
            if part not in slot.ids_behind:
                slot.ids_behind += (part,)


def caught_up(scope: str, name: str, stored: bytes, pages: Mapping[str, bytes]) -> bytes:
    """A run's snapshot with what the journal adds. `pages` are the parts of the partition itself."""
    mentioning = [page for page in _in_order(pages) if snapshot.may_hold(page[1], name)]
    if not mentioning:
        return stored
    run = snapshot.load(stored, Run)
    for _, report in _current(mentioning):
        if report.run == name and report.scope == scope:
            _apply(run, report)
    return snapshot.dump(run)


def live_runs(scope: str, stored: Mapping[str, bytes], pages: Mapping[str, bytes]) -> dict[str, Run]:
    """The live ones among a scope's snapshots, with what the journal adds."""
    runs = {name: run for name, value in stored.items() if (run := snapshot.load(value, Run)).phase == "live"}
    for _, report in _current(_in_order(pages)):
        if report.scope == scope and report.run in runs:
            _apply(runs[report.run], report)
    return runs


def _apply(run: Run, report: Report) -> None:
    """All that a steady report changes."""
    data = run.states[report.state]
    levels.note(data, report.reading)
    data.observed_at = data.reported_at = report.observed_at
    run.heard_at = report.heard_at


def _current(pages: list[tuple[int, bytes]]) -> Iterator[tuple[int, Report]]:
    """The reports that no snapshot holds yet, in order, each with the number of its page."""
    saved_on = {run: number for number, value in pages for run in snapshot.load(value, _Head).saved}
    for number, value in pages:
        for report in snapshot.load(value, _Page).reports:
            if saved_on.get((report.scope, report.run), 0) < number:
                yield number, report


def _in_order(parts: Mapping[str, bytes]) -> list[tuple[int, bytes]]:
    return sorted((int(part.removeprefix(JOURNAL)), value) for part, value in parts.items() if part.startswith(JOURNAL))


def _key(page: int) -> Key:
    return Key("", "", f"{JOURNAL}{page}")
