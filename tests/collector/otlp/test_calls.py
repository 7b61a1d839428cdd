"""One logical call is one event, however many spans and requests tell of it."""

import json
from itertools import permutations

import pytest
from msgspec import UNSET

from tests.api.inbound.senders import TOOL, attributes, span, traces
from tests.collector.otlp.test_recorded import spend, taken

MCP = {"mcp.method.name": "tools/call"}
CONTENT = {"gen_ai.tool.call.arguments": '{"q": 1}', "gen_ai.tool.call.result": "[]"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
SERVER, CLIENT = 2, 3


def nested(*levels):
    """The outermost comes first. Each level is a library, a kind and attributes."""
    groups, parent = [], "01" * 8
    for depth, (library, kind, said) in enumerate(levels):
        start = str((1_770_000_000 + depth) * 10**9)
        one = span(said, end=20 - depth, kind=kind, parentSpanId=parent, startTimeUnixNano=start)
        groups.append({"scope": {"name": library}, "spans": [one | {"name": "MCP send tools/call search"}]})
        parent = one["spanId"]
    return groups


def request(*groups, resource=None):
    return {"resourceSpans": [{"resource": {"attributes": attributes(resource or {})}, "scopeSpans": groups}]}


def every_way(groups):
    yield [request(*groups)]
    for order in permutations(groups):
        yield [request(each) for each in order]
        yield [request(order[0]), request(*order[1:])]
        yield [request(*order[1:]), request(order[0])]


def thrown(kind, message="", **more):
    said = {"exception.type": kind, "exception.message": message} | {f"exception.{k}": v for k, v in more.items()}
    return [{"name": "exception", "attributes": attributes(said)}]


@pytest.mark.parametrize(
    "levels",
    [
        [("mcp", CLIENT, TOOL | MCP | CONTENT), ("mcp", SERVER, TOOL | MCP | CONTENT)],
        [("agent", 1, TOOL | CONTENT), ("mcp-python-sdk", CLIENT, MCP), ("mcp-python-sdk", SERVER, TOOL | MCP)],
    ],
    ids=["the convention", "the Python SDK under an agent"],
)
def test_a_client_and_a_server_make_one_step_in_any_order(levels):
    for requests in every_way(nested(*levels)):
        assert [(step.name, step.input, step.output) for step in taken(*requests)[0]] == [("search", {"q": 1}, [])]


def test_a_server_that_comes_apart_from_an_agent_and_its_client():
    agent, client, server = nested(
        ("agent", 1, TOOL | CONTENT), ("mcp-python-sdk", CLIENT, MCP), ("mcp", SERVER, TOOL | MCP | CONTENT)
    )
    assert len(taken(request(server), request(client, agent))[0]) == 1


def test_a_server_whose_callers_send_nothing():
    (described,), (bare,) = nested(("mcp", SERVER, TOOL | MCP)), nested(("mcp-python-sdk", SERVER, TOOL | MCP))
    assert [len(taken(request(each))[0]) for each in (described, bare)] == [1, 0]
    assert len(taken(request(bare, resource={"keystate.mcp_steps": "true"}))[0]) == 1


def test_a_client_without_a_tool_span_around_it_is_the_step():
    levels = ("app", 1, {}), ("mcp-python-sdk", CLIENT, MCP), ("mcp-python-sdk", SERVER, TOOL | MCP)
    root, client, server = nested(*levels)
    (chat,) = nested(("openai", CLIENT, CHAT))
    chat["spans"][0]["parentSpanId"] = root["spans"][0]["spanId"]
    for together in ([root, client], [chat, client]):
        assert [step.name for step in taken(request(server), request(*together))[0]] == ["search"]


def test_a_tool_that_calls_other_tools_keeps_them():
    other = TOOL | {"gen_ai.tool.name": "fetch"}
    deeper = TOOL | {"gen_ai.tool.call.arguments": '{"q": 2}'}
    for inner in (other, deeper):
        assert len(taken(request(*nested(("agent", 1, TOOL | CONTENT), ("agent", 1, inner))))[0]) == 2


def test_two_instrumentations_of_one_tool_make_one_step():
    decorated = {"openinference.span.kind": "TOOL", "tool.name": "search"}
    (step,) = taken(request(*nested(("one", 1, decorated), ("other", 1, TOOL | CONTENT))))[0]
    assert (step.input, step.output) == ({"q": 1}, [])


def test_two_instrumentations_of_one_model_call_count_once_in_any_order():
    said = CHAT | {"gen_ai.response.id": "chatcmpl-9f2Kq7LmX0aB3cD4eF5gH"}
    for requests in every_way(nested(("framework", CLIENT, said), ("openai", CLIENT, said))):
        assert spend(taken(*requests)[1]) == (1, 100, 0, 10)


def test_a_local_model_that_repeats_its_response_id_is_counted_each_time():
    said = CHAT | {"gen_ai.response.id": "chatcmpl-17"}
    assert spend(taken(traces(span(said), span(said, end=2)))[1]) == (2, 200, 0, 20)


def test_a_model_span_around_several_attempts_is_not_added_to_them():
    outer = span(CHAT | {"gen_ai.usage.input_tokens": 200}, end=3)
    attempts = [span(CHAT, end=end, parentSpanId=outer["spanId"]) for end in (1, 2)]
    assert spend(taken(traces(*attempts, outer))[1]) == (2, 200, 0, 20)


@pytest.mark.parametrize(
    "paused",
    [
        {"status": {"code": 1}, "events": thrown("langgraph.errors.GraphInterrupt")},
        {"status": {"code": 2, "message": "(Interrupt(value='Go on?', id='1'),)"}},
        {"attributes": attributes(TOOL | {"langfuse.observation.status_message": "(Interrupt(value='Go on?'),)"})},
    ],
)
def test_an_interrupt_and_its_resumption_are_one_step(paused):
    (step,) = taken(traces(span() | paused), traces(span(TOOL | CONTENT, end=2)))[0]
    assert (step.error, step.output) == (None, [])


def test_an_approval_in_the_openai_agents_sdk_is_told_from_a_tool_that_returns_nothing():
    silent = TOOL | {"gen_ai.tool.call.arguments": '{"q": 1}'}
    calls = [span(silent), span(TOOL | CONTENT, end=3, parentSpanId="02" * 8)]
    library = {"scope": {"name": "logfire.openai_agents"}}
    found = [taken(request(library | {"spans": calls + between}))[0] for between in ([], [span(CHAT, end=2)])]
    assert [len(steps) for steps in found] == [1, 2]


def test_a_sub_agent_that_runs_inside_a_model_span_makes_calls_of_its_own():
    assert spend(taken(request(*nested(("adk", 1, CHAT), ("adk", 1, {}), ("adk", 1, CHAT))))[1]) == (2, 200, 0, 20)


def test_a_handoff_by_exception_is_a_step_and_no_error():
    (step,) = taken(traces(span(status={"code": 2}, events=thrown("langgraph.errors.ParentCommand"))))[0]
    assert (step.error, step.output) == (None, UNSET)


def test_an_exception_without_a_status_is_an_error_unless_it_was_handled():
    raised, handled = span(events=thrown("KeyError", "x")), span(TOOL | CONTENT, end=2, events=thrown("KeyError"))
    assert [step.error and step.error.message for step in taken(traces(raised, handled))[0]] == ["x", None]


def test_an_unknown_tool_counts_in_the_turn_after_it_and_not_from_the_history():
    call = {"type": "tool-call", "toolCallId": "c1", "toolName": "ghost", "input": {"x": 1}}
    refusal = {"type": "error-text", "value": "Model tried to call unavailable tool 'ghost'. Available tools: find."}
    result = {"type": "tool-result", "toolCallId": "c1", "toolName": "ghost", "output": refusal}
    turn = [{"role": "assistant", "content": [call]}, {"role": "tool", "content": [result]}]
    later = [*turn, {"role": "assistant", "content": "Sorry."}, {"role": "user", "content": "Again"}]
    found = [
        taken(traces(span({"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.messages": json.dumps(each)})))[0]
        for each in (turn, later)
    ]
    assert [[(step.name, step.input, bool(step.error)) for step in steps] for steps in found] == [
        [("ghost", {"x": 1}, True)],
        [],
    ]
