"""LangChain's callbacks for nodes and tools, as steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp

from keystate.sdk.base_run import BaseRun
from keystate.sdk.values import abridged, is_empty


@dataclass(slots=True)
class _Node:
    name: str
    spoken_for: bool = False
    """One of its tools went wrong. A clean step for the node would be the run's latest, and hide that."""


class Steps(BaseCallbackHandler):
    run_inline = True  # Reporting never blocks, and a thread pool would mix up the order.

    def __init__(self, run_of: Callable[[str], BaseRun]) -> None:
        self._run_of = run_of
        self._nodes: dict[UUID, _Node] = {}
        self._within: dict[UUID, _Node] = {}
        self._tools: dict[UUID, tuple[_Node, str, Any]] = {}

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        name = (kwargs.get("metadata") or {}).get("langgraph_node", "")
        is_task = any(tag.startswith("graph:step:") for tag in kwargs.get("tags") or ())
        if is_task and name == kwargs.get("name") and not name.startswith("__"):
            self._nodes[run_id] = self._within[run_id] = _Node(name)
        elif parent_run_id in self._within:
            self._within[run_id] = self._within[parent_run_id]

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._within.pop(run_id, None)
        if (node := self._nodes.pop(run_id, None)) and not node.spoken_for:
            self._run_of(node.name).step(node.name)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._within.pop(run_id, None)
        node = self._nodes.pop(run_id, None)
        # LangGraph raises to interrupt and to jump, which is no failure.
        if node and not node.spoken_for and isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            self._run_of(node.name).step(node.name, error=error)

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        if parent_run_id in self._within:
            node = self._within[run_id] = self._within[parent_run_id]
            name = (serialized or {}).get("name") or kwargs.get("name") or "tool"
            given = kwargs.get("inputs")
            self._tools[run_id] = node, name, abridged(input_str if given is None else given)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if not isinstance(output, ToolMessage):
            self._tool_step(run_id, output=output)
        elif output.status == "error":
            self._tool_step(run_id, error=str(output.content))
        else:
            # A tool's message holds its result as JSON text.
            self._tool_step(run_id, output=None if output.content in ("[]", "{}", "null") else output.content)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if isinstance(error, GraphBubbleUp):
            self._tools.pop(run_id, None)
        self._tool_step(run_id, error=error)

    def _tool_step(self, run_id: UUID, **result: Any) -> None:
        self._within.pop(run_id, None)
        if call := self._tools.pop(run_id, None):
            node, name, given = call
            node.spoken_for |= "error" in result or is_empty(result["output"])
            self._run_of(node.name).step(name, input=given, **result)
