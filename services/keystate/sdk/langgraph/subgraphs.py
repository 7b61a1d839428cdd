"""Stops before each node of a subgraph. Its steps do not wait for the top graph's stream, but they do for callbacks."""

import threading
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from keystate.sdk.langgraph.nodes import starting
from keystate.sdk.langgraph.supervision import Supervision
from keystate.sdk.transport.waiting import BLOCKING, ON_LOOP, block


class _Stops(BaseCallbackHandler):
    run_inline = True
    raise_error = True  # For `Aborted`.

    def __init__(self, supervision: Supervision, loop_thread: int | None) -> None:
        self._supervision = supervision
        self._loop_thread = loop_thread


class _Blocking(_Stops):
    def on_chain_start(self, serialized: Any, inputs: Any, **details: Any) -> None:
        if len(node := starting(details)) > 1 and threading.get_ident() != self._loop_thread:
            block(self._supervision.before_inner(node, BLOCKING))


class _Awaiting(_Stops):
    async def on_chain_start(self, serialized: Any, inputs: Any, **details: Any) -> None:
        if len(node := starting(details)) > 1:
            await self._supervision.before_inner(node, ON_LOOP)


def stops(supervision: Supervision, *, on_loop: bool) -> list[BaseCallbackHandler]:
    if not on_loop:
        return [_Blocking(supervision, None)]
    # An async graph runs plain nodes in threads, and there LangChain swallows what a coroutine raises.
    return [kind(supervision, threading.get_ident()) for kind in (_Blocking, _Awaiting)]
