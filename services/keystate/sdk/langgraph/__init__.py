"""Runs a LangGraph graph under keystate. It needs the `langgraph` extra."""

from keystate.sdk.adapting.extras import needs_extra

with needs_extra("langgraph"):
    from keystate.sdk.langgraph.supervised import Supervised
    from keystate.sdk.langgraph.supervision import NodeContext, current

__all__ = ["NodeContext", "Supervised", "current"]
