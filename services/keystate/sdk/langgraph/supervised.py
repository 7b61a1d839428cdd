"""Drives a graph one step at a time. A retry is LangGraph's own time travel, to just before the target ran."""

import os
from collections.abc import Mapping
from contextlib import aclosing, closing
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.memory import InMemorySaver

from keystate.sdk.base_run import BaseRun
from keystate.sdk.errors import Aborted
from keystate.sdk.langgraph.steps import Steps
from keystate.sdk.langgraph.supervision import KEY, Supervision
from keystate.sdk.link import Stop
from keystate.sdk.offload import offload

_MODES = ["values", "checkpoints"]


class Supervised:
    """A compiled graph whose nodes and tools are steps of a run, and which obeys the run's actions.

    A node speaks as the agent that `agents` gives it, else as the run's, else under its own name.
    """

    def __init__(self, graph: Any, run: BaseRun, *, agents: Mapping[str, str] | None = None) -> None:
        if not hasattr(graph, "checkpointer"):
            raise TypeError("Supervised needs a compiled graph: pass `builder.compile()`")
        if unknown := sorted(set(agents or ()) - set(graph.nodes)):
            raise ValueError(f"`agents` names nodes that the graph does not have: {', '.join(unknown)}")
        self._graph = graph
        self._run = run
        self._agents = dict(agents or {})

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:  # noqa: A002
        """As the graph's own `invoke`. It waits while the run is paused, and raises `Aborted` if the run was."""
        graph, config, supervision = self._prepare(config)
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
        graph, config, supervision = self._prepare(config)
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

    def _prepare(self, config: RunnableConfig | None) -> tuple[Any, RunnableConfig, Supervision]:
        graph, supervision = self._graph, Supervision(self._run, self._agents)
        ours: RunnableConfig = {"callbacks": [Steps(supervision.run_of)], "configurable": {KEY: supervision}}
        defaults: RunnableConfig = {}
        if not graph.checkpointer:
            graph = graph.copy({"checkpointer": InMemorySaver()})
            defaults = {"configurable": {"thread_id": os.urandom(8).hex()}}
        return graph, merge_configs(defaults, config, ours), supervision


def _at(config: RunnableConfig, checkpoint: RunnableConfig) -> RunnableConfig:
    return merge_configs(config, {"configurable": checkpoint["configurable"]})
