"""The runtime that reads files: it keeps all state in memory, and takes its clock from the log."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from keystate.collector.files.export import export_line
from keystate.collector.files.merge import Line, Progress, UnreadableFile, read_lines
from keystate.collector.files.source import as_utf8
from keystate.collector.prepare import prepare
from keystate.engine import OutagePolicy, Partition, rules_entry
from keystate.messages.events import EffectEvent, Event, ModelEvent
from keystate.messages.limits import DEFAULT_LIMITS, MIB, Limits
from keystate.messages.log import (
    BreakerChanged,
    BreakerProbe,
    Derived,
    Entry,
    Gap,
    Mark,
    Rejection,
    RulesEntry,
    Stall,
    Tick,
)
from keystate.messages.records import Record, RejectedRecord
from keystate.messages.times import HOUR, format_time
from keystate.rules import RulesError, compile_scope
from keystate.rules.model import Scope
from keystate.runtime.logs import log_quarantine
from keystate.runtime.silence import LongSilence, cross, longest_leap

Scopes = Mapping[str, Scope]

_NEVER = 2**63
_PREPARED = frozenset((ModelEvent, EffectEvent))
_LINES_TO_FIND_A_MARK = 5000


class CannotReplay(Exception):
    """The text says what is wrong with the files or the rules, and how to fix it."""


class Replay:
    """A partition that is fed a log. `scopes` take the place of the log's own rules of the same names."""

    def __init__(
        self, scopes: Scopes | None = None, *, limits: Limits = DEFAULT_LIMITS, watch: OutagePolicy | None = None
    ) -> None:
        self.partition = Partition(limits=limits, watch=watch, on_error=log_quarantine)
        self._derive = self.partition.on_derived
        self._new_breakers: dict[str, set[str]] = {}
        self._scopes = scopes or {}
        self._watched = watch is not None
        self._begun = False
        self._redacting = any(scope.redaction for scope in self._scopes.values())
        self._sighted_until = _NEVER
        self._has_rules = bool(scopes)
        self._exports: set[str] = set()
        """The files that carry rules. A server wrote their times, so their silences are no slips of the hand."""
        self._leap = HOUR
        self._latest: Line | None = None

    @property
    def latest_entry(self) -> Entry | None:
        """As it was judged: priced and redacted."""
        return self._latest[1] if self._latest else None

    def apply(self, entry: Entry) -> Sequence[Record]:
        """The records of one entry, after those of the timers that it passes."""
        return list(self.judge([(entry.received, entry, b"", "", 0)]))

    def judge(self, lines: Iterable[Line], until: int | None = None) -> Iterator[Record]:
        last = _NEVER if until is None else until
        near = min(last, self.partition.clock + self._leap) if self._begun else -1
        apply, origin = self.partition.apply, self._origin
        for line in lines:
            if line[0] > near:
                if line[0] > last:
                    self.stop_before(line[1])
                    return
                yield from chain.from_iterable(self.approach(line)) if self._begun else self._begin(line[0])
                near = min(last, line[0] + self._leap)
            self._latest = line
            entry = line[1]
            if type(entry) is RulesEntry:
                entry = self._rules(entry, line[3])
            elif self._redacting or type(entry) in _PREPARED:
                line = self._latest = self._prepared(line)
                entry = line[1]
            records = apply(entry, origin)
            if type(entry) is RulesEntry:
                if records and type(refusal := records[-1]) is RejectedRecord:
                    problem = f"the exported rules of {entry.scope!r} do not load here. Give others with --rules."
                    raise CannotReplay(_placed(line, f"{problem}\n{refusal.reason}"))
                self._leap, near = longest_leap(self.partition), -1
            if records:
                yield from records

    def approach(self, line: Line) -> Iterable[Sequence[Record]]:
        """The records of a long silence before this line, a few at a time. `judge` gives them if this is not called."""
        if self._watched or not self._begun or line[0] <= self.partition.clock + self._leap:
            return ()
        fix = "Correct the time that is wrong, or end the run before the silence"
        real = self._exports.issuperset([line[3], (self._latest or line)[3]])
        return self._cross(_sighted_until(line[1]), _place(line), fix, real=real)

    def stop_before(self, entry: Entry) -> None:
        """Names the first entry that is left out, which tells how far `finish` may run the clock."""
        self._sighted_until = _sighted_until(entry)

    def finish(self, until: int | None = None) -> Iterator[Sequence[Record]]:
        """Lets the clock run on. A cluster's timers wait for its marks, so past its log that would be an outage."""
        if until is not None and self._begun and not self._watched:
            until = min(until, self._sighted_until)
            yield from self._cross(until, "--until", "Give an earlier time")
            yield self.partition.apply(Tick(received=until))

    def _cross(self, end: int, place: str | None, fix: str, *, real: bool = False) -> Iterator[Sequence[Record]]:
        start, before = self.partition.clock, self._latest and _place(self._latest)
        try:
            yield from cross(self.partition, end, real=real)
        except LongSilence as silence:
            since = f"{format_time(start)}{f' ({before})' if before else ''}"
            message = f"the clock leaps from {since} to {format_time(end)}, so {silence}. {fix}"
            raise CannotReplay(f"{place}: {message}" if place else message) from None

    def _begin(self, received: int) -> Iterator[Record]:
        self._begun = True
        for scope in self._scopes.values():
            yield from self.partition.apply(rules_entry(scope, received))
        self._leap = longest_leap(self.partition)

    def _rules(self, own: RulesEntry, file: str) -> RulesEntry:
        """Loading the same rules again changes nothing, but moves the clock as the log's own entry would have."""
        self._has_rules = True
        self._exports.add(file)
        self.partition.on_derived = self._derive_unlogged
        if (given := self._scopes.get(own.scope)) and given.breakers and own.text:
            with suppress(RulesError):
                logged = compile_scope(own.text, patterns=own.patterns).breakers
                self._new_breakers[own.scope] = given.breakers.keys() - logged.keys()
        return rules_entry(self._scopes[own.scope], own.received) if own.scope in self._scopes else own

    def _derive_unlogged(self, entry: Derived) -> None:
        """An export has derived entries where the server logged them, but none of a breaker that it did not have."""
        if isinstance(entry, BreakerChanged | BreakerProbe) and entry.name in self._new_breakers.get(entry.scope, ()):
            self._derive(entry)

    def _prepared(self, line: Line) -> Line:
        """An export is judged just as it was logged."""
        received, entry, raw, file, number = line
        if file not in self._exports and isinstance(entry, Event | Rejection):
            entry, raw = prepare(entry, raw, self.partition.known_scopes, received)
        if type(entry) is EffectEvent and (file not in self._exports or entry.scope in self._scopes):
            entry = self.partition.claim_key(entry)
        return received, entry, raw, file, number

    def _origin(self) -> tuple[bytes, str | None]:
        line = self._latest
        assert line is not None
        if not self._has_rules:
            problem = "there are no rules to judge this event by. Give --rules PATH: only an export carries its own"
            raise CannotReplay(_placed(line, problem))
        return as_utf8(line[2].strip() or export_line(line[1])), _place(line)


