"""What every adapter must do, with the real framework and a real server. `langgraph` is `Supervised(create_agent)`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from importlib import import_module

import pytest

import keystate
from keystate import Aborted, AlreadyEnded, ApprovalPending, Client, current_effect, current_run
from keystate.cli.remote import run_path
from tests.support.embedded import eventually
from tests.support.frameworks import WAYS, Script, call

LOOPS = ("pydantic_ai", "langchain", "langgraph", "openai_agents", "adk")
EVERY_WAY = [*((name, how) for name in LOOPS for how in WAYS), ("mcp", "async")]
ONE_WAY = [(name, "async") for name in (*LOOPS, "mcp")]


def across(cases, but=()):
    return pytest.mark.parametrize(("framework", "how"), [case for case in cases if case[0] not in but])


class Shop:
    """One test's agent, tools and run."""

    def __init__(self, framework, how, server, run_id, client):
        self.framework, self.how, self.server, self.run_id, self.client = framework, how, server, run_id, client
        self.paid, self.searched = [], []

    def agent(self, script, *more_tools, **options):
        def search(query: str) -> str:
            """Searches."""
            self.searched.append(query)
            return f"found {query}"

        def report(state: str, value: float) -> str:
            """Reports a key state."""
            current_run().report(state, value)
            return "noted"

        def refund(amount: int) -> dict[str, str]:
            """Pays."""
            if amount == 13:
                raise TimeoutError("the bank is silent")
            if amount == 7:
                current_effect().not_committed("the card was declined")
                return {"error": "declined"}
            self.paid.append(amount)
            return {"charge": f"ch_{len(self.paid)}"}

        options |= {"client": self.client} if self.framework == "mcp" else {}
        rig = import_module(f"tests.support.frameworks.{self.framework}")
        return rig.Agent(script, [search, report, refund, *more_tools], effects={"refund": "payment"}, **options)

    def play(self, script, *more_tools, **options):
        agent = self.agent(script, *more_tools, **options)
        with self.client.start("shop", self.run_id):
            return agent.ask(self.how)

    def standing(self):
        assert self.client.flush()
        response = self.server.http.get(run_path("shop", self.run_id))
        return response.json() if response.status_code == 200 else {}

    def records(self, kind):
        assert self.client.flush()
        return self.server.records("shop", self.run_id, kind)

    def calls(self, kind):
        assert self.client.flush()
        calls = self.server.get(f"{run_path('shop', self.run_id)}/calls")["calls"]
        is_node = lambda each: self.framework == "langgraph" and "input" not in each and each["type"] == "step"  # noqa: E731
        return [each for each in calls if each["type"] == kind and not is_node(each)]

    def operator(self, **event):
        self.server.send({"scope": "shop", "run": self.run_id, "agent": "ada", **event})

    def review(self, decision):
        ((effect, planned),) = eventually(lambda: self.standing().get("effects")).items()
        self.operator(type="approval", effect=effect, decision=decision, intent_hash=planned["intent_hash"], note="why")


@pytest.fixture
def shop(framework, how, server, run_id):
    with Client(server.url, timeout=60, patience=60) as client:
        yield Shop(framework, how, server, run_id, client)
    assert client.stats.rejected == 0


@pytest.fixture
def background():
    pool = ThreadPoolExecutor()
    yield lambda *work, **options: pool.submit(copy_context().run, *work, **options)
    pool.shutdown(wait=False)


@across(EVERY_WAY)
def test_calls_are_reported_once_and_a_good_run_is_left_alone(shop):
    @keystate.tool
    def decorated(word: str) -> dict[str, str]:
        """Is decorated before any run exists."""
        return {"echo": word}

    script = Script(call("search", query="hats"), call("decorated", word="hi"), "Done")
    assert shop.play(script, decorated) == "Done"
    assert [(step["name"], step["agent"], step["input"], step["output"]) for step in shop.calls("step")] == [
        ("search", "writer", {"query": "hats"}, "found hats"),
        ("decorated", "writer", {"word": "hi"}, {"echo": "hi"}),
    ]
    models = [(each["name"], each["agent"], each["input_tokens"] > 0) for each in shop.calls("model")]
    assert models == ([] if shop.framework == "mcp" else [("usual", "writer", True)] * 3)
    assert (shop.standing()["outcome"], shop.records("action")) == ("success", [])


