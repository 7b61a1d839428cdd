"""Follows a replay, and keeps a `Trace` of each run."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from keystate.analysis.error_groups import ErrorGroup, headline, wording
from keystate.analysis.traces import NO_SPEND, Decision, Fault, Page, Passage, ScopeTraces, Spend, Trace, place_name
from keystate.engine import Partition
from keystate.messages.events import ModelEvent, StateEvent, StepError, StepEvent
from keystate.messages.log import Entry
from keystate.messages.records import (
    ActionRecord,
    ChildRecord,
    GateRecord,
    IgnoredRecord,
    Record,
    RejectedRecord,
    ResolvedRecord,
    RunRecord,
    StateRecord,
    Summary,
    VerdictRecord,
)
from keystate.messages.spend import is_unpriced
from keystate.messages.times import SECOND, parse_time
from keystate.rules.model import Scope

UNHEALTHY = frozenset({"degraded", "failed", "stale", "missing"})
_MAX_ITEMS = 500
"""Of each kind in one run, so that an agent in a loop cannot fill the memory."""
_MAX_LABELS = 16
_MAX_REASONS = 50
_MAX_ERROR_GROUPS = 10_000


@dataclass(slots=True)
class _Live:
    """What is needed only until the run ends."""

    last_step_faulty: bool = False
    unhealthy: set[str] = field(default_factory=set)
    versions: dict[str, str] = field(default_factory=dict)
    paged: tuple[int, int] | None = None
    """The first of the run's pages that nobody has answered, and its time."""


class Tracer:
    def __init__(self) -> None:
        self.scopes: dict[str, ScopeTraces] = {}
        self._latest: dict[tuple[str, str], Trace] = {}
        self._live: dict[tuple[str, str], _Live] = {}
        self._early_verdicts: dict[tuple[str, str], list[VerdictRecord]] = {}

    @property
    def unmatched_verdicts(self) -> int:
        return sum(map(len, self._early_verdicts.values()))

    def follow(self, partition: Partition, entry: Entry | None, records: Sequence[Record]) -> None:
        taken = not any(isinstance(record, IgnoredRecord | RejectedRecord) for record in records)
        step = entry if taken and isinstance(entry, StepEvent) else None
        for record in records:
            # A step is observed before whatever it sets off.
            if step and (step.scope, step.run) == (record.scope, record.run) and _follows(record, step):
                self._step(step, _counters(partition, step, records))
                step = None
            self._record(partition, record)
            if traces := self.scopes.get(record.scope or ""):
                traces.trials.follow(record)
            if isinstance(record, ChildRecord) and record.outcome:
                self._child(partition, record)
        if step:
            self._step(step, _counters(partition, step, records))
        elif taken and isinstance(entry, StateEvent) and entry.scope in self.scopes:
            _count(self.scopes[entry.scope].visits, place_name("state", entry.state))
        if taken and isinstance(entry, StepEvent | ModelEvent):
            self._spend(entry)

    def _child(self, partition: Partition, record: ChildRecord) -> None:
        """Its end is a step of its parent. What it spent is in its own trace."""
        error = None if record.outcome == "success" else StepError()
        step = StepEvent(scope=record.scope or "", run=record.run or "", name=record.child.scope, error=error)
        self._step(step, _counters(partition, step, ()))

    def _spend(self, call: StepEvent | ModelEvent) -> None:
        if (trace := self._latest.get((call.scope, call.run))) is None:
            return
        if isinstance(call, ModelEvent):
            read, written = call.input_tokens or 0, call.output_tokens or 0
            failed, unpriced = int(bool(call.error)), int(is_unpriced(call))
            spent = Spend(call.cost or 0.0, 1, failed, read, written, read + written, unpriced)
            models = self.scopes[call.scope].models
            models[call.model] = models.get(call.model, NO_SPEND) + spent
            trace.spent += spent
        elif call.cost:
            trace.spent += Spend(call.cost)

    def _record(self, partition: Partition, record: Record) -> None:
        if record.scope is None or record.run is None:
            return
        key = (record.scope, record.run)
        if isinstance(record, RunRecord) and record.status == "started":
            self._start(partition.scopes[record.scope], key, parse_time(record.time))
        trace, live = self._latest.get(key), self._live.get(key)
        if trace is None:
            if isinstance(record, VerdictRecord):
                self._early_verdicts.setdefault(key, []).append(record)
        elif isinstance(record, VerdictRecord):
            _verdict(trace, record)
        elif isinstance(record, ResolvedRecord) and len(trace.episodes) < _MAX_ITEMS:
            trace.episodes += ((record.policy, record.reason),)
        elif live is None:
            return
        elif isinstance(record, StateRecord):
            _state(trace, live, record)
        elif isinstance(record, ActionRecord):
            _action(trace, live, record)
        elif isinstance(record, GateRecord) and not record.replayed:
            _gate(self.scopes[record.scope], trace, live, record)
        elif isinstance(record, RunRecord):
            if record.status in ("claimed", "resumed"):
                _answer_page(trace, live, record.time)
            elif record.summary:
                _end(trace, self._live.pop(key), record, record.summary)
                hops = record.summary.hops
                self.scopes[record.scope].hops.update(name for name in hops if not hops[name].absent)

    def _start(self, scope: Scope, key: tuple[str, str], started: int) -> None:
        traces = self.scopes.setdefault(scope.name, ScopeTraces(scope))
        traces.scope = scope
        trace = self._latest[key] = Trace(key[1], started)
        traces.traces.append(trace)
        self._live[key] = _Live()
        for verdict in self._early_verdicts.pop(key, ()):
            _verdict(trace, verdict)

    def _step(self, step: StepEvent, counters: tuple[int, int]) -> None:
        key = (step.scope, step.run)
        live = self._live.get(key)
        if live is None:
            return
        traces, trace, place = self.scopes[step.scope], self._latest[key], place_name("step", step.name)
        _visit(traces, trace, place)
        if step.agent and step.version:
            live.versions[step.agent] = sys.intern(step.version)
            known = traces.versions.setdefault(step.agent, {})
            known[live.versions[step.agent]] = known.pop(step.version, None)
        if step.error:
            _error(traces, trace, step.name, step.error)
        repeated, empty = counters[0] > trace.repeats, counters[1] > trace.empties
        kind = "error" if step.error else "empty" if empty else "repeat" if repeated else None
        trace.repeats, trace.empties = counters
        trace.steps += 1
        trace.after_fault += live.last_step_faulty
        if kind:
            trace.faulty_steps += 1
            trace.fault_after_fault += live.last_step_faulty
            trace.first_step_faulty |= trace.steps == 1
            _observe(trace, kind, place)
        live.last_step_faulty = kind is not None


