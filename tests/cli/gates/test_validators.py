"""Validators in a real server, with an installed package and a real OPA."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest

from keystate.api.validation.plugins import Plugins
from tests.support.embedded import Server, eventually, keystate
from tests.support.servers import Process, answers, free_port, require

RULES = """
version: 1
scope: shop
invariants: [region]
edges:
  ordered: {validators: [{model: order, timeout: 30s}]}
  moody: {validators: [{function: moody, timeout: 30s}]}
  moody_async: {validators: [{function: moody_async, timeout: 30s}]}
  hasty: {validators: [{function: moody, timeout: 100ms}, {function: moody_async, timeout: 100ms}]}
  stuck: {validators: [{function: stuck, timeout: 10ms}]}
  broken: {validators: [{function: absent}, {function: unimportable, timeout: 30s}, {function: order, timeout: 30s}]}
  allow: {validators: [{opa: shop/allow, timeout: 30s}]}
  deny: {validators: [{opa: shop.deny, timeout: 30s}]}
  undefined: {validators: [{opa: shop/nothing, timeout: 30s}]}
  impatient: {validators: [{opa: shop/allow, timeout: 100ms}]}
effects:
  purchase: {validators: [{function: in_stock, timeout: 30s}]}
"""
POLICY = """package shop

default allow := false

allow if input.payload.region == input.invariants.region