@across(EVERY_WAY)
def test_a_retry_reaches_the_model_once_and_runs_no_tool_again(shop):
    weak, good = call("report", state="quality", value=0.5), call("report", state="quality", value=0.9)
    script = Script(call("search", query="hats"), weak, good, "Done")
    assert shop.play(script) == "Done"
    assert [request.count("REWRITE") for request in script.requests] == [0, 0, 1, 1]
    assert all(part in script.requests[2] for part in ("quality", "0.5", "same"))
    assert (shop.searched, [ack["status"] for ack in shop.records("ack")]) == (["hats"], ["done"])
    assert shop.standing()["verified"]


@across(EVERY_WAY, but=["mcp"])
def test_a_downgrade_switches_the_model(shop):
    cheap = Script(call("search", query="hats"), "Brief", name="cheap")
    assert shop.play(Script(call("report", state="hurried", value=1), "Long"), models={"brief": cheap}) == "Brief"
    assert [each["name"] for each in shop.calls("model")] == ["usual", "cheap", "cheap"]
    assert [ack["status"] for ack in shop.records("ack")] == ["done"]


@across(ONE_WAY, but=["mcp"])
def test_a_downgrade_with_no_model_for_it_is_not_acknowledged(shop, caplog):
    assert shop.play(Script(call("report", state="hurried", value=1), "Long")) == "Long"
    assert shop.records("ack") == []
    assert "'brief'" in caplog.text


@across(EVERY_WAY)
def test_a_takeover_stops_the_agent_and_the_operators_note_reaches_the_model(shop, background):
    script = Script(call("report", state="quality", value=0.1), call("search", query="hats"), "Done")
    playing = background(shop.play, script)
    eventually(lambda: playing.done() or shop.client._session.follower._watched)
    assert (playing.done(), shop.searched, shop.standing()["status"]) == (False, [], "paused")
    assert len(script.requests) == (2 if shop.framework == "mcp" else 1)
    shop.operator(type="control", command="resume", note="Offer a voucher")
    assert playing.result(60) == "Done"
    assert script.requests[-1].count("Offer a voucher") == 1


@across(EVERY_WAY)
def test_an_abort_during_a_model_call_stops_the_agent_before_its_tool(shop):
    def abort(_):
        assert shop.client.flush()
        shop.operator(type="control", command="abort")
        return call("search", query="hats")

    script = Script(abort, "Done")
    if shop.framework == "mcp":
        shop.play(script)
        assert "aborted" in script.requests[-1]
    else:
        with pytest.raises(Aborted):
            shop.play(script)
        assert len(script.requests) == 1
    assert (shop.searched, shop.standing()["outcome"]) == ([], "aborted")


@across(EVERY_WAY)
def test_an_effect_runs_once_and_a_repeat_gets_its_receipt(shop):
    script = Script(call("refund", amount=50), call("refund", amount=50), "Done")
    assert shop.play(script) == "Done"
    (effect,) = shop.standing()["effects"].values()
    assert (shop.paid, effect["intent"], effect["receipt"]) == ([50], {"amount": 50}, {"charge": "ch_1"})
    assert script.requests[2].count("ch_1") == 2 * script.requests[1].count("ch_1") > 0
    assert [step.get("output") for step in shop.calls("step")] == [{"charge": "ch_1"}] * 2


@across(ONE_WAY)
@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_an_effect_waits_for_its_approval_and_a_refusal_gives_its_reasons(shop, background, decision):
    script = Script(call("refund", amount=500), "Done")
    playing = background(shop.play, script)
    shop.review(decision)
    assert playing.result(60) == "Done"
    assert (shop.paid, "ada: why" in script.requests[-1]) == (([500], False) if decision == "approve" else ([], True))


@across(ONE_WAY, but=["mcp"])
def test_an_agent_that_will_not_wait_for_approval_leaves_its_run_for_later(shop):
    with pytest.raises(ApprovalPending):
        shop.play(Script(call("refund", amount=500), "Done"), wait=0)
    assert shop.standing()["outcome"] is None
    shop.review("approve")
    assert shop.play(Script(call("refund", amount=500), "Done"), wait=0) == "Done"
    assert (shop.paid, shop.standing()["outcome"]) == ([500], "success")


