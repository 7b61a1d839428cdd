"""Spans → logical calls. One call can have several spans: a client's and a server's, or two instrumentations'.

Spans that come together are joined by their parents. Nothing is remembered between requests, since each may reach
another process. There, the spans of one call get the same event id where they can, and the engine takes the first.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import pairwise

from keystate.calls import is_interrupt
from keystate.collector.events.translation import Json, cut, given
from keystate.collector.otlp import conventions as c
from keystate.collector.otlp import spanless
from keystate.collector.otlp.content import error_texts, has_failed
from keystate.collector.otlp.models import model_call_of, response_id
from keystate.collector.otlp.spans import Span
from keystate.collector.otlp.tools import step_of
from keystate.messages.limits import Limits

NO_CALL = "not a tool call or a model call"
SAME_CALL = "another span has the same call"
INTERRUPTED = "the call was interrupted, and counts when it is resumed"
LEFT_TO_CALLER = f"left to the tool span of the agent that called. If it sends none, set {c.MCP_STEPS}=true"

_WITHOUT_CONTENT = ("mcp-python-sdk", "fastmcp")
"""These record no arguments or results, and put a span of their own between the agent's and the server's."""
_MOST_BETWEEN = 6
_LONGEST_KIND = 80
_MILLISECOND = 1_000_000
_KEPT = frozenset({*(key for keys in c.ADDRESS.values() for key in keys), c.END, *c.AGENT_NAMES})


@dataclass(slots=True, eq=False)
class Node:
    """A span that has been read, and has let go of its prompts."""

    span: Span
    kind: str
    role: c.Role | None
    id: str
    """Of its event."""
    call: Json | None = None
    skipped: str | None = None
    """Why it gives no event."""
    others: list[Json] = field(default_factory=list)
    """The steps that it shows, of calls that have no span."""
    is_mcp: bool = False
    is_server: bool = False
    needs_caller: bool = False
    """Alone it says too little to be a step, and its caller's span says more."""
    failed: bool = False


def read_span(span: Span, limits: Limits, *, mcp_steps: bool) -> Node:
    kind, role = c.classify(span)
    said = span.attributes
    node = Node(
        span, cut(kind, _LONGEST_KIND), role, f"{span.trace_id}-{span.span_id}", skipped=None if role else NO_CALL
    )
    node.is_mcp = said.get(c.MCP_METHOD) == "tools/call" or span.library.endswith("instrumentation.mcp")
    node.is_server = (span.is_server and node.is_mcp) or said.get(c.TRACELOOP_KIND) == "server"
    node.failed = has_failed(span) and not any(map(is_interrupt, error_texts(span)))
    if role == "tool":
        node.call = step_of(span, limits)
        node.skipped = None if node.call else INTERRUPTED
        is_transport = span.library in _WITHOUT_CONTENT or c.GEN_AI.kind_of(span) is None
        node.needs_caller = c.MCP_METHOD in said and is_transport and not mcp_steps and "input" not in (node.call or {})
        if spanless.IN_PROMPT.match(c.text_of(span, "output")) and c.CALL_ID in said:
            node.id = _shared_id(span, said[c.CALL_ID])
    elif role == "model":
        node.call = call = model_call_of(span, limits)
        if name := response_id(span):
            node.id = _shared_id(span, name, call.get("input_tokens"))
    if node.call and 0 < span.start <= span.end:
        node.call["duration"] = f"{(span.end - span.start) // _MILLISECOND}ms"
    if role != "tool":
        find = spanless.calls_before if role else spanless.calls_within
        for step, call_id in find(span, limits):
            name = _shared_id(span, call_id) if call_id else node.id
            node.others.append(step | given(id=name, time=(span.start if role else span.end) or None))
    return node


def forget_content(node: Node) -> None:
    """An import holds every span until it has read the last."""
    span = node.span
    span.attributes = {key: value for key, value in span.attributes.items() if key in _KEPT}
    span.events = [event for event in span.events if event.name == c.EVALUATION_EVENT]


def join(nodes: Iterable[Node]) -> None:
    """Marks all spans of a call but one as skipped, and gives that one what only the others knew."""
    traces: dict[str, dict[str, Node]] = defaultdict(dict)
    for node in nodes:
        first = traces[node.span.trace_id].setdefault(node.span.span_id, node)
        if first is not node and node.span.span_id.strip("0") and first.span.end == node.span.end:
            node.skipped, node.others = node.skipped or SAME_CALL, []
    for trace in traces.values():
        innermost_first = sorted(trace.values(), key=lambda node: (node.span.end, -node.span.start))
        _join_resumptions(innermost_first)
        _join_tools([node for node in innermost_first if node.role == "tool"], trace)
        _join_models([node for node in innermost_first if node.role == "model"], trace)


