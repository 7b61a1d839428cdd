"""What is decided between two steps of a graph, which is the same whether it runs sync or async."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config

from keystate.sdk.langgraph.nodes import NodePath, path_of
from keystate.sdk.runs.base_run import BaseRun
from keystate.sdk.runs.mirror import Action
from keystate.sdk.transport.link import Stop
from keystate.sdk.values import describe

KEY = "__keystate"  # LangGraph leaves keys with this prefix out of checkpoints and traces.


@dataclass(frozen=True, slots=True)
class _Visit:
    nodes: tuple[str, ...]
    checkpoint: RunnableConfig
    inner: list[NodePath] = field(default_factory=list)
    """The nodes of their subgraphs that have run."""


@dataclass(frozen=True, slots=True)
class _Retry:
    action: Action
    node: NodePath
    judged_after: tuple[str, ...]
    """The nodes after which it was called for. When they have run again, it is known whether it helped."""


class Supervision:
    def __init__(self, run: BaseRun, agents: Mapping[str, str]) -> None:
        self._run = run
        self._inbox = run._inbox
        self._agents = agents
        self._path: list[_Visit] = []
        self._retries: list[_Retry] = []
        self._rewinding = False

    def agent_of(self, node: NodePath) -> str:
        named = (self._agents.get(name) for name in reversed(node))
        return next(filter(None, named), self._run.agent or node[0])

    def run_of(self, node: NodePath) -> BaseRun:
        return self._run.as_agent(self.agent_of(node))

    def retry_of(self, node: NodePath) -> Action | None:
        return next((each.action for each in reversed(self._retries) if each.node == node[: len(each.node)]), None)

    def read_mode(self) -> str:
        """A downgrade counts as obeyed once the graph has looked at the mode. If it never does, the ladder goes on."""
        mode = self._run.mode
        for action in self._inbox.take_unclaimed(None, lambda action: action.type == "downgrade" and bool(action.mode)):
            self._run.ack(action)
        return mode

    def between(self, checkpoint: Mapping[str, Any], stop: Stop) -> RunnableConfig | None:
        """Called before each step and after the last. Gives the checkpoint to go back to, if there is a retry."""
        upcoming = tuple(checkpoint["next"])
        if self._rewinding:
            self._rewinding = False
            self._path[-1] = _Visit(upcoming, checkpoint["config"])
            return None
        back = self._decide(stop, at_end=not upcoming, error=None)
        if back is None:
            self._path.append(_Visit(upcoming, checkpoint["config"]))
        return back

    def before_inner(self, node: NodePath, stop: Stop) -> None:
        """A pause or an abort holds inside a subgraph too. A retry has to wait for its end."""
        if self._path:
            self._path[-1].inner.append(node)
        self._inbox.checkpoint(None, stop)

    def failed(self, error: Exception, stop: Stop) -> RunnableConfig | None:
        return self._decide(stop, at_end=True, error=error)

    def _decide(self, stop: Stop, *, at_end: bool, error: Exception | None) -> RunnableConfig | None:
        self._inbox.checkpoint(None, stop)
        just_ran = self._path[-1].nodes if self._path else ()
        if judged := [retry for retry in self._retries if at_end or set(retry.judged_after) & set(just_ran)]:
            for retry in judged:
                self._retries.remove(retry)
                self._answer(retry.action, error)
            self._inbox.checkpoint(None, stop)
        places = []
        for action in self._inbox.take_unclaimed(None, lambda action: self._place(action) is not None):
            if place := self._place(action):
                places.append(place[0])
                self._retries.append(_Retry(action, place[1], just_ran))
        if not places:
            return None
        del self._path[min(places) + 1 :]
        self._rewinding = True
        return self._path[-1].checkpoint

    def _answer(self, action: Action, error: Exception | None) -> None:
        """`failed` ends the policy's wait, so that its next attempt comes before the graph has moved on."""
        if action.id in self._inbox.channel.mirror.unresolved:
            self._run.ack(
                action, done=False, note=describe(error) if error else "The node ran again, and it did not help"
            )
        else:
            self._run.ack(action)

    def _place(self, action: Action) -> tuple[int, NodePath] | None:
        """The latest visit to a retry's target, and that node."""
        if action.type == "retry":
            for index in reversed(range(len(self._path))):
                visit = self._path[index]
                for node in (*((name,) for name in visit.nodes), *reversed(visit.inner)):
                    if not node[-1].startswith("__") and action.target in (None, node[-1], self.agent_of(node)):
                        return index, node
        return None


class NodeContext:
    """What keystate has for the node that is running."""

    def __init__(self, supervision: Supervision, node: NodePath) -> None:
        self._supervision = supervision
        self._node = node

    @property
    def run(self) -> Any:
        """The `Run` or `AsyncRun`, speaking as this node's agent."""
        return self._supervision.run_of(self._node)

    @property
    def retry(self) -> Action | None:
        """The retry for which this node is running again: its `reason`, `parameters` and what was `tried`."""
        return self._supervision.retry_of(self._node)

    @property
    def mode(self) -> str:
        """The run's mode. Reading it acknowledges the downgrade that set it."""
        return self._supervision.read_mode()


def current() -> NodeContext:
    """For a node, a tool or a router to call, while a `Supervised` graph runs it."""
    try:
        config = get_config()
        return NodeContext(config["configurable"][KEY], path_of(config["metadata"]))
    except (RuntimeError, KeyError):
        raise RuntimeError("`current()` works only inside a graph that `Supervised` is running") from None