@across(ONE_WAY)
@pytest.mark.parametrize(
    ("arguments", "statuses"),
    [({"amount": 13}, ["reconciling"]), ({"amount": 7}, ["not_committed"]), ({"amount": 1.5}, ["not_committed"])],
    ids=["raises", "declined", "invalid"],
)
def test_an_effect_that_fails_is_unknown_unless_it_certainly_did_not_happen(shop, arguments, statuses):
    if (shop.framework, arguments) == ("adk", {"amount": 1.5}):
        pytest.skip("ADK does not check the types of arguments")
    agent = shop.agent(Script(call("refund", **arguments), "Done"))
    with shop.client.start("shop", shop.run_id, agent="writer"), suppress(TimeoutError):
        agent.ask(shop.how)
    if (shop.framework, arguments) == ("pydantic_ai", {"amount": 1.5}):  # It checks the arguments before the gate.
        statuses = []
    assert [effect["status"] for effect in shop.standing()["effects"].values()] == statuses
    assert [bool(step.get("error")) for step in shop.calls("step")] == [True]


@across(ONE_WAY, but=["mcp"])
def test_a_tool_that_asks_the_gate_itself_gives_the_model_the_earlier_receipt(shop):
    def pay(amount: int) -> str:
        """Pays."""
        with current_run().effect("payment", "p1", {"amount": amount}) as effect:
            shop.paid.append(amount)
            effect.confirm("ch_own")
        return effect.receipt

    script = Script(call("pay", amount=5), call("pay", amount=5), "Done")
    assert shop.play(script, pay) == "Done"
    assert (shop.paid, script.requests[-1].count("ch_own"), shop.standing()["counters"]["errors"]) == ([5], 2, 0)


@across(ONE_WAY)
def test_a_call_of_an_unknown_tool_is_one_failed_step(shop):
    assert shop.play(Script(call("ghost"), "Done")) == "Done"
    assert shop.standing()["counters"]["errors"] == 1


@across(EVERY_WAY, but=["mcp"])
def test_a_model_that_fails_is_reported(shop):
    with pytest.raises(ConnectionError):
        shop.play(Script(ConnectionError("overloaded")))
    tries = 2 if shop.framework == "langgraph" else 1  # There the node fails too, which draws a retry.
    assert ["overloaded" in str(each["error"]) for each in shop.calls("model")] == [True] * tries
    assert shop.standing()["outcome"] == "failure"


@across(EVERY_WAY, but=["mcp"])
def test_the_frameworks_own_interrupt_suspends_the_run(shop):
    agent = shop.agent(Script(call("refund", amount=50), "Done"), needs_approval="refund")
    with shop.client.start("shop", shop.run_id):
        agent.ask(shop.how)
    assert (shop.paid, shop.standing()["outcome"], len(shop.standing()["waits"])) == ([], None, 1)
    with shop.client.start("shop", shop.run_id):
        assert agent.approve() == "Done"
    assert (shop.paid, shop.standing()["outcome"]) == ([50], "success")
    assert [step["name"] for step in shop.calls("step")] == ["refund"]


@across(ONE_WAY, but=["mcp"])
def test_a_failure_is_not_hidden_by_its_siblings_success(shop):
    def broken() -> dict[str, str]:
        """Fails."""
        return {"error": "no such order"}

    async def slow() -> str:
        """Succeeds, after the other has failed."""
        await asyncio.to_thread(eventually, lambda: shop.standing()["counters"]["errors"])
        return "fine"

    script = Script([call("broken"), call("slow")], "Done")
    assert shop.play(script, broken, slow) == "Done"
    assert "try again in a different way" in script.requests[1]


@across(ONE_WAY, but=["mcp"])
def test_a_run_that_has_succeeded_does_not_go_on_unsupervised(shop):
    script = Script("Done")
    shop.play(script)
    with pytest.raises(AlreadyEnded):
        shop.play(script)
    assert len(script.requests) == 1


@across(ONE_WAY)
def test_with_keystate_down_the_agent_works_on_but_no_effect_runs(shop, network, caplog):
    network.fault = lambda body: "down"
    script = Script(call("search", query="hats"), call("refund", amount=50), "Done")
    with Client(network.url, timeout=0.1, patience=0.1, exit_timeout=0) as shop.client:
        assert shop.play(script) == "Done"
    assert (shop.searched, shop.paid) == (["hats"], [])
    assert "cannot be reached" in script.requests[-1]
    assert caplog.text.count("Checkpoints use the last known status") == 1


@across(ONE_WAY, but=["langgraph"])
def test_outside_a_run_it_warns_once(shop, caplog):
    script = Script(call("search", query="hats"), call("search", query="caps"), call("refund", amount=5), "Done")
    assert shop.agent(script).ask(shop.how) == "Done"
    assert (shop.searched, shop.paid) == (["hats", "caps"], [] if shop.framework == "mcp" else [5])
    assert len([record for record in caplog.records if record.name == "keystate"]) == 1
