"""Which spans become which events, and for which run."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

from keystate.collector.errors import shown
from keystate.collector.events.fields import LONGEST_ID
from keystate.collector.events.translation import Json, Translation, cut, given
from keystate.collector.otlp import calls
from keystate.collector.otlp import conventions as c
from keystate.collector.otlp.calls import Node
from keystate.collector.otlp.spans import Attributes, Broken, Span, SpanEvent
from keystate.messages.limits import Limits

_TRACE_ID = re.compile(r"(?!0+$)[0-9a-f]{32}")
_SPAN_ID = re.compile(r"(?!0+$)[0-9a-f]{16}")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_GIVE_A_SCOPE = f"Set the attribute '{c.SCOPE}' on it or its resource, or give 'scope' with the request"
_GIVE_THE_OPTION = "Give --scope NAME"


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """How one request's spans are to be read."""

    limits: Limits
    scope: str | None = None
    """For spans that name none."""
    replaces_scope: bool = False
    """Whether `scope` is also for spans that name another."""
    has_all_spans: bool = False
    """Whether a parent that is not among them will never come."""
    root_ends_run: bool = False
    may_name: Callable[[str], bool] = lambda _: True
    """Whether the sender may speak for an agent. If not, a framework's name for it is dropped, and the step is not."""


class Translated(NamedTuple):
    events: list[Translation]
    """In order of time, and the ends of runs last: an exporter groups spans by library, and a child can outlast all."""
    counts: Counter[tuple[str, str, str | None]]
    """How many spans there were of each scope and kind, and for each reason to skip them. None says they were read."""
    nodes: list[Node]


def translate_spans(spans: Iterable[Span | Broken], reading: Reading) -> Translated:
    nodes = [span if isinstance(span, Broken) else _read(span, reading) for span in spans]
    found = Translated([], Counter(), [node for node in nodes if isinstance(node, Node)])
    calls.join(found.nodes)
    skipped: str | None
    for place, node in enumerate(nodes):
        if isinstance(node, Broken):
            found.events.append(Translation(place, given(scope=reading.scope), node.problem, node.original))
            scope, kind, skipped = reading.scope, "unreadable", "rejected"
        else:
            events = [*_translate(place, node, reading)]
            found.events.extend(events)
            scope, kind = _scope_of((node.span.attributes, node.span.resource), reading), node.kind
            skipped = "rejected" if any(each.problem for each in events) else None if events else node.skipped
            if node.span.parent_id is None:
                continue
        if isinstance(scope, str):
            found.counts[scope, kind, skipped] += 1
    found.events.sort(key=lambda each: (each.event.get("type") == "end", each.event.get("time", 0)))
    return found


def address_of(span: Span, reading: Reading) -> Json | None:
    """Its scope and its run, if it has both."""
    found = _addressed(0, span, {}, {}, reading, None)
    return None if found.problem else {name: found.event[name] for name in ("scope", "run")}


def _read(span: Span, reading: Reading) -> Node:
    mcp_steps = reading.has_all_spans or any(_flag(said, c.MCP_STEPS) for said in (span.attributes, span.resource))
    node = calls.read_span(span, reading.limits, mcp_steps=mcp_steps)
    calls.forget_content(node)
    return node


def _translate(place: int, node: Node, reading: Reading) -> Iterator[Translation]:
    span, time = node.span, node.span.end or None
    for event in span.events:
        yield _evaluation(place, span, event, reading)
    own = [node.call | given(id=node.id, time=time)] if node.call and not node.skipped else []
    for call in (*node.others, *own):
        agent = _agent_of(span)
        named = given(agent=agent if agent and reading.may_name(agent) else None)
        found = _addressed(place, span, call | named, {}, reading, _bad_id(span))
        # Applications call models outside their agents too, and a Collector may send all their spans.
        if call["type"] == "step" or "scope" in found.event or reading.has_all_spans:
            yield found
    if _ends_run(span, reading):
        outcome = "failure" if node.failed else "success"
        end = given(type="end", id=f"{span.trace_id}-{span.span_id}-end", time=time, outcome=outcome)
        yield _addressed(place, span, end, {}, reading, _bad_id(span))


