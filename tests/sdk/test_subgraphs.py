"""The LangGraph adapter, on graphs within graphs."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from keystate import Aborted
from keystate.sdk.langgraph import Supervised, current
from tests.sdk.test_langgraph import Article, pipeline
from tests.support.embedded import eventually


def sequence(checkpointer=None, **nodes):
    builder = StateGraph(Article).add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes))).compile(checkpointer=checkpointer)


@pytest.fixture(params=["as a node", "called by a node", "two deep"])
def around(request):
    def outer(inner, checkpointer=None):
        if request.param == "called by a node":
            return sequence(checkpointer, team=lambda state: inner.invoke(state))
        return sequence(checkpointer, team=sequence(middle=inner) if request.param == "two deep" else inner)

    return outer


@pytest.mark.parametrize(
    ("agents", "hops"),
    [({}, {"team"}), ({"team": "writer"}, {"writer"}), ({"judge": "critic"}, {"team", "critic"})],
)
def test_a_retry_reaches_its_target_inside(sandbox, run, invoke, around, agents, hops):
    result = invoke(Supervised(around(pipeline(0.5, 0.6, 0.9)), run, agents=agents), {"log": []})
    assert result == {"log": ["plan", "stronger", 0.9, "normal"]}
    assert [record.status for record in sandbox.records("ack")] == ["failed", "done"]
    run.end()
    assert set(sandbox.standing(run).summary.hops) == hops


@pytest.mark.parametrize("handled", [False, True])
def test_a_failure_inside_counts_once_and_is_retried(sandbox, run, invoke, around, handled):
    @tool
    def search() -> str:
        """Searches."""
        if not current().retry:
            raise TimeoutError("no answer")
        return "found"

    def tools(state):
        try:
            return {"log": [search.invoke({})]}
        except TimeoutError:
            if not handled:
                raise

    assert invoke(Supervised(around(sequence(tools=tools)), run), {"log": []}) == {"log": ["found"]}
    assert sandbox.standing(run).counters["errors"] == 1


@pytest.mark.parametrize("command", ["resume", "abort"])
def test_a_takeover_stops_a_subgraph_before_its_next_node(sandbox, run, invoke, around, command):
    seen = []
    inner = sequence(
        judge=lambda state: current().run.report("quality", 0.1),
        publish=lambda state: seen.append(sandbox.standing(run).status),
    )
    with ThreadPoolExecutor() as pool:
        running = pool.submit(invoke, Supervised(around(inner), run), {"log": []})
        eventually(lambda: (now := sandbox.standing(run)) and now.status == "paused" and now.counters["steps"])
        sandbox.control(run, command)
        failure = running.exception(30)
    assert (type(failure), seen) == ((Aborted, []) if command == "abort" else (type(None), ["live"]))


def test_a_wait_inside_can_be_cancelled(sandbox, run):
    seen = []
    inner = sequence(judge=lambda state: current().run.report("quality", 0.1), publish=seen.append)

    async def cancel():
        running = asyncio.create_task(Supervised(sequence(team=inner), run).ainvoke({"log": []}))
        await asyncio.to_thread(eventually, lambda: (now := sandbox.standing(run)) and now.status == "paused")
        running.cancel()
        await running

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert seen == []


def test_an_interrupt_inside_is_no_failure(sandbox, run, invoke, around):
    graph = Supervised(around(sequence(ask=lambda state: {"log": [interrupt("Go on?")]}), InMemorySaver()), run)
    config = {"configurable": {"thread_id": "t"}}
    assert invoke(graph, {"log": []}, config)["__interrupt__"][0].value == "Go on?"
    assert invoke(graph, Command(resume="yes"), config) == {"log": ["yes"]}
    assert sandbox.standing(run).counters["errors"] == 0


@pytest.mark.parametrize("option", [{"subgraphs": True}, {"stream_mode": "updates"}, {"version": "v2"}])
def test_options_of_streaming_are_refused_by_name(run, option):
    with pytest.raises(TypeError, match=f"leave out `{next(iter(option))}`"):
        Supervised(pipeline(1), run).invoke({"log": []}, **option)
