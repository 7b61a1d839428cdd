"""Tells from LangGraph's metadata which node is running, and inside which others."""

from collections.abc import Mapping
from typing import Any

NodePath = tuple[str, ...]
"""A node of the top graph, then a node of its subgraph, and so on."""


def path_of(metadata: Mapping[str, Any]) -> NodePath:
    # Like `outer:TASK|1|inner:TASK`, where a bare number counts the calls of one subgraph.
    parts = metadata.get("langgraph_checkpoint_ns", "").split("|")
    return (*(part.partition(":")[0] for part in parts[:-1] if ":" in part), metadata["langgraph_node"])


def starting(details: Mapping[str, Any]) -> NodePath:
    """The node that a call of `on_chain_start` is about. Empty for any other chain."""
    metadata = details.get("metadata") or {}
    name = metadata.get("langgraph_node", "")
    is_task = any(tag.startswith("graph:step:") for tag in details.get("tags") or ())
    return path_of(metadata) if is_task and name == details.get("name") and not name.startswith("__") else ()


def names_in(graph: Any) -> set[str]:
    return set(graph.nodes).union(*(getattr(inner, "nodes", ()) for _, inner in graph.get_subgraphs(recurse=True)))


def inner_nodes(graph: Any, nodes: tuple[str, ...]) -> list[NodePath]:
    """The nodes of the subgraphs of these nodes."""
    subgraphs = ((tuple(name.split("|")), inner) for name, inner in graph.get_subgraphs(recurse=True))
    return [(*path, node) for path, inner in subgraphs if path[0] in nodes for node in getattr(inner, "nodes", ())]


def is_tool_loop(graph: Any) -> bool:
    """Whether `create_agent` made the graph."""
    return bool((graph.config or {}).get("metadata", {}).get("ls_integration") == "langchain_create_agent")


def wave_of(metadata: Mapping[str, Any]) -> str:
    """The call of the node's graph, and the step of that call."""
    return f"{metadata.get('langgraph_checkpoint_ns', '').rpartition('|')[0]}@{metadata.get('langgraph_step')}"
