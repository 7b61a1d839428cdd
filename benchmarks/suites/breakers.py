"""What a circuit breaker adds to an event's cost, and how soon one opens on the cluster."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from statistics import median

import httpx
from msgspec.structs import replace

from benchmarks import display
from benchmarks.measure import Plan, ratio, wait_until
from benchmarks.rigs.cluster import Cluster, site
from benchmarks.rigs.endpoint import endpoint
from benchmarks.workloads import SCOPES
from keystate import Client
from keystate.api.inbound.intake import read_batch
from keystate.engine import Partition, rules_entry
from keystate.messages.events import StepEvent
from keystate.messages.limits import DEFAULT_LIMITS
from keystate.rules import compile_scope
from keystate.runtime.embedded.committer import Committer, Rules
from keystate.runtime.embedded.store import Store

RULES = SCOPES / "breaker.yaml"
SIDES = {"without": RULES.read_text().partition("breakers:")[0], "with": RULES.read_text()}
MIN_CALLS = 20
RUNS, BATCH = 200, 100
START = 1_800_000_000_000


def run(plan: Plan) -> None:
    count = max(1000, plan.scaled(50_000))
    display.heading(f"CPU time of a step, of {count:,} that the breaker all counts; one in 50 fails")
    for what, cost in (("embedded: parse, judge, store", partial(_committed, plan)), ("the engine alone", _judged)):
        turns = plan.interleave({side: partial(cost, text, count) for side, text in SIDES.items()})
        shown = f"{median(turns['with']) / count * 1e6:.1f} µs"
        display.row(what, shown, f"{ratio(turns['with'], turns['without'])} times that without a breaker")
    display.heading("on the cluster, from sending the call that reaches the threshold to the owner's page")
    display.delays("breaker open", _openings(plan, max(5, plan.scaled(30))), "")


def _steps(count: int) -> list[bytes]:
    steps = [
        {"scope": "breaker", "run": f"run-{number % RUNS}", "type": "step", "id": str(number), "name": "web_search"}
        | {"input": {"query": f"question {number}"}, "duration": 0.2}
        | ({"output": {"hits": [f"answer {number}"]}} if number % 51 else {"error": "timed out"})
        for number in range(count)
    ]
    return [json.dumps(step).encode() for step in steps]


def _committed(plan: Plan, rules: str, count: int) -> float:
    parts, clock = _steps(count), iter(range(START, START * 2, BATCH))
    with closing(Store(plan.folder())) as store:
        committer = Committer(store, clock.__next__)
        committer.commit(rules=Rules({"breaker": compile_scope(rules)}))
        batches = (read_batch(parts[at : at + BATCH], "bench", DEFAULT_LIMITS) for at in range(0, count, BATCH))
        return _cpu(lambda: [committer.commit([batch]) and None for batch in batches])


def _judged(rules: str, count: int) -> float:
    entries = read_batch(_steps(count), "bench", DEFAULT_LIMITS).entries
    steps = [replace(entry, received=START + at) for at, entry in enumerate(entries) if isinstance(entry, StepEvent)]
    partition = Partition()
    partition.apply(rules_entry(compile_scope(rules), START))
    return _cpu(lambda: [partition.apply(step) and None for step in steps])


def _cpu(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def _openings(plan: Plan, times: int) -> list[float]:
    """Each failure is of another run, so they are spread over the partitions. An operator closes it in between."""
    heard: list[float] = []

    def hear(body: bytes) -> bytes:
        if json.loads(body).get("command") == "breaker_open" and json.loads(body)["kind"] == "action":
            heard.append(time.perf_counter())
        return b""

    delays = []
    with (
        site(plan.folder()) as servers,
        endpoint(hear) as address,
        Cluster(
            servers, plan.folder(), RULES, ["collector", "engine", "executor", "api"], webhook=f"http://{address}/"
        ) as cluster,
        Client(kafka={"bootstrap_servers": servers.broker.bootstrap, "topic": cluster.reports}) as client,
        httpx.Client(base_url=f"http://127.0.0.1:{cluster.processes[-1].port}", timeout=60, trust_env=False) as api,
    ):
        cluster.settle()
        for turn in range(times + 1):
            heard.clear()
            for number in range(MIN_CALLS):
                time.sleep(0.05)
                sent_at = time.perf_counter()
                client.join("breaker", f"run-{turn}-{number}").step("web_search", error="timed out")
            wait_until(lambda: heard, "the page", *cluster.processes, every=0.01)
            delays.append(heard[0] - sent_at)
            api.post("/v1/scopes/breaker/breakers/search", json={"command": "close"}).raise_for_status()
            time.sleep(1)
    return delays[1:]  # The first made the connections.
