"""Drives a graph one step at a time. A retry is LangGraph's own time travel, to just before the target ran."""

import os
from collections.abc import Mapping
from contextlib import aclosing, closing
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.memory import InMemorySaver

from keystate.sdk.errors import Aborted
from keystate.sdk.langgraph.nodes import names_in
from keystate.sdk.langgraph.steps import Steps
from keystate.sdk.langgraph.subgraphs import stops
from keystate.sdk.langgraph.supervision import KEY, Supervision
from keystate.sdk.runs.base_run import BaseRun
from keystate.sdk.transport.link import Stop
from keystate.sdk.transport.offload import offload

_MODES = ["values", "checkpoints"]
_SHAPING = ("stream_mode", "subgraphs", "version")
"""The options that change what a stream yields."""


class Supervised:
    """A compiled graph whose nodes and tools are steps of a run, and which obeys the run's actions.

    A node speaks as the agent that `agents` gives it, else as the run's, else under its own name.
    A subgraph's node speaks as the node that it runs in, unless `agents` names it.
    """

    def __init__(self, graph: Any, run: BaseRun, *, agents: Mapping[str, str] | None = None) -> None:
        if not hasattr(graph, "checkpointer"):
            raise TypeError("Supervised needs a compiled graph: pass `builder.compile()`")
        if unknown := sorted(set(agents or ()) - names_in(graph)):
            raise ValueError(f"`agents` names nodes that the graph does not have: {', '.join(unknown)}")
        self._graph = graph
        self._run = run
        self._agents = dict(agents or {})

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:  # noqa: A002
        """As the graph's own `invoke`. It waits while the run is paused, and raises `Aborted` if the run was."""
        graph, config, supervision = self._prepare(config, options, on_loop=False)
        given, result, stop = input, None, Stop()
        while True:
            back = None
            try:
                with closing(graph.stream(given, config, stream_mode=_MODES, **options)) as stream:
                    for mode, chunk in stream:
                        if mode == "values":
                            result = chunk
                        elif back := supervision.between(chunk, stop):
                            break
            except Aborted:
                raise
            except Exception as error:
                if not (back := supervision.failed(error, stop)):
                    raise
            if not back:
                return result
            given, config = None, _at(config, back)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:  # noqa: A002
        """See `invoke`."""
        graph, config, supervision = self._prepare(config, options, on_loop=True)
        given, result = input, None
        while True:
            back = None
            try:
                async with aclosing(graph.astream(given, config, stream_mode=_MODES, **options)) as stream:
                    async for mode, chunk in stream:
                        if mode == "values":
                            result = chunk
                        elif back := await offload(partial(supervision.between, chunk)):
                            break
            except Aborted:
                raise
            except Exception as error:
                if not (back := await offload(partial(supervision.failed, error))):
                    raise
            if not back:
                return result
            given, config = None, _at(config, back)

    def _prepare(
        self, config: RunnableConfig | None, options: Mapping[str, Any], *, on_loop: bool
    ) -> tuple[Any, RunnableConfig, Supervision]:
        if refused := [name for name in _SHAPING if name in options]:
            raise TypeError(f"Supervised gives only the graph's final state: leave out `{refused[0]}`")
        graph, supervision = self._graph, Supervision(self._run, self._agents)
        callbacks = [*stops(supervision, on_loop=on_loop), Steps(supervision.run_of)]
        ours: RunnableConfig = {"callbacks": callbacks, "configurable": {KEY: supervision}}
        defaults: RunnableConfig = {}
        if not graph.checkpointer:
            graph = graph.copy({"checkpointer": InMemorySaver()})
            defaults = {"configurable": {"thread_id": os.urandom(8).hex()}}
        return graph, merge_configs(defaults, config, ours), supervision


def _at(config: RunnableConfig, checkpoint: RunnableConfig) -> RunnableConfig:
    return merge_configs(config, {"configurable": checkpoint["configurable"]})