def _counters(partition: Partition, step: StepEvent, records: Sequence[Record]) -> tuple[int, int]:
    """The run's repeats and empty results with this step, which may have made a policy end it."""
    if facts := partition.facts(step.scope, step.run):
        return facts.run("repeats"), facts.run("empties")
    for record in reversed(records):
        if isinstance(record, RunRecord) and record.summary:
            return record.summary.repeats, record.summary.empties
    return 0, 0


def _follows(record: Record, step: StepEvent) -> bool:
    if isinstance(record, RunRecord) and record.status == "started":
        return False
    return parse_time(record.time) >= step.received


def _count(counts: dict[str, int], key: str) -> None:
    counts[key] = counts.get(key, 0) + 1


def _visit(traces: ScopeTraces, trace: Trace, place: str) -> None:
    _count(traces.visits, place)
    if place not in trace.places and len(trace.places) < _MAX_ITEMS:
        trace.places += (place,)


def _error(traces: ScopeTraces, trace: Trace, tool: str, error: StepError) -> None:
    key = (sys.intern(tool), wording(error))
    if key not in traces.errors and len(traces.errors) >= _MAX_ERROR_GROUPS:
        return
    traces.errors.setdefault(key, ErrorGroup(headline(error))).count += 1
    if key not in trace.error_groups and len(trace.error_groups) < _MAX_ITEMS:
        trace.error_groups += (key,)


def _observe(trace: Trace, kind: str, place: str) -> None:
    if trace.first_fault is None:
        trace.first_fault = Fault(kind, place, trace.steps)


