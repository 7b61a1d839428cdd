"""A partition's circuit breakers. One partition, the scope's home, counts the calls of all and decides.

Its transitions reach every partition, itself included, as entries of the log. Only those change a run, so a replay of
an export needs none of the counts.
"""

from collections.abc import Callable, Iterator

from keystate.breakers import Circuit, Transition
from keystate.breakers.circuit import bucket_of
from keystate.engine.policies.actions import action_id
from keystate.engine.storage.run_table import RunTable
from keystate.engine.storage.slots import ScopeRuns
from keystate.engine.storage.snapshot import BREAKERS, CIRCUITS
from keystate.engine.turn import Counted
from keystate.messages.log import BreakerCalls, BreakerChanged, BreakerCommand, Derived
from keystate.messages.records import ActionRecord, ClearedRecord, Record
from keystate.messages.times import format_time
from keystate.rules.model import Breaker, Scope

COMMAND = "breaker_open"
_Row = tuple[str, int, int]
"""A breaker, its version and a bucket."""


class Breakers:
    """`set_timer` asks for a call of `wake`. With `shared`, counts wait for `take_counts`, and go through the log."""

    def __init__(
        self,
        runs: RunTable,
        derive: Callable[[Derived], None],
        set_timer: Callable[[str, int], None],
        *,
        shared: bool,
    ) -> None:
        self._runs, self._clock, self._derive, self._set_timer = runs, runs.clock, derive, set_timer
        self._unsent: dict[str, dict[_Row, list[int]]] | None = {} if shared else None
        for scope, group in runs.by_scope.items():
            for circuit in group.circuits.values():
                if circuit.due_at is not None:
                    set_timer(scope, circuit.due_at)

    def count(self, group: ScopeRuns, call: Counted, now: int) -> None:
        """A call counts for the time when it was made, so that a backlog is not taken for a burst."""
        names, failed, observed_at = call
        if observed_at is None and self._clock.blind_since is not None:
            return  # It may be from any time in the outage.
        scope, at = group.plan.scope, now if observed_at is None or observed_at > now else observed_at
        for name in names:
            known = group.breakers.get(name)
            if known is not None and (known.status == "open" or at < known.received):
                continue
            spec, version = scope.breakers[name], known.version if known else 0
            if self._unsent is not None:
                row = self._unsent.setdefault(scope.name, {}).setdefault((name, version, bucket_of(spec, at)), [0, 0])
                row[0] += 1
                row[1] += failed
            elif (circuit := group.circuits.get(name) or _circuit(group, spec)).version == version:
                if circuit.count(spec, bucket_of(spec, at), 1, failed, now):
                    self._judge(group, spec, circuit, now)
                elif (unsaved := self._runs.unsaved) is not None:
                    unsaved[scope.name, "", CIRCUITS] = None

    def take_counts(self) -> Iterator[BreakerCalls]:
        """They belong in the same commit as the records of the calls."""
        while self._unsent:
            scope, rows = self._unsent.popitem()
            counts = [(*row, calls, failures) for row, (calls, failures) in rows.items()]
            yield BreakerCalls(scope=scope, counts=counts)

    def add_counts(self, group: ScopeRuns, entry: BreakerCalls, now: int) -> None:
        specs, counted = group.plan.scope.breakers, {}
        for name, version, bucket, calls, failures in entry.counts:
            if name in specs and (circuit := _circuit(group, specs[name])).version == version:
                circuit.count(specs[name], bucket, calls, failures, now)
                counted[name] = circuit
        for name, circuit in counted.items():
            self._judge(group, specs[name], circuit, now)

    def obey(self, group: ScopeRuns, command: BreakerCommand, now: int) -> None:
        if spec := group.plan.scope.breakers.get(command.name):
            circuit = _circuit(group, spec)
            due_at = circuit.due_at
            self._settle(group, spec.id, circuit, due_at, circuit.obey(command, now))

    def wake(self, group: ScopeRuns, due_at: int, now: int) -> None:
        for name, circuit in group.circuits.items():
            if circuit.due_at == due_at and (spec := group.plan.scope.breakers.get(name)):
                moved = circuit.wake(spec, now, was_blind=due_at <= self._clock.blind_until)
                self._settle(group, name, circuit, None, moved)

    def follow_rules(self, group: ScopeRuns, now: int) -> None:
        """A circuit outlives its breaker, so that its versions never repeat."""
        for name, circuit in group.circuits.items():
            spec = group.plan.scope.breakers.get(name)
            watched = (spec.kind, spec.target) if spec else ("", "")
            if watched != (circuit.kind, circuit.target):
                circuit.kind, circuit.target = watched
                self._settle(group, name, circuit, None, circuit.retire(now))

    def note_change(self, group: ScopeRuns, change: BreakerChanged) -> None:
        group.breakers[change.name] = change
        self._runs.touch(change.scope, "", [BREAKERS])
        names = group.open_breakers()
        for slot in group.slots.values():
            slot.run.open_breakers = names

    def _judge(self, group: ScopeRuns, spec: Breaker, circuit: Circuit, now: int) -> None:
        due_at = circuit.due_at
        self._settle(group, spec.id, circuit, due_at, circuit.judge(spec, now, blind=self._clock.is_blind()))

    def _settle(
        self, group: ScopeRuns, name: str, circuit: Circuit, due_at: int | None, moved: Transition | None
    ) -> None:
        scope = group.plan.scope
        self._runs.touch(scope.name, "", [CIRCUITS])
        if circuit.due_at != due_at and circuit.due_at is not None:
            self._set_timer(scope.name, circuit.due_at)
        if moved is not None:
            probes = scope.breakers[name].probes if moved.status == "half_open" else 0
            alert = action_id(scope.name, COMMAND, name, *circuit.episode)
            self._derive(
                BreakerChanged(
                    scope=scope.name, name=name, version=circuit.version, probes=probes, alert=alert, **moved._asdict()
                )
            )


def notification(scope: Scope, change: BreakerChanged, now: int) -> list[Record]:
    """One page when it opens and one resolve when it closes, however often it is probed in between."""
    if not change.home or (change.status == "closed") == (change.previous == "closed"):
        return []
    time, spec = format_time(now), scope.breakers.get(change.name)
    if change.status == "closed":
        return [
            ClearedRecord(
                time=time,
                scope=scope.name,
                command=COMMAND,
                reason=change.reason,
                actions=[change.alert],
                dry_run=scope.dry_run,
            )
        ]
    return [
        ActionRecord(
            time=time,
            scope=scope.name,
            id=change.alert,
            policy=None,
            type="alert",
            tier=0,
            attempt=1,
            target=None,
            command=COMMAND,
            parameters={"breaker": change.name, **({spec.kind: spec.target} if spec else {})},
            reason=f"The breaker {change.name} is open. {change.reason} Retries of runs that failed there are held.",
            rules=scope.revision,
            owner=spec.owner if spec else scope.owner,
            runbook=spec.runbook if spec else scope.runbook,
            dry_run=scope.dry_run,
        )
    ]


def _circuit(group: ScopeRuns, spec: Breaker) -> Circuit:
    if (circuit := group.circuits.get(spec.id)) is None:
        circuit = group.circuits[spec.id] = Circuit(spec.kind, spec.target)
    return circuit
