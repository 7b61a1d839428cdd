"""The agents of one simulated run, and the person whom it may page."""

import random
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Literal

from keystate.analysis.simulation.world import STEPS, Task, World, states_behind
from keystate.messages.events import (
    AckEvent,
    BaseEvent,
    ControlEvent,
    EndEvent,
    StageEvent,
    StartEvent,
    StateEvent,
    StepError,
    StepEvent,
)
from keystate.messages.log import Entry, Tick
from keystate.messages.records import ActionRecord, Record, ResolvedRecord, RunRecord
from keystate.rules.model import Policy, Scope, State

Condition = Literal["well", "faulty", "silent", "unnoticed"]
_MOST_REACTIONS = 100
_MOST_REFRESHES = 200
_USUAL_QUORUM = 3


class Crew:
    def __init__(
        self, scope: Scope, world: World, run: str, now: int, apply: Callable[[Entry], Sequence[Record]]
    ) -> None:
        self.now = now
        self.had_fault = self.downgraded = False
        self._scope, self._world, self._run, self._apply = scope, world, run, apply
        self._conditions: dict[Task, Condition] = {}
        self._waived: set[Task] = set()
        self._skipped: set[str] = set()
        self._inbox: deque[ActionRecord] = deque()
        self._waits: dict[str, int] = {}
        self._ended = False
        self._reactions = self._steps = 0

    def work(self, tasks: Sequence[Task]) -> None:
        # Drawn beforehand and by name, so that the same seed gives the same faults under any rules.
        conditions = {task: self._first_condition(task) for task in tasks}
        faults = [task for task in tasks if conditions[task] != "well"]
        harmful = {task for task in faults if self._draw(task.name, "harm").random() >= self._world.harmless}
        self.had_fault = bool(harmful)
        self._send(StartEvent)
        stages = set()
        for task in tasks:
            stage = task.state.stage if task.state else None
            if self._ended or stage in self._skipped:
                continue
            if stage and stage not in stages and (self._waived or self._unresolved()):
                self._send(StageEvent, stage=stage, status="started")
            stages.add(stage)
            self._wait(self._world.pace)
            self._conditions[task] = conditions[task]
            self._report(task)
            if conditions[task] == "silent" and task.state and task.state.due is not None:
                self._waits[f"state {task.name}"] = self.now + task.state.due
            self._settle()
        self._send(EndEvent, outcome="failure" if harmful.intersection(self._unresolved()) else "success")

    def _unresolved(self) -> list[Task]:
        return [
            task for task, condition in self._conditions.items() if condition != "well" and task not in self._waived
        ]

    def _draw(self, *names: object) -> random.Random:
        return random.Random(repr((self._world.seed, self._run, *names)))

    def _first_condition(self, task: Task) -> Condition:
        world, draw = self._world, self._draw(task.name)
        if draw.random() >= world.failure_of.get(task.name if task.state else STEPS, world.failure):
            return "well"
        kind = draw.random()
        return "silent" if kind < world.silent else "unnoticed" if kind < world.silent + world.unnoticed else "faulty"

    def _settle(self) -> None:
        """Obeys each action, and while a fault stands, gives the rules the time that they asked for."""
        while not self._ended and self._reactions < _MOST_REACTIONS:
            waits = [until for until in self._waits.values() if until >= self.now]
            if self._inbox:
                self._reactions += 1
                self._obey(self._inbox.popleft())
            elif waits and self._unresolved():
                self._wait(min(waits) + 1 - self.now, until_told=True)
            else:
                return

    def _obey(self, action: ActionRecord) -> None:
        policy = self._scope.policies[action.policy or ""]
        works = self._draw("action", self._reactions).random() < self._world.recovery_after(policy)
        if action.type == "retry":
            self._wait(self._world.pace)
            for task in self._faults_behind(policy):
                self._conditions[task] = "well" if works else self._conditions[task]
                self._report(task)
            self._send(AckEvent, action=action.id, status="done", agent=action.target)
        elif action.type == "downgrade":
            self._skipped.update(action.skip)
            self._waived.update(task for task in self._conditions if task.state and task.state.stage in action.skip)
            self._waived.update(self._faults_behind(policy) if works else ())
            self.downgraded = True
            self._send(AckEvent, action=action.id, status="done" if works else "failed", agent=action.target)
        elif action.type == "takeover":
            self._take_over(works)

    def _take_over(self, works: bool) -> None:
        self._wait(self._world.claim_after)
        self._send(ControlEvent, command="claim", agent="operator")
        self._wait(self._world.pace)
        for task in self._faults_behind(None) if works else ():
            self._conditions[task] = "well"
            self._report(task)
        self._send(ControlEvent, command="resume" if works else "abort", agent="operator")

    def _faults_behind(self, policy: Policy | None) -> list[Task]:
        states = states_behind(self._scope, policy) if policy else None
        seen = [task for task in self._unresolved() if self._conditions[task] != "unnoticed"]
        return [task for task in seen if states is None or task.name in states]

    def _report(self, task: Task) -> None:
        condition = self._conditions[task]
        if condition == "silent":
            return
        if task.state is None:
            self._steps += 1
            error = StepError(message="simulated") if condition == "faulty" else None
            self._send(StepEvent, name=task.name, agent=task.agent, input=self._steps, error=error)
            return
        state = task.state
        for _ in range(max(state.worsen, state.recover) + (state.window_count or 1) - 1):
            for agent, value in self._readings(task, state, faulty=condition == "faulty"):
                self._send(StateEvent, state=state.id, value=value, confidence=1.0, agent=agent)

    def _readings(self, task: Task, state: State, *, faulty: bool) -> list[tuple[str | None, Any]]:
        agents: Sequence[str | None] = [task.agent]
        if state.combine:
            quorum = max(state.quorum, _USUAL_QUORUM) if isinstance(state.quorum, int) else _USUAL_QUORUM
            agents = state.producers or [f"agent {number}" for number in range(1, quorum + 1)]
        if state.combine == "agreement" or task.values is None:
            return [(agent, f"answer of {agent}" if faulty else "answer") for agent in agents]
        draw = self._draw(task.name, "value")
        value = draw.choice(draw.choice(task.values.faulty) if faulty else task.values.healthy)
        return [(agent, value) for agent in agents]

    def _wait(self, length: int, *, until_told: bool = False) -> None:
        """Agents that are alive keep their states fresh meanwhile."""
        fresh = [task for task in self._conditions if task.state and task.state.ttl]
        ttls = [task.state.ttl // 2 for task in fresh if task.state and task.state.ttl]
        stride = max(min([length, *ttls, *[self._world.pace] * until_told]), length // _MOST_REFRESHES, 1)
        end, refreshed_at = self.now + length, self.now
        while self.now < end and not self._ended and not (until_told and self._inbox):
            self.now = min(end, self.now + stride)
            self._hear(self._apply(Tick(received=self.now)))
            if ttls and (self.now == end or self.now + stride - refreshed_at > min(ttls)):
                refreshed_at = self.now
                for task in fresh:
                    self._report(task)

    def _send(self, kind: Callable[..., BaseEvent], **fields: Any) -> None:
        if not self._ended:
            event: Any = kind(scope=self._scope.name, run=self._run, time=self.now, received=self.now, **fields)
            self._hear(self._apply(event))

    def _hear(self, records: Sequence[Record]) -> None:
        for record in records:
            if isinstance(record, ActionRecord) and record.policy and record.for_agents:
                self._inbox.append(record)
                self._waits[record.policy] = self.now + self._scope.policies[record.policy].wait
            elif isinstance(record, ResolvedRecord):
                self._waits.pop(record.policy, None)
                self._inbox = deque(action for action in self._inbox if action.id not in record.actions)
            elif isinstance(record, RunRecord) and record.status == "ended":
                self._ended = True
