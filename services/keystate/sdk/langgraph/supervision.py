"""What is decided between two steps of a graph, which is the same whether it runs sync or async."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config

from keystate.sdk.adapting.supervisor import Turn, acknowledge_downgrades, checkpoint, suspend
from keystate.sdk.langgraph.nodes import NodePath, inner_nodes, is_tool_loop, path_of
from keystate.sdk.langgraph.steps import Steps
from keystate.sdk.runs.base_run import BaseRun
from keystate.sdk.runs.mirror import Action
from keystate.sdk.transport.waiting import ON_LOOP, Waiter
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


@dataclass(frozen=True, slots=True)
class Restart:
    checkpoint: RunnableConfig
    input: Any
    reason: str


class Supervision:
    def __init__(self, graph: Any, run: BaseRun, agents: Mapping[str, str], waiter: Waiter) -> None:
        self.steps = Steps(self.run_of)
        self._graph = graph
        self._waiter = waiter
        self._latest: Mapping[str, Any] = {}
        self._earlier: RunnableConfig | None = None
        """The checkpoint before the first of this call, if the call resumes the work of another."""
        self._turn: Turn | None = None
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
        acknowledge_downgrades(self._run, lambda _: True)
        return mode

    async def between(self, saved: Mapping[str, Any]) -> Restart | None:
        """Called with the checkpoint before each step and after the last. Gives where to go on, if there is a retry."""
        visit = _Visit(tuple(saved["next"]), saved["config"])
        if not self._latest and saved["metadata"].get("source") != "input":
            self._earlier = saved["parent_config"]
        self._latest = saved
        self.steps.next_step()
        if self._rewinding:
            self._rewinding = False
            self._path[-1] = visit
            return None
        restart = await self._decide(at_end=not visit.nodes, error=None)
        if restart is None:
            self._path.append(visit)
        return restart

    async def before_inner(self, node: NodePath, waiter: Waiter) -> None:
        """A pause or an abort holds inside a subgraph too. A retry has to wait for its end."""
        if self._path:
            self._path[-1].inner.append(node)
        await checkpoint(self._run, waiter)

    async def failed(self, error: Exception) -> Restart | None:
        return await self._decide(at_end=True, error=error)

    def finish(self) -> None:
        """A graph that stops with nodes still to run has been interrupted."""
        if self._latest.get("next"):
            suspend(self._run)

    async def _decide(self, *, at_end: bool, error: Exception | None) -> Restart | None:
        await checkpoint(self._run, self._waiter)
        if is_tool_loop(self._graph):
            return self._advise(at_end, error)
        if self._earlier and any(action.type == "retry" for action in self._inbox.unclaimed(None)):
            await self._recall()
        just_ran = self._path[-1].nodes if self._path else ()
        if judged := [retry for retry in self._retries if at_end or set(retry.judged_after) & set(just_ran)]:
            for retry in judged:
                self._retries.remove(retry)
                self._answer(retry.action, error)
            await checkpoint(self._run, self._waiter)
        places = []
        for action in self._inbox.take_unclaimed(None, lambda action: self._place(action) is not None):
            if place := self._place(action):
                places.append(place[0])
                self._retries.append(_Retry(action, place[1], just_ran))
        if not places:
            return None
        del self._path[min(places) + 1 :]
        self._rewinding = True
        return Restart(self._path[-1].checkpoint, None, self._retries[-1].action.reason)

    async def _recall(self) -> None:
        """Reads the steps of earlier calls from the checkpointer, since the process that took them may be dead."""
        graph = self._graph
        while config := self._earlier:
            state = await graph.aget_state(config) if self._waiter is ON_LOOP else graph.get_state(config)
            nodes = tuple(task.name for task in state.tasks)
            self._path.insert(0, _Visit(nodes, state.config, inner_nodes(graph, nodes)))
            self._earlier = None if (state.metadata or {}).get("source") == "input" else state.parent_config

    def _advise(self, at_end: bool, error: Exception | None) -> Restart | None:
        """In an agent's tool loop the model tries again. Going back would run its tools a second time."""
        messages = (self._latest.get("values") or {}).get("messages") or []
        if self._turn and (at_end or (messages and isinstance(messages[-1], AIMessage))):
            self._turn.heard()
            self._turn = None
        unanswered = getattr(messages[-1], "tool_calls", ()) if messages else ()
        if self._turn or not messages or (unanswered and not at_end):
            return None
        targets = {None, self._graph.name, *self._graph.nodes, *self._agents.values(), self._run.agent}
        turn = Turn(self._run, lambda action: action.target in targets or self._run.agent is None)
        if not turn.advice or (error and not turn.retries):
            turn.unheard()
            return None
        self._turn = turn
        failure = f"Error: the call did not finish. {describe(error) if error else ''}".strip()
        answers = [
            self.steps.answers.get(call["id"]) or ToolMessage(failure, tool_call_id=call["id"], status="error")
            for call in unanswered
        ]
        return Restart(self._latest["config"], {"messages": [*answers, HumanMessage(turn.advice)]}, turn.advice)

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
