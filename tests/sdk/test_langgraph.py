import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import pytest
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from keystate import Aborted
from keystate.sdk.langgraph import Supervised, current
from tests.support.embedded import eventually


class Article(TypedDict):
    log: Annotated[list, operator.add]


def pipeline(*qualities, hurried=False):
    """Its model writes drafts of these qualities, in turn."""
    model = FakeMessagesListChatModel(responses=[AIMessage(str(quality)) for quality in qualities])

    def planner(state):
        current().run.report("hurried", hurried)
        return {"log": ["plan"]}

    def writer(state):
        retry = current().retry
        return {"log": [retry.parameters["model"] if retry else "first", float(model.invoke("Write").content)]}

    def judge(state):
        current().run.report("quality", state["log"][-1])

    def publish(state):
        return {"log": [current().mode]}

    builder = StateGraph(Article).add_sequence([planner, writer, judge, publish])
    return builder.add_edge(START, "planner").compile()


def test_a_clean_graph_gives_its_own_result_and_a_step_a_node(sandbox, run, invoke):
    assert invoke(Supervised(pipeline(0.9), run), {"log": []}) == {"log": ["plan", "first", 0.9, "normal"]}
    run.end()
    summary = sandbox.standing(run).summary
    assert (summary.steps, set(summary.hops)) == (4, {"planner", "writer", "judge", "publish"})


def test_a_retry_goes_back_to_its_target_and_discards_the_bad_drafts(sandbox, run, invoke):
    result = invoke(Supervised(pipeline(0.5, 0.6, 0.9), run), {"log": []})
    assert result == {"log": ["plan", "stronger", 0.9, "normal"]}
    assert [record.status for record in sandbox.records("ack")] == ["failed", "done"]


def test_a_downgrade_is_acknowledged_when_the_graph_reads_the_mode(sandbox, run, invoke):
    assert invoke(Supervised(pipeline(0.9, hurried=True), run), {"log": []})["log"][-1] == "brief"
    assert [(record.policy, record.reason) for record in sandbox.records("resolved")] == [("cheaper", "excused")]


@pytest.mark.parametrize("command", ["resume", "abort"])
def test_retries_that_do_not_help_end_in_a_takeover_which_stops_the_graph(sandbox, run, invoke, command):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(invoke, Supervised(pipeline(0.5), run), {"log": []})
        eventually(lambda: sandbox.standing(run).status == "paused")
        steps = sandbox.standing(run).counters["steps"]
        sandbox.control(run, command)
        if command == "abort":
            with pytest.raises(Aborted):
                running.result(30)
        else:
            assert running.result(30)["log"][-1] == "normal"
    assert steps == 1 + 3 * 2


@pytest.mark.parametrize(("failures", "handled"), [(1, True), (1, False), (2, False)])
def test_tools_are_steps_and_a_failed_one_is_retried(sandbox, run, invoke, failures, handled):
    calls = []

    @tool
    def search(query: str) -> str:
        """Searches."""
        calls.append(query)
        if len(calls) <= failures:
            raise TimeoutError("no answer")
        return "found"

    call = {"name": "search", "args": {"query": "q"}, "id": "1"}
    model = FakeMessagesListChatModel(responses=[AIMessage("", tool_calls=[call]), AIMessage("done")])
    builder = StateGraph(MessagesState).add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("lookup", ToolNode([search], handle_tool_errors=handled))
    builder.add_edge(START, "model").add_edge("lookup", "model")
    builder.add_conditional_edges("model", tools_condition, {"tools": "lookup", END: END})
    graph = Supervised(builder.compile(), run, agents={"lookup": "tools"})
    if failures == 2:
        with pytest.raises(TimeoutError):
            invoke(graph, {"messages": ["hi"]})
    else:
        assert [message.content for message in invoke(graph, {"messages": ["hi"]})["messages"]] == [
            "hi",
            "",
            "found",
            "done",
        ]
    counters = sandbox.standing(run).counters
    assert (len(calls), counters["errors"], counters["repeats"]) == (2, failures, 1)


def test_the_graphs_own_checkpointer_and_interrupts_still_work(sandbox, run, invoke):
    builder = StateGraph(Article).add_node("ask", lambda state: {"log": [interrupt("Go on?")]}).add_edge(START, "ask")
    graph = Supervised(builder.compile(checkpointer=InMemorySaver()), run)
    config = {"configurable": {"thread_id": "t"}}
    assert invoke(graph, {"log": ["a"]}, config)["__interrupt__"][0].value == "Go on?"
    assert invoke(graph, Command(resume="yes"), config) == {"log": ["a", "yes"]}
    assert sandbox.standing(run).counters["errors"] == 0


def test_mistakes_are_explained(run):
    with pytest.raises(TypeError, match="compile"):
        Supervised(StateGraph(Article), run)
    with pytest.raises(ValueError, match="wrier"):
        Supervised(pipeline(1), run, agents={"wrier": "x"})
    with pytest.raises(RuntimeError, match="Supervised"):
        pipeline(1).invoke({"log": []})