def _agent_of(span: Span) -> str | None:
    """Never from a parent span, which may come in any request."""
    names = (*map(span.attributes.get, c.AGENT_NAMES), *map(span.resource.get, (*c.AGENT_NAMES, c.SERVICE)))
    name = next((name for name in names if isinstance(name, str) and name), None)
    return cut(name, LONGEST_ID) if name and not name.startswith("unknown_service") else None


def _scope_of(places: Iterable[Attributes], reading: Reading) -> Any:
    named = None if reading.replaces_scope else _name_in(places, c.SCOPE)
    return reading.scope if named is None else named


def _name_in(places: Iterable[Attributes], key: str) -> Any:
    values = (each.get(spelt) for each in places for spelt in c.ADDRESS[key])
    return next((value for value in values if value not in (None, "")), None)


def _evaluation(place: int, span: Span, event: SpanEvent, reading: Reading) -> Translation:
    said = event.attributes
    state = said.get(c.STATE) or said.get(c.EVALUATION_NAME)
    score = next((said[key] for key in c.SCORES if said.get(key) is not None), None)
    report = given(type="state", state=state, value=score, time=event.time or span.end or None)
    if event.time or span.span_id:
        # The same whether it came with its span or as a log record.
        digest = sha256(repr((state, score, event.time, said.get(c.AGENT))).encode()).hexdigest()[:16]
        report["id"] = f"{span.trace_id}-{span.span_id}-{digest}"
    problem = None
    if state is None:
        problem = f"the evaluation has no '{c.EVALUATION_NAME}'. Give the id of the state that it reports"
    elif score is None:
        failure = f" (it failed with {shown(said[c.ERROR_TYPE])})" if c.ERROR_TYPE in said else ""
        problem = f"the evaluation {shown(state)} has no score{failure}. Give '{c.SCORES[0]}' or '{c.SCORES[1]}'"
    return _addressed(place, span, report, said, reading, problem)


def _addressed(
    place: int, span: Span, event: Json, nearest: Attributes, reading: Reading, problem: str | None
) -> Translation:
    places = (nearest, span.attributes, span.resource)
    names = {"scope": _scope_of(places, reading), "run": _name_in(places, c.RUN), "agent": _name_in(places, c.AGENT)}
    if names["run"] is None and _TRACE_ID.fullmatch(span.trace_id):
        names["run"] = span.trace_id
    for field, key in (("scope", c.SCOPE), ("run", c.RUN), ("agent", c.AGENT)):
        name = names[field]
        # Checked here, or one huge attribute of a resource would be copied into the rejection of each of its spans.
        if isinstance(name, list | dict) or (isinstance(name, str) and len(name) > LONGEST_ID):
            problem = problem or f"the {field} is {shown(name)}. Set '{key}' to text of up to {LONGEST_ID} characters"
            names[field] = None
    what = f"the span {shown(span.name)}" if span.name else "the span or log record"
    if names["scope"] is None:
        problem = problem or f"{what} names no scope. {_GIVE_THE_OPTION if reading.has_all_spans else _GIVE_A_SCOPE}"
    if names["run"] is None:
        problem = problem or f"{what} names no run, and is in no trace. Set the attribute '{c.RUN}'"
    return Translation(place, event | given(**names), problem)


def _ends_run(span: Span, reading: Reading) -> bool:
    if (said := _flag(span.attributes, c.END)) is not None:
        return said
    if span.parent_id != "":
        return False
    if (said := _flag(span.resource, c.END)) is not None:
        return said
    # The setting is the whole server's, which also hears traces that were never meant as runs.
    scoped = (key in span.attributes or key in span.resource for key in c.ADDRESS[c.SCOPE])
    return reading.root_ends_run and bool(reading.scope or any(scoped))


def _flag(attributes: Attributes, key: str) -> bool | None:
    """Attributes from OTEL_RESOURCE_ATTRIBUTES are always text."""
    said = attributes.get(key)
    return _FLAGS.get(str(said)[:6].lower()) if isinstance(said, str | int) else None


def _bad_id(span: Span) -> str | None:
    for name, written, form, digits in (("trace", span.trace_id, _TRACE_ID, 32), ("span", span.span_id, _SPAN_ID, 16)):
        if not form.fullmatch(written):
            return f"the {name} id is {shown(written)}. It must be {digits} hex digits, and not all 0"
    return None
