"""Drives a graph one step at a time. A retry is LangGraph's own time travel, to just before the target ran."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, closing
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.memory import InMemorySaver

from keystate.sdk.errors import Aborted, AlreadyEnded, ApprovalPending
from keystate.sdk.langgraph.nodes import names_in
from keystate.sdk.langgraph.receipts import answer_with_receipts
from keystate.sdk.langgraph.subgraphs import stops
from keystate.sdk.langgraph.supervision import KEY, Restart, Supervision
from keystate.sdk.runs.base_run import BaseRun
from keystate.sdk.runs.current import entered_run
from keystate.sdk.transport.waiting import BLOCKING, ON_LOOP, Waiter, block

_SHAPING = ("stream_mode", "subgraphs", "version")
"""The options that change what a stream yields."""


class Supervised:
    """A compiled graph whose nodes and tools are steps of a run, and which obeys the run's actions.

    Without a `run`, each call belongs to the current one.
    A node speaks as the agent that `agents` gives it, else as the run's, else under its own name.
    A subgraph's node speaks as the node that it runs in, unless `agents` names it.
    """

    def __init__(self, graph: Any, run: BaseRun | None = None, *, agents: Mapping[str, str] | None = None) -> None:
        if not hasattr(graph, "checkpointer"):
            raise TypeError("Supervised needs a compiled graph: pass `builder.compile()`")
        if unknown := sorted(set(agents or ()) - names_in(graph)):
            raise ValueError(f"`agents` names nodes that the graph does not have: {', '.join(unknown)}")
        answer_with_receipts(graph)
        self._graph = graph
        self._run = run
        self._agents = dict(agents or {})

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:  # noqa: A002
        """As the graph's own `invoke`. It waits while the run is paused, and raises `Aborted` if the run was."""
        result = None
        for result in self.stream(input, config, **_final_state(options)):  # noqa: B007
            pass
        return result

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:  # noqa: A002
        """See `invoke`."""
        result = None
        async for result in self.astream(input, config, **_final_state(options)):  # noqa: B007
            pass
        return result

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:  # noqa: A002
        """As the graph's own `stream`. After a retry it goes on from where the graph went back to."""
        call = self._call(input, config, options, BLOCKING)
        while call.is_due():
            try:
                with closing(call.graph.stream(call.input, call.config, **call.options)) as stream:
                    for chunk in stream:
                        yield from block(call.shown(chunk))
                        if call.restart:
                            break
            except Exception as error:  # noqa: BLE001 - it is raised again, unless it causes a retry.
                yield from block(call.failed(error))

    async def astream(
        self,
        input: Any,  # noqa: A002
        config: RunnableConfig | None = None,
        **options: Any,
    ) -> AsyncIterator[Any]:
        """See `stream`."""
        call = self._call(input, config, options, ON_LOOP)
        while call.is_due():
            try:
                async with aclosing(call.graph.astream(call.input, call.config, **call.options)) as stream:
                    async for chunk in stream:
                        for part in await call.shown(chunk):
                            yield part
                        if call.restart:
                            break
            except Exception as error:  # noqa: BLE001 - as in `stream`.
                for part in await call.failed(error):
                    yield part

    def _call(self, given: Any, config: RunnableConfig | None, options: dict[str, Any], waiter: Waiter) -> "_Call":
        if not (run := self._run or entered_run()):
            raise RuntimeError("Call the graph inside `with client.start(...)`, or give `Supervised` its run")
        graph = self._graph
        defaults: RunnableConfig = {}
        if not graph.checkpointer:
            graph = graph.copy({"checkpointer": InMemorySaver()})
            defaults = {"configurable": {"thread_id": os.urandom(8).hex()}}
        supervision = Supervision(graph, run, self._agents, waiter)
        callbacks = [*stops(supervision, on_loop=waiter is ON_LOOP), supervision.steps]
        ours: RunnableConfig = {"callbacks": callbacks, "configurable": {KEY: supervision}}
        return _Call(graph, given, merge_configs(defaults, config, ours), options, supervision)


class _Call:
    """One call of a graph. It streams what supervision needs too, and shows only what the caller asked for."""

    def __init__(
        self, graph: Any, given: Any, config: RunnableConfig, options: dict[str, Any], supervision: Supervision
    ) -> None:
        asked = options.get("stream_mode") or graph.stream_mode
        self._names_modes = not isinstance(asked, str)
        self._modes = [asked] if isinstance(asked, str) else list(asked)
        self._supervision = supervision
        self._has_begun = False
        self.graph = graph
        self.input = given
        self.config = config
        self.options = options | {"stream_mode": list({*self._modes, "checkpoints"})}
        self.restart: Restart | None = None

    def is_due(self) -> bool:
        """Whether the graph has to run: at first, and after each retry."""
        restart, self.restart = self.restart, None
        if restart:
            self.input = restart.input
            self.config = merge_configs(self.config, {"configurable": restart.checkpoint["configurable"]})
        elif self._has_begun:
            self._supervision.finish()
            return False
        self._has_begun = True
        return True

    async def shown(self, chunk: Any) -> list[Any]:
        if isinstance(chunk, dict):
            inside, mode, data = chunk["ns"], chunk["type"], chunk["data"]
        else:
            inside, mode, data = chunk if len(chunk) == 3 else ((), *chunk)
        shown = [chunk if isinstance(chunk, dict) else self._shaped(inside, mode, data)] if mode in self._modes else []
        if mode == "checkpoints" and not inside:
            self.restart = await self._supervision.between(data)
        return shown + self._notice()

    async def failed(self, error: Exception) -> list[Any]:
        if not isinstance(error, Aborted | AlreadyEnded | ApprovalPending):
            self.restart = await self._supervision.failed(error)
        if not self.restart:
            raise error
        return self._notice()

    def _notice(self) -> list[Any]:
        """A retry takes back what the stream has shown since its target began."""
        if not (self.restart and "custom" in self._modes):
            return []
        return [self._shaped((), "custom", {"keystate": "retry", "reason": self.restart.reason})]

    def _shaped(self, inside: tuple[str, ...], mode: str, data: Any) -> Any:
        if self.options.get("version") == "v2":
            return {"type": mode, "ns": inside, "data": data}
        labels = (*([inside] if self.options.get("subgraphs") else []), *([mode] if self._names_modes else []))
        return (*labels, data) if labels else data


def _final_state(options: Mapping[str, Any]) -> dict[str, Any]:
    if refused := [name for name in _SHAPING if name in options]:
        raise TypeError(f"`invoke` gives only the graph's final state: leave out `{refused[0]}`, or use `stream`")
    return {**options, "stream_mode": "values"}