def _state(trace: Trace, live: _Live, record: StateRecord) -> None:
    if record.status not in UNHEALTHY:
        live.unhealthy.discard(record.state)
        return
    live.unhealthy.add(record.state)
    _observe(trace, record.status, place_name("state", record.state))
    if all(state != record.state for state, _ in trace.warnings):
        trace.warnings += ((record.state, parse_time(record.time)),)


def _action(trace: Trace, live: _Live, record: ActionRecord) -> None:
    if record.policy is None:
        if record.type == "abort":
            _answer_page(trace, live, record.time)
        return
    if record.policy not in trace.fired:
        trace.fired += (record.policy,)
    if record.for_agents:
        trace.acted_on = tuple(sorted({*trace.acted_on, *live.unhealthy}))
    if record.type == "takeover" and not record.dry_run and live.paged is None and len(trace.pages) < _MAX_ITEMS:
        live.paged = (len(trace.pages), parse_time(record.time))
        trace.pages += (Page(record.policy, None),)


def _answer_page(trace: Trace, live: _Live, time: str) -> None:
    if live.paged:
        index, paged_at = live.paged
        trace.pages = (
            *trace.pages[:index],
            trace.pages[index]._replace(seconds=(parse_time(time) - paged_at) / SECOND),
        )
        live.paged = None


def _gate(traces: ScopeTraces, trace: Trace, live: _Live, record: GateRecord) -> None:
    if record.gate == "approval":
        if (review := record.review) and len(trace.decisions) < _MAX_ITEMS:
            trace.decisions += (Decision(review.agent, record.effect, review.decision == "approve", review.seconds),)
        return
    if record.edge is None:
        if not record.allowed and record.gate == "effect":
            _observe(trace, "refusal", "an effect's gate")
        return
    place = place_name("edge", record.edge)
    _visit(traces, trace, place)
    if not record.allowed:
        _observe(trace, "refusal", place)
        reasons = traces.refusals.setdefault(record.edge, {})
        for reason in record.reasons:
            if reason in reasons or len(reasons) < _MAX_REASONS:
                _count(reasons, reason)
    if len(trace.passages) < _MAX_ITEMS:
        edge = traces.scope.edges.get(record.edge)
        sender, receiver = (edge.sender or record.agent, edge.receiver) if edge else (record.agent, None)
        # A refused handoff never reaches its receiver. Were its version left unknown, every known pair would pass 100%.
        versions = [
            live.versions.get(agent or "") or next(reversed(traces.versions.get(agent or "", {})), None)
            for agent in (sender, receiver)
        ]
        name = sys.intern(record.edge)
        trace.passages += (Passage(name, record.allowed, record.contract_version, sender, receiver, *versions),)


def _verdict(trace: Trace, record: VerdictRecord) -> None:
    if record.judge == "machine":
        trace.machine = record.passed
        return
    trace.human = record.passed
    if record.agent and len(trace.decisions) < _MAX_ITEMS:
        seconds = None if trace.ended is None else (parse_time(record.time) - trace.ended) / SECOND
        trace.decisions += (Decision(record.agent, None, record.passed, seconds),)


def _end(trace: Trace, live: _Live, record: RunRecord, summary: Summary) -> None:
    trace.ended, trace.outcome, trace.verified = parse_time(record.time), record.outcome, bool(record.verified)
    trace.steps, trace.errors, trace.repeats = summary.steps, summary.errors, summary.repeats
    trace.empties, trace.denials = summary.empties, summary.denials
    trace.versions = tuple(live.versions.items())
    trace.failed_hops = tuple(name for name, hop in summary.hops.items() if hop.failed)
    labels = [(name, value) for name, value in summary.labels.items() if isinstance(value, str | int | float)]
    trace.labels = tuple((sys.intern(name), sys.intern(str(value)[:200])) for name, value in labels[:_MAX_LABELS])
    trace.passages = tuple(
        passage._replace(
            sender_version=live.versions.get(passage.sender or "", passage.sender_version),
            receiver_version=live.versions.get(passage.receiver or "", passage.receiver_version),
        )
        for passage in trace.passages
    )
