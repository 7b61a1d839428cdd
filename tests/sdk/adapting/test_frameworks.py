"""What is particular to one framework."""

import asyncio

import agents
import pydantic_ai
import pytest
from google.adk.agents import LlmAgent
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from keystate import current_run, tool
from keystate.sdk.langgraph import Supervised, current
from keystate.sdk.pydantic_ai import Keystate
from tests.sdk.test_langgraph import Article, pipeline
from tests.support.embedded import eventually
from tests.support.frameworks import Script, adk, call, langchain, openai_agents
from tests.support.frameworks.pydantic_ai import model_of


def search(query: str) -> str:
    """Searches."""
    return "found"


def speakers(sandbox, run):
    summary = sandbox.standing(run).summary
    return set(summary.hops), summary.steps, summary.model_calls, summary.empties


@pytest.mark.parametrize("how", ["async", "stream"])
@pytest.mark.parametrize("as_tool", [False, True])
def test_an_openai_sub_agent_speaks_under_its_own_name(sandbox, run, how, as_tool):
    model = openai_agents.Scripted(Script(call("search", query="q"), "Found"))
    billing = agents.Agent(name="billing", model=model, tools=[agents.function_tool(search)])
    triage = openai_agents.Agent(Script(call("ask", input="q") if as_tool else call("transfer_to_billing"), "Found"))
    triage.agent.tools, triage.agent.handoffs = ([billing.as_tool("ask", "Asks.")], []) if as_tool else ([], [billing])
    with run:
        assert triage.ask(how) == "Found"
    assert speakers(sandbox, run) == ({"writer", "billing"}, 2, 4 if as_tool else 3, 0)


@pytest.mark.parametrize("left_out", ["hooks", "run_config"])
def test_half_of_the_openai_adapter_is_refused(run, left_out):
    agent = openai_agents.Agent(Script("Done"))
    del agent.options[left_out]
    with run, pytest.raises(agents.UserError, match="Pass both"):
        agent.ask("async")


def test_an_adk_sub_agent_speaks_under_its_own_name(sandbox):
    billing = LlmAgent(name="billing", model=adk.model_of(Script(call("search", query="q"), "Found")), tools=[search])
    with sandbox.client("desk").start("shop") as run:
        assert adk.Agent(Script(call("transfer_to_agent", agent_name="billing")), team=[billing]).ask("sync") == "Found"
    assert speakers(sandbox, run) == ({"desk", "billing"}, 2, 3, 0)


def test_a_retry_waits_for_the_agent_that_it_names(sandbox, run):
    def judge() -> str:
        current_run().report("quality", 0.5)
        return "weak"

    async def ask_critic() -> str:
        return (await critic.run("Judge")).output

    keystate, writing, judging = Keystate(), Script(call("ask_critic"), "Done"), Script(call("judge"), "Weak")
    critic = pydantic_ai.Agent(model_of(judging), name="critic", tools=[judge], capabilities=[keystate])
    writer = pydantic_ai.Agent(model_of(writing), name="writer", tools=[ask_critic], capabilities=[keystate])
    with run:
        asyncio.run(writer.run("Write"))
    assert ("REWRITE" in writing.requests[-1], "REWRITE" in judging.requests[-1]) == (True, False)


@pytest.mark.parametrize("raises", [False, True])
def test_a_supervised_agent_tries_again_without_sending_its_email_twice(sandbox, run, invoke, raises):
    sent = []

    def email(to: str) -> str:
        """Sends."""
        sent.append(to)
        return "delivered"

    def broken() -> str:
        """Fails, once the email is out."""
        eventually(lambda: sandbox.standing(run).counters["steps"] >= 3)
        if raises:
            raise ConnectionError("no such host")
        return "Error: no such host"

    script = Script([call("email", to="ada"), call("broken")], "Done")
    agent = Supervised(create_agent(langchain.model_of(script), [email, broken]), run)
    assert invoke(agent, {"messages": ["Help"]})["messages"][-1].text == "Done"
    assert (sent, [ack.status for ack in sandbox.records("ack")]) == (["ada"], ["done"])
    assert all(part in script.requests[1] for part in ("delivered", "no such host", "try again"))


