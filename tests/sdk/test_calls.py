import asyncio
import json
from datetime import timedelta
from decimal import Decimal

import msgspec
import pytest
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from keystate import Refused
from keystate.sdk.langgraph import Supervised

NAN, HALF = float("nan"), "cut \ud83d"


@pytest.fixture
def run(sandbox):
    sandbox.load_text("version: 1\nscope: plain")
    return sandbox.client().start("plain", "r1")


@pytest.fixture
def sent(sandbox, monkeypatch):
    """Gives some fields of the events of one type that the engine was sent."""
    events, post = [], sandbox._link.post

    def listen(lines, **options):
        events.extend(map(json.loads, lines))
        return post(lines, **options)

    def sent(kind, *fields):
        assert sandbox.take_rejections() == []
        return [{name: e[name] for name in fields if name in e} for e in events if e.get("type") == kind]

    monkeypatch.setattr(sandbox._link, "post", listen)
    return sent


class Usage(BaseModel):
    input_tokens: int = 40
    cache_read_input_tokens: int = 60
    output_tokens: int = 9


@pytest.mark.parametrize("client", ["client", "async_client"])
def test_a_model_call_takes_the_providers_usage_and_is_no_step(sandbox, sent, client):
    run = getattr(sandbox, client)().start("shop", "r2")
    run.model_call("m", usage=Usage(), duration=timedelta(seconds=2), cost=0.5)
    run.model_call(input_tokens=3, duration=NAN, cost=NAN, error=TimeoutError())
    assert sent("model", "model", "input_tokens", "cached_tokens", "output_tokens", "duration", "error") == [
        {"model": "m", "input_tokens": 100, "cached_tokens": 60, "output_tokens": 9, "duration": 2},
        {"input_tokens": 3, "error": {"kind": "timeout", "message": "TimeoutError"}},
    ]
    assert sandbox.standing(run).counters["steps"] == 0


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"kind": "refusal", "message": "no", "retryable": False},) * 2,
        ({"retry_after": timedelta(minutes=2)}, {"kind": "tool_error", "retry_after": 120}),
        ({"code": 429, "retryable": True}, {"kind": "tool_error", "retryable": True, "message": '{"code":429}'}),
        ({"kind": "quota"}, {"kind": "tool_error", "message": '{"kind":"quota"}'}),
        (["a", None], {"kind": "tool_error", "message": '["a",null]'}),
        (HALF, {"kind": "tool_error", "message": "cut \ufffd"}),
    ],
    ids=range(6),
)
def test_an_error_keeps_its_structure(run, sent, given, error):
    run.step("pay", error=given)
    assert sent("step", "error") == [{"error": error}]


class Row(BaseModel):
    text: object
    amount: object


class Record(msgspec.Struct):
    text: object
    amount: object


@pytest.mark.parametrize("kind", [dict, Row, Record])
@pytest.mark.parametrize("amount", [NAN, Decimal("NaN"), float("-inf")])
def test_data_that_needs_repair_stays_data(run, sent, kind, amount):
    run.step("read", output=kind(text=HALF, amount=amount))
    assert sent("step", "output") == [{"output": {"text": "cut \ufffd", "amount": None}}]


@pytest.mark.parametrize("value", [NAN, Decimal("Infinity"), HALF, Row(text="", amount=[NAN])], ids=range(4))
def test_a_gate_repairs_nothing(run, sent, value):
    with pytest.raises(Refused, match="intent was refused"), run.effect("payment", "p", {"amount": value}):
        pytest.fail("the effect was carried out")
    with pytest.raises(Refused, match="handoff was refused"):
        run.handoff("edge", [value])
    assert sent("effect") == sent("handoff") == []


def test_a_step_opens_envelopes_but_does_not_judge_plain_data(run, sent):
    run.step("find", output=ToolMessage("[]", tool_call_id="1"))
    run.step("find", output={"content": [{"type": "text", "text": "shut"}], "isError": True})
    run.step("find", output="Error: a line of a log")
    assert sent("step", "output", "error") == [
        {"output": []},
        {"error": {"kind": "tool_error", "message": "shut"}},
        {"output": "Error: a line of a log"},
    ]


