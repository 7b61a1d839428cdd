"""A tool whose effect is already confirmed gives the model the receipt. No callback can change a tool's result."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from langchain_core.runnables.config import ensure_config
from langgraph.prebuilt import ToolNode

from keystate.sdk.errors import AlreadyConfirmed
from keystate.sdk.langgraph.supervision import KEY


def answer_with_receipts(graph: Any) -> None:
    """Wraps the functions of the graph's tools. Outside `Supervised` they behave as before."""
    for each in (graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))):
        runnables = (getattr(node, "bound", None) for node in getattr(each, "nodes", {}).values())
        for tool in (tool for node in runnables if isinstance(node, ToolNode) for tool in node.tools_by_name.values()):
            for field in ("func", "coroutine"):
                function = getattr(tool, field, None)
                if (
                    inspect.isroutine(function)
                    and tool.response_format == "content"
                    and not hasattr(function, "_keystate")
                ):
                    setattr(tool, field, _wrapped(function, is_async=field == "coroutine"))


def _wrapped(function: Callable[..., Any], *, is_async: bool) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except AlreadyConfirmed as earlier:
            return _receipt(earlier)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        try:
            return await function(*args, **kwargs)
        except AlreadyConfirmed as earlier:
            return _receipt(earlier)

    wrapper = functools.wraps(function)(call_async if is_async else call)
    vars(wrapper)["_keystate"] = True
    return wrapper


def _receipt(earlier: AlreadyConfirmed) -> Any:
    if KEY not in ensure_config().get("configurable", {}):
        raise earlier
    return earlier.receipt
