"""What happens before an agent's next call of a model or a tool."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from keystate.sdk.adapting.advice import Transcript, advice
from keystate.sdk.adapting.tool_call import BEFORE_MODEL, BEFORE_TOOL, ToolCall
from keystate.sdk.durations import Duration, seconds
from keystate.sdk.errors import Aborted, AlreadyEnded
from keystate.sdk.runs.base_run import INTERRUPTED, BaseRun
from keystate.sdk.runs.current import entered_run
from keystate.sdk.runs.inbox import START_ANEW
from keystate.sdk.runs.mirror import Action
from keystate.sdk.runs.siblings import new_group
from keystate.sdk.runs.tools import timed
from keystate.sdk.transport.waiting import Waiter

log = logging.getLogger("keystate")


@dataclass(slots=True)
class Memory:
    """What is kept between the turns of one run. An adapter holds none of it, so it can serve many runs at once."""

    speakers: dict[str | None, str | None] = field(default_factory=dict)
    """The framework's name for each agent that has been seen, and the name that it speaks as."""
    transcripts: defaultdict[str | None, Transcript] = field(default_factory=lambda: defaultdict(Transcript))
    groups: dict[str | None, str] = field(default_factory=dict)
    """For each agent, the group of the tools that its model last asked for."""
    reported_calls: set[str] = field(default_factory=set)
    open_calls: dict[object, Any] = field(default_factory=dict)
    """What an adapter keeps between two callbacks. One that is keyed by an object's `id` holds that object too."""
    interruptions: set[str] = field(default_factory=set)
    """The framework's ids of whatever has been interrupted and not taken up again."""


def memory_of(run: BaseRun) -> Memory:
    inbox = run._inbox
    with inbox.channel.lock:
        inbox.memory = inbox.memory or Memory()
        return inbox.memory


async def checkpoint(run: BaseRun, waiter: Waiter, purpose: str | None = None) -> None:
    """An agent that is about to work is not waiting for anyone, but it must not pass a pause or an abort."""
    run._channel.go_on(INTERRUPTED)
    try:
        await run._inbox.checkpoint(None, waiter, purpose)
        if run._inbox.is_over():
            raise AlreadyEnded(f"Run {run.id!r} has already succeeded. {START_ANEW}")
    except (Aborted, AlreadyEnded) as error:
        error._from_adapter = True
        raise


def suspend(run: BaseRun) -> None:
    run._channel.suspend(INTERRUPTED, run.agent)


def acknowledge_downgrades(run: BaseRun, obeyed: Callable[[str], bool]) -> None:
    def wants(action: Action) -> bool:
        return action.type == "downgrade" and bool(action.mode and obeyed(action.mode))

    for action in run._inbox.take_unclaimed(None, wants):
        run.ack(action)


class Turn:
    """One call of a model."""

    def __init__(self, run: BaseRun, wants: Callable[[Action], bool], model: Any = None) -> None:
        self.run = run
        self.model = model
        """What to call in place of the agent's own model, if anything."""
        mirror = run._channel.mirror
        with run._channel.lock:
            self.retries = run._inbox.take_unclaimed(None, lambda action: action.type == "retry" and wants(action))
            self._note, mirror.note = mirror.note, None
        self.advice = advice(self.retries, self._note)
        self._report = timed(run.model_call)

    def answered(self, **call: Any) -> None:
        """Takes the arguments of `run.model_call`."""
        channel = self.run._channel
        with channel.session.follower.looking_ahead(channel, BEFORE_TOOL):
            self._report(**call)
            self.heard()

    def failed(self, error: BaseException, **call: Any) -> None:
        if isinstance(error, Exception):
            self._report(error=error, **call)
        self.unheard()

    def heard(self) -> None:
        # Never as failed, which brings the next attempt at once. A model may need several turns to recover.
        for action in self.retries:
            self.run.ack(action, note="The model was told")

    def unheard(self) -> None:
        for action in self.retries:
            self.run._inbox.give_back(action)
        mirror = self.run._channel.mirror
        mirror.note = mirror.note or self._note


class Supervisor:
    def __init__(
        self,
        models: Mapping[str, Any] | None,
        effects: Mapping[str, str] | None,
        agents: Mapping[str, str] | None,
        wait: Duration | None,
    ) -> None:
        if not isinstance(effects or {}, Mapping):
            raise TypeError('`effects` maps a tool\'s name to an effect of the scope, as in {"refund": "payment"}')
        self.effects = dict(effects or {})
        self._models = dict(models or {})
        self._agents = dict(agents or {})
        self._wait = None if wait is None else seconds(wait)
        self._warned: set[str] = set()

    def speaker(self, agent: str | None, run: BaseRun | None = None) -> BaseRun | None:
        """The run, speaking as this agent of the framework. The first agent takes the run's own name, if it has one."""
        if (run := run or entered_run()) is None:
            self.warn(
                "An agent is running outside `with client.start(...)`, so keystate does not supervise it"
                + (", and its effects pass no gate" if self.effects else "")
            )
            return None
        speakers = memory_of(run).speakers
        if agent not in speakers:
            speakers[agent] = self._agents.get(agent or "") or (None if run.agent and not speakers else agent)
        name = speakers[agent]
        return run.as_agent(name) if name else run

    async def before_model(self, agent: str | None, waiter: Waiter, within: BaseRun | None = None) -> Turn | None:
        """None outside a run."""
        if not (run := self.speaker(agent, within)):
            return None
        await checkpoint(run, waiter, BEFORE_MODEL)
        memory_of(run).groups[agent] = new_group()
        acknowledge_downgrades(run, self._can_switch_to)
        return self.turn(run, agent, (within or entered_run() or run).agent)

    def turn(self, run: BaseRun, agent: str | None, owner: str | None) -> Turn:
        others = {name for pair in memory_of(run).speakers.items() for name in pair}

        def wants(action: Action) -> bool:
            # A run without a name of its own hears every target, but what is for a known agent waits for that agent.
            target = action.target
            return target in (None, agent, run.agent) or (owner is None and target not in others)

        return Turn(run, wants, self._models.get(run.mode))

    async def before_tool(
        self, agent: str | None, name: str, arguments: Any, waiter: Waiter, within: BaseRun | None = None
    ) -> ToolCall | None:
        """None outside a run."""
        if not (run := self.speaker(agent, within)):
            return None
        await checkpoint(run, waiter, BEFORE_TOOL)
        call = ToolCall(run, name, arguments, memory_of(run).groups.get(agent), waiter)
        if name in self.effects:
            await call.pass_gate(self.effects[name], self._wait)
        return call

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            log.warning("%s", text)

    def _can_switch_to(self, mode: str) -> bool:
        """A downgrade that changes nothing is not acknowledged, so its policy goes on to its `then`."""
        if mode not in self._models:
            self.warn(f"A run was downgraded to the mode {mode!r}, for which the adapter's `models` has no model")
        return mode in self._models