def _placed(line: Line, problem: str) -> str:
    return f"{place}: {problem}" if (place := _place(line)) else problem


def _place(line: Line) -> str | None:
    return f"{line[3]}:{line[4]}" if line[3] else None


def _sighted_until(entry: Entry) -> int:
    """A gap is logged at its end. Timers must not fire within it just because the clock is run that far."""
    return entry.since if isinstance(entry, Gap | Stall) else entry.received


def replay(
    paths: Sequence[Path],
    scopes: Scopes | None = None,
    *,
    until: int | None = None,
    linger: int | None = None,
    watch: OutagePolicy | None = None,
    limits: Limits = DEFAULT_LIMITS,
    progress: Progress | None = None,
) -> Iterator[Record]:
    """The records that these files give.

    The clock stops at the last entry, or `linger` after it, or at `until`; entries after `until` are left out.
    `watch` has the settings of the cluster, and counts only for a log that has its marks.
    """
    try:
        yield from _replay(read_lines(paths, limits, progress=progress), scopes, until, linger, watch, limits)
    except UnreadableFile as error:
        raise CannotReplay(str(error)) from None


def replay_entries(
    entries: Iterable[Entry],
    scopes: Scopes | None = None,
    *,
    until: int | None = None,
    watch: OutagePolicy | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Iterator[Record]:
    """`replay`, for entries that are already read and in order."""
    return _replay(((entry.received, entry, b"", "", 0) for entry in entries), scopes, until, None, watch, limits)


def _replay(
    lines: Iterator[Line],
    scopes: Scopes | None,
    until: int | None,
    linger: int | None,
    watch: OutagePolicy | None,
    limits: Limits,
) -> Iterator[Record]:
    watch, lines = outage_policy_of(lines, watch)
    runtime = Replay(scopes, limits=limits, watch=watch)
    yield from runtime.judge(lines, until)
    yield from chain.from_iterable(runtime.finish(until if linger is None else runtime.partition.clock + linger))


def outage_policy_of(
    lines: Iterator[Line], watch: OutagePolicy | None = None
) -> tuple[OutagePolicy | None, Iterator[Line]]:
    """The watch that a log needs, and the log again. Only a cluster's needs one, and that has a mark each second."""
    first, length = [], 0
    for line in lines:
        first.append(line)
        length += len(line[2])
        if isinstance(line[1], Mark):
            return watch or OutagePolicy(), chain(first, lines)
        if len(first) >= _LINES_TO_FIND_A_MARK or length > 8 * MIB:
            break
    return None, chain(first, lines)