def _join_resumptions(nodes: list[Node]) -> None:
    """In the OpenAI Agents SDK a call that awaits approval looks like one that returned None, but for what follows."""
    waiting: dict[str, Node] = {}
    for node in nodes:
        if node.role == "model":
            waiting.clear()
        elif (call := node.call) and node.span.library.endswith("openai_agents"):
            key = repr((call.get("name"), call.get("input")))
            if (paused := waiting.pop(key, None)) and paused.span.parent_id != node.span.parent_id:
                paused.skipped = INTERRUPTED
            if call.get("output") is None and "error" not in call:
                waiting[key] = node


def _join_tools(tools: list[Node], trace: dict[str, Node]) -> None:
    """The outermost span is the step, since it has what the agent asked for and what it got."""
    callers = {node: caller for node in tools if (caller := _caller(node, trace))}
    siblings = Counter(node.span.parent_id for node in trace.values() if node.role)
    for node in tools:
        if node not in callers and not node.skipped:
            top = [node, *_ancestors(node, trace, through_mcp=True)][-1]
            parent = top.span.parent_id
            is_cut_off = bool(parent) and parent not in trace
            # A parent with several calls is an agent's loop, and not the span of one tool.
            if is_cut_off and node.needs_caller and siblings[parent] == 1:
                node.skipped = LEFT_TO_CALLER
            elif top.is_server and parent and is_cut_off and siblings[parent] <= 1:
                node.id = f"{node.span.trace_id}-{parent}"
    for node in reversed(tools):
        if caller := callers.get(node):
            step = caller
            for _ in range(_MOST_BETWEEN):
                step = callers.get(step, step)
            _absorb(step, node)
            if node.is_mcp and not node.is_server:
                step.id = node.id  # The server's span may come apart, and knows only this one, its parent.


def _caller(node: Node, trace: dict[str, Node]) -> Node | None:
    """The tool span around this one that stands for the same call. An agent that is used as a tool makes its own."""
    outer = next((each for each in _ancestors(node, trace) if each.role), None)
    if outer is None or outer.role != "tool" or outer is node:
        return None
    mine, theirs = node.call or {}, outer.call or {}
    name, outer_name = mine.get("name", ""), theirs.get("name", "")
    if node.is_mcp:
        # Agents put the server's name before a tool's, or wrap the call in a tool of their own.
        is_wrapped = node.span.parent_id == outer.span.span_id and not outer.is_server
        return outer if is_wrapped or outer_name.endswith(name) else None
    is_recursion = node.span.library == outer.span.library and mine.get("input") != theirs.get("input")
    return outer if name == outer_name and not is_recursion else None


def _ancestors(node: Node, trace: dict[str, Node], *, through_mcp: bool = False) -> Iterator[Node]:
    for _ in range(_MOST_BETWEEN):
        parent = trace.get(node.span.parent_id or "-")
        if parent is None or (through_mcp and (node.is_server or not (parent.is_mcp or parent.is_server))):
            return
        yield (node := parent)


def _join_models(models: list[Node], trace: dict[str, Node]) -> None:
    """The innermost span is the call: one around it may hold the total of several attempts."""
    inner: dict[Node, list[Node]] = defaultdict(list)
    for node in models:
        outer = trace.get(
            node.span.parent_id or "-"
        )  # No further: ADK runs a sub-agent inside its caller's model span.
        if outer and outer.role == "model" and outer is not node:
            inner[outer].append(node)
    call_of: dict[Node, Node] = {}
    for outer in models:
        if len(found := inner[outer]) == 1:
            call_of[outer] = call_of.get(found[0], found[0])
            _absorb(call_of[outer], outer)
        elif found:
            outer.skipped = SAME_CALL
    # LangChain's instrumentations do not make their span the parent of the one that the provider's client makes.
    alike: dict[object, list[Node]] = defaultdict(list)
    for node in models:
        if not node.skipped and node.call and node.call.get("input_tokens"):
            alike[node.call["input_tokens"], node.call.get("output_tokens")].append(node)
    for first, second in (pair for nodes in alike.values() for pair in pairwise(nodes)):
        overlap = first.span.library != second.span.library and 0 < second.span.start < first.span.end
        if overlap and not first.skipped:
            _absorb(first, second)


def _absorb(kept: Node, other: Node) -> None:
    other.skipped = other.skipped or SAME_CALL
    if kept.call and other.call:
        # A tool may have handled the error of the call that it made.
        is_settled = kept.role == "tool" and ("output" in kept.call or "error" in kept.call)
        kept.call = {k: v for k, v in other.call.items() if not (is_settled and k in ("output", "error"))} | kept.call
        named = {key: other.span.attributes[key] for key in _KEPT - {c.END} if key in other.span.attributes}
        kept.span.attributes = named | kept.span.attributes


def _shared_id(span: Span, *known: object) -> str:
    return f"{span.trace_id}-{sha256(repr(known).encode()).hexdigest()[:16]}"
