"""Follows a replay, and keeps the signals at each step of each run that ended."""

from array import array
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from keystate.analysis.lives import Life, Lives
from keystate.engine import Partition
from keystate.engine.calls import signals
from keystate.engine.run import Signals
from keystate.messages.events import ModelEvent, StepEvent
from keystate.messages.log import ChildEnded, Entry
from keystate.messages.records import ChildRecord, IgnoredRecord, Record, RejectedRecord, RunRecord, Spend

MOST_RUNS = 5000
"""Of a scope. The latest are kept."""
MOST_STEPS = 1000
TASK_LABEL = "task"


class Step(NamedTuple):
    counters: Sequence[float]
    tokens: signals.Tokens


@dataclass(slots=True)
class Example:
    life: Life
    steps: list[Step] = field(default_factory=list)
    seen: Signals = field(default_factory=Signals)
    task: str | None = None

    @property
    def bad(self) -> bool:
        return bool(self.life.bad)


class Examples:
    def __init__(self) -> None:
        self.ended: defaultdict[str, deque[Example]] = defaultdict(lambda: deque(maxlen=MOST_RUNS))
        """By scope."""
        self.live: dict[tuple[str, str], Example] = {}
        self._lives = Lives()

    def follow(self, partition: Partition, entry: Entry | None, records: Sequence[Record]) -> None:
        call = entry if isinstance(entry, StepEvent | ModelEvent) else None
        if any(isinstance(record, IgnoredRecord | RejectedRecord) for record in records):
            call = None
        for record in records:
            self._lives.follow(None, [record])
            key = (record.scope or "", record.run or "")
            if isinstance(record, ChildRecord) and record.outcome:
                self._note(partition, _as_step(record))
            elif isinstance(record, RunRecord) and record.status == "started" and (life := self._lives.of(*key)):
                self.live[key] = Example(life)
            elif isinstance(record, RunRecord) and record.summary and key in self.live:
                if call and (call.scope, call.run) == key and record.outcome == "aborted":
                    self._note(partition, call)  # It is this call that made a policy end the run.
                example, task = self.live.pop(key), record.summary.labels.get(TASK_LABEL)
                example.task = None if task is None else str(task)
                self.ended[key[0]].append(example)
        if call:
            self._note(partition, call)
        self._lives.follow(entry, ())

    def _note(self, partition: Partition, call: StepEvent | ModelEvent) -> None:
        example = self.live.get((call.scope, call.run))
        if example is None or len(example.steps) == MOST_STEPS:
            return
        if isinstance(call, ModelEvent):
            signals.note_model_call(example.seen, call)
        else:
            tokens = signals.note_step(example.seen, call, partition.known_scopes[call.scope].may_be_empty)
            compact = signals.Tokens(*(array("I", part) for part in tokens))
            example.steps.append(Step(array("d", signals.counters(example.seen)), compact))


def _as_step(ended: ChildRecord) -> StepEvent:
    """A child's end is a step of its parent."""
    assert ended.outcome is not None
    return ChildEnded(
        scope=ended.scope or "",
        run=ended.run or "",
        id="",
        child=ended.child,
        outcome=ended.outcome,
        reason=ended.reason,
        duration=0,
        spend=Spend(),
    ).as_step()