deny contains sprintf("%v may not order that many", [input.agent]) if input.payload.quantity > 10
"""
SHOP = Path(__file__).with_name("shop")
ORDER = {"quantity": 2, "needed_by": "2026-03-01", "region": "eu"}


@pytest.fixture(scope="module")
def opa(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("opa"), free_port()
    (folder / "shop.rego").write_text(POLICY)
    flags = ["--server", "--addr", f"127.0.0.1:{port}", "--skip-version-check", str(folder / "shop.rego")]
    with Process([require("opa"), "run", *flags], folder / "opa.log", ready=lambda: answers(port, "/health")) as opa:
        opa.url = f"http://127.0.0.1:{port}"
        yield opa


@pytest.fixture(scope="module")
def server(tmp_path_factory, opa):
    environment = {"PYTHONPATH": str(SHOP), "KEYSTATE_OPA_URL": opa.url}
    with Server(tmp_path_factory.mktemp("shop"), RULES, env=environment) as server:
        yield server


@pytest.fixture
def ask(server, request):
    """Sends a gate event of a run of this test's own, and gives the gate's record."""
    of_run = {"scope": "shop", "run": request.node.name, "agent": "buyer"}
    server.send(of_run | {"type": "start", "invariants": {"region": "eu"}})

    def send(edge=None, payload=None, **fields):
        event = {"type": "handoff", "edge": edge, "payload": payload} if edge else {"type": "effect"}
        return next(record for record in server.send(of_run | event | fields) if record["kind"] == "gate")

    return send


def test_a_model_judges_the_payload_against_the_pinned_invariants(ask):
    assert ask("ordered", ORDER)["allowed"]
    assert ask("ordered", ORDER | {"quantity": 0})["reasons"] == [
        "model:order refused: payload.quantity: Input should be greater than 0"
    ]
    assert "not the run's region" in ask("ordered", ORDER | {"region": "us"})["reasons"][0]


def test_a_start_in_the_same_request_counts_but_cannot_replace_the_pinned_one(server):
    def start_and_order(region):
        of_run = {"scope": "shop", "run": "together"}
        start = of_run | {"type": "start", "invariants": {"region": region}}
        order = of_run | {"type": "handoff", "edge": "ordered", "payload": ORDER | {"region": region}}
        return start, order

    def allowed(*events):
        return [record["allowed"] for record in server.send(*events) if record["kind"] == "gate"]

    assert allowed(*start_and_order("eu"), *start_and_order("us")) == [True, False]
    assert allowed(*start_and_order("us")) == [False]


@pytest.mark.parametrize("edge", ["moody", "moody_async"])
@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (True, None),
        ([], None),
        (False, "it said no"),
        (["too big", "too late"], "too big; too late"),
        ({"allow": False, "reasons": []}, "it said no"),
        (None, "it gave nothing"),
        (1, "it gave a value of type int"),
        ("raise", "it raised ConnectionError"),
        ("exit", "it raised SystemExit"),
        ("surrogate", "\\ud800xxx"),
    ],
)
def test_only_a_clear_yes_passes(ask, server, edge, answer, said):
    gate = ask(edge, answer)
    assert gate["allowed"] is (said is None)
    assert said is None or f"function:{edge} refused: {said}" in gate["reasons"][0]
    assert "hunter2" not in f"{gate}{server.log()}"


def test_one_that_blocks_times_out_and_holds_up_nothing_else(ask):
    assert ask("hasty", "hang")["reasons"] == [
        f"function:{name} refused: it gave no answer within 100ms" for name in ("moody", "moody_async")
    ]
    assert ask("moody", True)["allowed"]


def test_one_that_keeps_hanging_gets_no_more_threads(ask):
    eventually(lambda: ask("stuck", True)["allowed"])
    reasons = [ask("stuck", "hang")["reasons"][0] for _ in range(33)]
    assert ["still hanging" in reason for reason in reasons] == [False] * 32 + [True]


def test_one_that_crashes_refuses_and_is_started_again(ask):
    assert ask("moody", "crash")["reasons"] == ["function:moody refused: its process ended before it answered"]
    assert ask("moody", True)["allowed"]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True, check=False).stdout
    return state.strip()[:1] not in ("", "Z")


async def test_one_that_keeps_the_global_lock_holds_up_no_other_and_is_replaced(monkeypatch):
    monkeypatch.syspath_prepend(SHOP)
    plugins = Plugins(patience=0)

    async def ask(name, payload):
        return await (await plugins.worker(name)).ask("function", 60, json.dumps({"payload": payload}).encode())

    first = await ask("stuck", "pid")
    runaway = asyncio.create_task(ask("stuck", "backtrack"))
    assert await ask("moody", True) is None
    runaway.cancel()
    await asyncio.to_thread(eventually, lambda: not is_running(first))
    assert await ask("stuck", True) is None


def test_a_validators_process_does_not_outlive_a_server_that_is_killed(ask, server):
    pid = ask("moody", "pid")["reasons"][0].split()[-1]
    assert is_running(pid)
    server.kill()
    eventually(lambda: not is_running(pid))
    server.start()


def test_one_that_is_absent_or_broken_refuses(ask):
    absent, unimportable, no_function = ask("broken", {})["reasons"]
    assert "keystate.validators" in absent
    assert "ModuleNotFoundError" in unimportable
    assert "is not a function" in no_function


def test_a_sender_cannot_bring_its_own_verdict(ask):
    assert not ask("moody", False, validations=[{"validator": "function:moody", "passed": True}])["allowed"]
    assert ask("moody", True, validations=[{"validator": "function:moody", "passed": False}])["allowed"]


def test_a_repeated_id_gets_its_first_answer_whatever_the_validator_says_now(ask, server, tmp_path):
    item = tmp_path / "lamp"
    plan = {"name": "purchase", "status": "planned", "intent": {"item": str(item)}}
    assert ask(id="1", effect="p", **plan)["reasons"] == ["function:in_stock refused: lamp is sold out"]
    item.touch()
    assert [ask(id="1", effect="p", **plan)[field] for field in ("allowed", "replayed")] == [False, True]
    gate = ask(id="2", effect="p", **plan)
    item.unlink()
    assert [ask(id="2", effect="p", **plan)[field] for field in ("allowed", "replayed")] == [True, True]
    assert server.standing("shop", gate["run"])["effects"]["p"]["intent"] == plan["intent"], "it got only a copy"


def test_opa_decides(ask):
    assert ask("allow", ORDER)["allowed"]
    assert ask("allow", ORDER | {"region": "us"})["reasons"] == ["opa:shop/allow refused: it said no"]
    assert ask("deny", ORDER)["allowed"]
    assert ask("deny", {"quantity": 11})["reasons"] == ["opa:shop.deny refused: buyer may not order that many"]
    assert "has no decision there" in ask("undefined", ORDER)["reasons"][0]


def test_an_opa_that_is_frozen_or_down_refuses(ask, opa):
    opa.freeze()
    assert "no answer within 100ms" in ask("impatient", ORDER)["reasons"][0]
    opa.kill()
    assert "OPA could not be reached" in ask("allow", ORDER)["reasons"][0]
    opa.start()
    assert ask("allow", ORDER)["allowed"]


def test_replay_needs_no_validator(ask, server, tmp_path):
    gates = [ask("ordered", ORDER), ask("allow", ORDER), ask("moody", "raise")]
    (tmp_path / "events.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in server.exported()))
    replayed = keystate("replay", tmp_path / "events.jsonl", "--format", "jsonl").stdout.splitlines()
    assert [r for r in map(json.loads, replayed) if r["kind"] == "gate" and r["run"] == gates[0]["run"]] == gates