def test_a_tool_is_timed_and_its_caller_gets_what_it_returned(run, sent):
    async def echo(value):
        await asyncio.sleep(0.02)
        return value

    for value in (ToolMessage("[]", tool_call_id="1"), {"status": "error"}):
        assert asyncio.run(run.tool(echo)(value)) is value
    asyncio.run(run.tool(echo, check=bool)({"status": "error"}))
    assert sent("step", "output") == [{"output": []}, {}, {"output": {"status": "error"}}]
    assert all(step["duration"] >= 0.01 for step in sent("step", "duration"))


def test_an_interrupted_tool_is_no_step(run, sent):
    @run.tool
    def ask():
        raise GraphInterrupt

    with pytest.raises(GraphInterrupt):
        ask()
    assert sent("step") == []


@tool
def find(query: str) -> object:
    """Finds."""
    if query == "ask":
        return interrupt("Go ahead?")
    if query == "jump":
        return Command(update={"messages": [ToolMessage("moved", tool_call_id="jump")]})
    return ToolMessage("shut", tool_call_id=query, status="error") if query == "shut" else []


def agent(*calls, **options):
    about = {"model_name": "scripted", "finish_reason": "stop"}
    usage = {"input_tokens": 100, "output_tokens": 9, "total_tokens": 109, "input_token_details": {"cache_read": 60}}
    turns = [[{"name": name, "args": {"query": query}, "id": query}] for name, query in calls]
    replies = [
        AIMessage("Hm.", tool_calls=turn, usage_metadata=usage, response_metadata=about) for turn in (*turns, [])
    ]
    model = FakeMessagesListChatModel(responses=replies)
    builder = StateGraph(MessagesState).add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode([find])).add_edge(START, "model").add_edge("tools", "model")
    return builder.add_conditional_edges("model", tools_condition, {"tools": "tools", END: END}).compile(**options)


@pytest.mark.parametrize("nested", [False, True])
def test_a_graph_reports_its_model_calls_and_what_its_tools_really_returned(run, sent, invoke, nested):
    graph = agent(("find", "none"), ("find", "shut"), ("fnid", "typo"), ("find", "jump"))
    if nested:
        graph = StateGraph(MessagesState).add_node("team", graph).add_edge(START, "team").compile()
    invoke(Supervised(graph, run, agents={"model": "planner"}), {"messages": ["hi"]})
    call = {"agent": "planner", "model": "scripted", "input_tokens": 100, "cached_tokens": 60, "output": "Hm."}
    assert sent("model", *call) == [call] * 5
    steps = [step for step in sent("step", "name", "input", "output", "error") if "input" in step]
    assert [(step["name"], step["input"]["query"], step.get("output"), "error" in step) for step in steps] == [
        ("find", "none", [], False),
        ("find", "shut", None, True),
        ("fnid", "typo", None, True),
        ("find", "jump", "moved", False),
    ]


def test_a_tool_that_is_interrupted_and_resumed_is_one_step(run, sent, invoke):
    graph = Supervised(agent(("find", "ask"), checkpointer=InMemorySaver()), run)
    config = {"configurable": {"thread_id": "1"}}
    invoke(graph, {"messages": ["hi"]}, config)
    invoke(graph, Command(resume="yes"), config)
    assert [step for step in sent("step", "output", "error") if step] == [{"output": "yes"}]


def test_a_model_that_raises_is_a_failed_model_call(run, sent, invoke):
    model = FakeMessagesListChatModel(responses=[])
    graph = StateGraph(MessagesState).add_node("model", lambda state: model.invoke("hi")).add_edge(START, "model")
    with pytest.raises(IndexError):
        invoke(Supervised(graph.compile(), run), {"messages": []})
    assert [call["error"]["message"][:10] for call in sent("model", "error")] == ["IndexError"]
