"""Runs a LangGraph graph under keystate. It needs the `langgraph` extra."""

try:
    from keystate.sdk.langgraph.supervised import Supervised
    from keystate.sdk.langgraph.supervision import NodeContext, current
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("The LangGraph adapter needs keystate's 'langgraph' extra", name=error.name) from error

__all__ = ["NodeContext", "Supervised", "current"]