@pytest.mark.parametrize("dies_in", ["the checkpoint", "the rewrite"])
def test_a_retry_survives_a_dead_process(sandbox, run, invoke, dies_in):
    saver, config = InMemorySaver(), {"configurable": {"thread_id": "t"}}

    def graph(*qualities):
        return pipeline(*qualities).builder.compile(checkpointer=saver)

    options = {"stream_mode": ["updates", "custom"], "durability": "sync"}
    if dies_in == "the checkpoint":  # The judge's step is saved, and nothing has looked at its report.
        Supervised(graph(0.5), run).invoke({"log": []}, config, interrupt_after=["writer"])
        graph(0.5).update_state(config, None, as_node="judge")
        run.report("quality", 0.5)
    else:
        stream = Supervised(graph(0.5), run).stream({"log": []}, config, **options)
        next(chunk for mode, chunk in stream if mode == "custom")
        stream.close()
    sandbox.records()
    with sandbox.client().start("shop", "r1"):
        assert invoke(Supervised(graph(0.9)), None, config) == {"log": ["plan", "same", 0.9, "normal"]}
    assert sandbox.standing(run).verified


def test_an_interrupted_graph_leaves_its_run_waiting(sandbox, invoke):
    builder = StateGraph(Article).add_node("ask", lambda state: {"log": [interrupt("Go on?")]}).add_edge(START, "ask")
    graph, config = Supervised(builder.compile(checkpointer=InMemorySaver())), {"configurable": {"thread_id": "t"}}
    client = sandbox.client()
    with client.start("shop", "r1") as run:
        invoke(graph, {"log": []}, config)
    sandbox.advance("2d")
    assert (sandbox.standing(run).outcome, len(sandbox.standing(run).waits)) == (None, 1)
    with client.start("shop", "r1"):
        assert invoke(graph, Command(resume="yes"), config) == {"log": ["yes"]}
    assert sandbox.standing(run).outcome == "success"


def test_a_node_that_fails_beside_one_that_succeeds_is_retried(sandbox, run, invoke):
    @langchain_tool
    def fetch() -> str:
        """Fetches."""
        return "found" if current().retry else "Error: busy"

    def sibling(state):
        eventually(lambda: sandbox.standing(run).counters["errors"])

    builder = StateGraph(Article).add_node("tools", lambda state: {"log": [fetch.invoke({})]}).add_node(sibling)
    graph = builder.add_edge(START, "tools").add_edge(START, "sibling").compile()
    assert invoke(Supervised(graph, run), {"log": []}) == {"log": ["found"]}


@pytest.mark.parametrize(
    "options",
    [{}, {"stream_mode": "values"}, {"stream_mode": ["updates"], "subgraphs": True}, {"version": "v2"}],
)
async def test_a_stream_is_the_graphs_own(run, options):
    graph = StateGraph(Article).add_node("a", lambda state: {"log": ["a"]}).add_edge(START, "a").compile()
    own = list(graph.stream({"log": []}, **options))
    assert list(Supervised(graph, run).stream({"log": []}, **options)) == own
    assert [chunk async for chunk in Supervised(graph, run).astream({"log": []}, **options)] == own


def test_a_stream_tells_of_a_retry_and_goes_on(run):
    chunks = Supervised(pipeline(0.5, 0.9), run).stream({"log": []}, stream_mode=["updates", "custom"])
    seen = [chunk.get("keystate") or next(iter(chunk)) for _, chunk in chunks]
    assert seen == ["planner", "writer", "judge", "retry", "writer", "judge", "publish"]


def test_a_decorated_tool_gives_the_receipt_of_an_effect_that_is_done(sandbox, run):
    bank = []

    @tool
    def pay():
        with current_run().effect("payment", "p1", {"amount": 5}) as effect:
            bank.append(5)
            effect.confirm("ch_1")
        return effect.receipt

    with run:
        assert (pay(), pay(), bank) == ("ch_1", "ch_1", [5])
    assert sandbox.standing(run).summary.errors == 0


def test_a_graphs_tool_gives_the_model_the_receipt_of_an_effect_that_is_done(sandbox, run, invoke):
    bank = []

    def pay(amount: int, config: RunnableConfig) -> str:
        """Pays."""
        with current().run.effect("payment", "p1", {"amount": amount}) as effect:
            bank.append(amount)
            effect.confirm("ch_1")
        return effect.receipt

    agent = create_agent(langchain.model_of(Script(call("pay", amount=5), call("pay", amount=5), "Done")), [pay])
    messages = invoke(Supervised(agent, run), {"messages": ["Help"]})["messages"]
    assert [(each.text, each.status) for each in messages if each.type == "tool"] == [("ch_1", "success")] * 2
    assert (bank, sandbox.standing(run).counters["errors"]) == ([5], 0)
