"""Plays one test through a partition."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import to_builtins
from msgspec.structs import replace

from keystate.analysis.rule_tests.comparison import differences, observe
from keystate.analysis.rule_tests.script import RUN, Script, Step
from keystate.collector.prepare import prepare
from keystate.engine import Origin, Partition, describe, rules_entry
from keystate.messages.events import ApprovalEvent, EffectEvent, Event, HandoffEvent, Validation
from keystate.messages.log import Entry, Tick
from keystate.messages.records import EffectRecord, Record, RejectedRecord, RunRecord
from keystate.messages.times import format_duration
from keystate.rules import Scope
from keystate.rules.model import Validator
from keystate.rules.problems import printable
from keystate.rules.syntax.nodes import Node
from keystate.runtime.silence import LongSilence, cross, is_reminder

_MOST_REMINDERS = 10_000
"""In a whole test, whose records are all kept."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """Each failure starts with its place in the file, and may have several lines."""

    name: str
    where: str
    failures: list[str]
    records: Sequence[Record] = field(default=(), repr=False)
    start: int = 0

    @property
    def passed(self) -> bool:
        return not self.failures

    def __str__(self) -> str:
        heading = printable(f"{'ok' if self.passed else 'FAILED'} {self.where}: {self.name}")
        return "\n".join([heading, *(f"  {line}" for failure in self.failures for line in failure.split("\n"))])


def run_test(scope: Scope, script: Script) -> Outcome:
    play = _Play(scope, script.start)
    last_event_at = {step.at: index for index, step in enumerate(script.steps) if step.event}
    for index, step in enumerate(script.steps):
        try:
            if step.event:
                for count in range(step.repeat):
                    play.send(step.event, step.at + count * step.every, step)
            if step.expect:
                # Events go before the timers of their instant, so those wait if more events of it are to come.
                play.check(step.expect, step.until, past=last_event_at.get(step.until, -1) <= index)
        except LongSilence as silence:
            fix = "Shorten `at` or `every`, or resume or end the run first"
            play.failures.append(printable(f"{step.place}: {silence}. {fix}"))
            break
    play.mind_rejections()
    return Outcome(script.name, str(script.place), play.failures, play.records, script.start)


class _Play:
    def __init__(self, scope: Scope, start: int) -> None:
        self.scope, self.start = scope, start
        self.partition = Partition(keep_changes=True)
        self.partition.apply(rules_entry(scope, start))
        self.parts: dict[str, bytes] = {}
        self.records: list[Record] = []
        self.checked = self.reminders = 0
        self.ended: RunRecord | None = None
        self.effects: dict[str, EffectRecord] = {}
        self.failures: list[str] = []

    def send(self, written: Event, at: int, step: Step) -> None:
        event, _ = prepare(replace(written, received=at), b"", {self.scope.name: self.scope}, at)
        if isinstance(event, ApprovalEvent) and event.intent_hash is None and event.effect in self.effects:
            event = replace(event, intent_hash=self.effects[event.effect].intent_hash)
        if isinstance(event, HandoffEvent | EffectEvent):
            given = {validation.validator for validation in event.validations}
            unspoken = (validator.name for validator in self._validators(event) if validator.name not in given)
            passed = (Validation(validator=name, passed=True) for name in unspoken)
            event = replace(event, validations=(*event.validations, *passed))
        if isinstance(event, EffectEvent):
            event = self.partition.claim_key(event)
        self._apply(event, lambda: (b"", str(step.place)))

    def _validators(self, event: HandoffEvent | EffectEvent) -> Sequence[Validator]:
        """Code is not run in a test of the rules: its validators pass unless the event says otherwise."""
        if isinstance(event, HandoffEvent):
            return edge.validators if (edge := self.scope.edges.get(event.edge)) else ()
        effect = self.scope.effects.get(event.name or "")
        return effect.validators if effect and event.status == "planned" else ()

    def _apply(self, entry: Entry, origin: Origin | None = None) -> None:
        for records in cross(self.partition, entry.received):
            self._keep(records)
        self._keep(self.partition.apply(entry, origin))

    def _keep(self, records: Sequence[Record]) -> None:
        for record in records:
            self.reminders += is_reminder(record)
            if self.reminders > _MOST_REMINDERS:
                raise LongSilence(f"the paused run has reminded people over {_MOST_REMINDERS:,} times, a test's limit")
            self.records.append(record)
            if isinstance(record, EffectRecord):
                self.effects[record.effect] = record
            elif isinstance(record, RunRecord):
                self.ended = record if record.status == "ended" else None

    def check(self, expect: Node, at: int, *, past: bool) -> None:
        self._apply(Tick(received=at + past))
        for key, value in self.partition.take_changes():
            if key.run and value is not None:
                self.parts[key.part] = value
            elif key.run:
                self.parts.pop(key.part, None)
        standing = describe(self.scope, RUN, self.parts, at, ended=self.ended)
        if "rejected" not in expect.value:
            self.mind_rejections()
        seen = observe(standing, self.records[self.checked :], self.start)
        known = self.partition.breakers(self.scope.name)
        seen["breakers"] = {name: {"status": "closed"} for name in self.scope.breakers} | to_builtins(known)
        self.checked = len(self.records)
        for node, subject, lines in differences(expect, seen):
            heading = f"{node.place()}: at {format_duration(at - self.start)}, {subject}"
            self.failures.append("\n".join(map(printable, [heading, *(f"  {line}" for line in lines)])))

    def mind_rejections(self) -> None:
        """A misspelt state would else make a test pass by doing nothing."""
        rejected = (record for record in self.records[self.checked :] if isinstance(record, RejectedRecord))
        for where, reason in dict.fromkeys((record.where, record.reason) for record in rejected):
            advice = "  If that is the point, add `rejected: 1` to the next `expect`"
            self.failures.append(printable(f"{where}: the event was rejected: {reason}") + f"\n{advice}")
