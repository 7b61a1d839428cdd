"""LangChain's callbacks for nodes and tools, as steps, and for models, as model calls."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.errors import GraphBubbleUp

from keystate.calls import read_input
from keystate.sdk.errors import Aborted, AlreadyConfirmed, ApprovalPending
from keystate.sdk.langgraph.messages import asked_model, reply_of, unknown_tool_calls
from keystate.sdk.langgraph.nodes import NodePath, starting, wave_of
from keystate.sdk.runs.base_run import BaseRun
from keystate.sdk.runs.siblings import new_group
from keystate.sdk.runs.tools import result_of, timed
from keystate.sdk.values import abridged, describe, is_empty


@dataclass(slots=True)
class _Node:
    path: NodePath
    outer: "_Node | None"
    inputs: Any
    wave: str
    """The same for the nodes that its graph runs side by side."""
    began: float = field(default_factory=time.monotonic)
    has_subgraph: bool = False
    spoken_for: bool = False
    """One of its tools went wrong. A clean step for the node would be the run's latest, and hide that."""
    ended_badly: bool = False
    """The same, of the latest node of its subgraph."""
    inner_errors: set[str] = field(default_factory=set)
    """What its subgraph's nodes raised, which must not count again on the way out. asyncio copies a time-out."""
    failed_in: str | None = None
    """Of a top node: the wave of the first failure inside it."""

    @property
    def top(self) -> "_Node":
        return self.outer.top if self.outer else self


class Steps(BaseCallbackHandler):
    run_inline = True  # Reporting never blocks, and a thread pool would mix up the order.

    def __init__(self, run_of: Callable[[NodePath], BaseRun]) -> None:
        self.answers: dict[str, ToolMessage] = {}
        """What the tools of the graph's current step have answered, by the id of the call."""
        self._group = new_group()
        self._run_of = run_of
        self._nodes: dict[UUID, _Node] = {}
        self._within: dict[UUID, _Node] = {}
        self._tools: dict[UUID, tuple[_Node, Callable[..., None]]] = {}
        self._models: dict[UUID, Callable[..., None]] = {}

    def next_step(self) -> None:
        self.answers.clear()
        self._group = new_group()

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        outer = self._within.get(parent_run_id) if parent_run_id else None
        if path := starting(kwargs):
            self._nodes[run_id] = self._within[run_id] = _Node(path, outer, inputs, wave_of(kwargs["metadata"]))
            if outer:
                outer.has_subgraph = True
        elif outer:
            self._within[run_id] = outer

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._within.pop(run_id, None)
        if node := self._nodes.pop(run_id, None):
            for name, arguments, error in () if node.has_subgraph else unknown_tool_calls(node.inputs, outputs):
                node.spoken_for = True
                self._step(node, node.wave, name, input=arguments, error=error)
            went_wrong = node.spoken_for or node.ended_badly
            if node.outer:
                node.outer.ended_badly = went_wrong
            if not went_wrong:
                self._step(node, node.wave, node.path[-1], duration=time.monotonic() - node.began)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._within.pop(run_id, None)
        node = self._nodes.pop(run_id, None)
        # LangGraph raises to interrupt and to jump, which is no failure.
        if not node or not isinstance(error, Exception) or isinstance(error, GraphBubbleUp | Aborted | ApprovalPending):
            return
        if node.outer:
            node.outer.ended_badly = True
            node.outer.inner_errors.add(describe(error))
        if not node.spoken_for and describe(error) not in node.inner_errors:
            self._step(node, node.wave, node.path[-1], error=error, duration=time.monotonic() - node.began)

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        if parent_run_id in self._within:
            node = self._within[run_id] = self._within[parent_run_id]
            name = (serialized or {}).get("name") or kwargs.get("name") or "tool"
            given = kwargs.get("inputs")
            arguments = abridged(read_input(input_str if given is None else given))
            # The calls that a model asked for run side by side. Those of a node's own code may well be fallbacks.
            wave = node.wave if kwargs.get("tool_call_id") else str(run_id)
            self._tools[run_id] = node, timed(self._step, node, wave, name, input=arguments)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if isinstance(output, ToolMessage):
            self.answers[output.tool_call_id] = output
        if (result := result_of(output)).interrupted:
            self._tools.pop(run_id, None)
        self._tool_step(run_id, **result.fields())

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if isinstance(error, GraphBubbleUp | Aborted | ApprovalPending):
            self._tools.pop(run_id, None)
        if isinstance(error, AlreadyConfirmed):
            self._tool_step(run_id, output=error.receipt)
        else:
            self._tool_step(run_id, error=error)

    def on_llm_start(
        self, serialized: Any, prompts: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        if parent_run_id in self._within:
            run = self._run_of(self._within[parent_run_id].path)
            self._models[run_id] = timed(run.model_call, **asked_model(kwargs))

    def on_chat_model_start(self, serialized: Any, messages: Any, **kwargs: Any) -> None:
        self.on_llm_start(serialized, messages, **kwargs)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if report := self._models.pop(run_id, None):
            report(**reply_of(response))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if report := self._models.pop(run_id, None):
            # A stream that its reader closed early, or a cancelled call, has not failed.
            report(error=error if isinstance(error, Exception) else None)

    def _step(self, node: _Node, wave: str, name: str, **fields: Any) -> None:
        """A step of the graph is one group, but what a node does after a failure of its own may be the recovery."""
        top = node.top
        group = self._group if top.failed_in in (None, wave) else f"{self._group}-{hash(wave):x}"
        if "error" in fields or is_empty(fields.get("output", True)):
            top.failed_in = top.failed_in or wave
        self._run_of(node.path).step(name, group=group, **fields)

    def _tool_step(self, run_id: UUID, **result: Any) -> None:
        self._within.pop(run_id, None)
        if call := self._tools.pop(run_id, None):
            node, report = call
            node.spoken_for |= "error" in result or is_empty(result["output"])
            report(**result)
