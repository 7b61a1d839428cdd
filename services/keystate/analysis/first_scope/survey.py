"""What the runs of a history do: which names they use, what they spend, and where they wait or get nothing."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import UNSET

from keystate.analysis.display.parts import quoted
from keystate.analysis.history import History, Judging
from keystate.analysis.lives import Life, LifeKey, Lives
from keystate.analysis.traces import MEASURES
from keystate.engine import Partition
from keystate.engine.facts import RunFacts
from keystate.engine.values import signature
from keystate.messages import events
from keystate.messages.log import Entry
from keystate.messages.records import IgnoredRecord, Record, RejectedRecord, RunRecord
from keystate.rules import compile_scope
from keystate.rules.expressions.names import RESERVED

_COUNTERS = (*MEASURES, "unpriced")
_MOST_NAMES = 200
_RECENT_CALLS = 8
_DECLARED: dict[type, tuple[str, str]] = {
    events.StateEvent: ("states", "state"),
    events.StageEvent: ("stages", "stage"),
    events.HandoffEvent: ("edges", "edge"),
    events.EffectEvent: ("effects", "name"),
}
DECLARATIONS = {
    "states": '{criteria: {healthy: "known(value)"}, optional: true}',
    "stages": "{after: []}",
    "edges": "{}",
    "effects": "{}",
}
"""What lets each kind of name through, since a scope rejects or refuses the events of a name that it lacks."""


class Loop(NamedTuple):
    """A stretch in which a run was stuck."""

    tools: tuple[str, ...]
    repeats: int
    of_errors: bool
    was_a_wait: bool = False
    """It ended because the same call gave a new result, as when a job that is being polled is done."""


@dataclass(slots=True)
class Run:
    life: Life
    spent: dict[str, float] = field(default_factory=dict)
    calls: Counter[str] = field(default_factory=Counter)
    empties: Counter[str] = field(default_factory=Counter)
    loops: list[Loop] = field(default_factory=list)
    longest_silence: int = 0
    heard_at: int | None = None
    stuck: bool = False
    recent: deque[int] = field(default_factory=lambda: deque(maxlen=_RECENT_CALLS))


@dataclass(slots=True)
class Survey:
    scope: str
    names: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    """The states, stages, edges and effects that its events name."""
    runs: list[Run] = field(default_factory=list)


def names_in(history: History) -> dict[str, Survey]:
    """A survey of each scope, without its runs."""
    found: dict[str, Survey] = {}
    for _, entry, *_ in history.lines():
        if not isinstance(entry, events.BaseEvent):
            continue
        survey = found.get(entry.scope) or found.setdefault(entry.scope, Survey(entry.scope))
        if type(entry) in _DECLARED:
            key, attribute = _DECLARED[type(entry)]
            name = getattr(entry, attribute)
            if name and name.isidentifier() and name not in RESERVED and len(survey.names[key]) < _MOST_NAMES:
                survey.names[key][name] = None
    for survey in found.values():
        survey.names["stages"] = {name: None for name in survey.names["stages"] if name not in survey.names["states"]}
    return found


def add_runs(history: History, surveys: Collection[Survey]) -> None:
    """Judges the history under rules that watch for loops, and never end or pause a run."""
    follower = _Follower()
    history.judge(Judging({survey.scope: compile_scope(_watching(survey)) for survey in surveys}, follower))
    for survey in surveys:
        survey.runs = [run for key, run in follower.runs.items() if key[0] == survey.scope]


def _watching(survey: Survey) -> str:
    declared = [
        f"{key}: {{{', '.join(f'{quoted(name)}: {DECLARATIONS[key]}' for name in names)}}}"
        for key, names in survey.names.items()
    ]
    watch = "policies: [{id: stuck, when: run.stuck, action: {type: alert}}]"
    return "\n".join(["version: 1", f"scope: {quoted(survey.scope)}", "idle_timeout: 3650d", watch, *declared])


class _Follower:
    def __init__(self) -> None:
        self.lives = Lives()
        self.runs: dict[LifeKey, Run] = {}

    def follow(self, partition: Partition, entry: Entry | None, records: Sequence[Record]) -> None:
        self.lives.follow(entry, records)
        for record in records:
            if isinstance(record, RunRecord) and record.summary and (run := self._run(record.scope, record.run)):
                run.spent = {name: getattr(record.summary, name) or 0 for name in _COUNTERS}
                run.recent.clear()
        if not isinstance(entry, events.BaseEvent) or not (run := self._run(entry.scope, entry.run)):
            return
        if any(isinstance(record, IgnoredRecord | RejectedRecord) for record in records):
            return
        facts = partition.facts(entry.scope, entry.run)
        if run.heard_at is not None and (facts or isinstance(entry, events.EndEvent)):
            run.longest_silence = max(run.longest_silence, entry.received - run.heard_at)
        run.heard_at = entry.received
        if isinstance(facts, RunFacts):
            run.spent = {name: facts.run(name) for name in _COUNTERS}
            _note_call(run, facts, entry if isinstance(entry, events.StepEvent) else None)

    def _run(self, scope: str | None, name: str | None) -> Run | None:
        life = self.lives.of(scope, name)
        if life is None:
            return None
        return self.runs.get(life.key) or self.runs.setdefault(life.key, Run(life))


def _note_call(run: Run, facts: RunFacts, step: events.StepEvent | None) -> None:
    loop, was_stuck = facts.turn.run.loop, run.stuck
    call = hash(signature([step.name, step.input])) if step and step.input is not UNSET else None
    run.stuck = bool(loop and loop.stuck)
    if loop and loop.stuck:
        if was_stuck:
            run.loops.pop()
        run.loops.append(Loop(loop.names, loop.repeats, loop.kind == "error"))
    elif was_stuck and step and step.error is None and call in run.recent:
        run.loops[-1] = run.loops[-1]._replace(was_a_wait=True)
    if call is not None:
        run.recent.append(call)
    if step and step.error is None:
        run.calls[step.name] += 1
        run.empties[step.name] += bool(facts.step("empty"))
