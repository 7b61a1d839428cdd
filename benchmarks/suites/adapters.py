"""What a framework's adapter adds to a turn of an agent, and a thousand runs in one process.

A turn is one call of a scripted model and one call of a tool that returns at once.
"""

import asyncio
import threading
import time
from importlib import import_module
from itertools import pairwise
from statistics import median

from benchmarks import display
from benchmarks.measure import CannotMeasure, Plan
from benchmarks.rigs.embedded import EmbeddedServer
from benchmarks.workloads import ROOT
from keystate import AsyncClient, current_run
from tests.support.frameworks import Script, call

FRAMEWORKS = ("pydantic_ai", "langchain", "openai_agents", "adk", "mcp")
RULES = ROOT / "examples" / "support.yaml"
RUNS = 20
TURNS = 10
CROWD = 1000


async def look_up(number: int) -> str:
    """Looks up an order."""
    return f"order {number} is {'abcdefghij'[number % 10] * 3}"


def run(plan: Plan) -> None:
    with EmbeddedServer(plan.folder(), RULES) as server:
        display.heading("the median turn, to a real server; every event arrived")
        for name in FRAMEWORKS:
            sides = plan.interleave(
                {
                    side: lambda name=name, side=side: asyncio.run(_turn(server.url, name, side, plan.scaled(RUNS)))
                    for side in ("bare", "supervised")
                }
            )
            added = median(with_ - without for without, with_ in zip(sides["bare"], sides["supervised"], strict=True))
            display.row(name, f"{added * 1000:+.2f} ms", f"on top of {median(sides['bare']) * 1000:.2f} ms")
        runs = plan.scaled(CROWD)
        threads, seconds = asyncio.run(_crowd(server.url, runs))
    display.heading(f"{runs:,} Pydantic AI runs at once; each was paused, resumed and paid once")
    display.row("threads", str(threads), "the most at any time, in the whole process")
    display.row("all of them", f"{seconds:.1f} s", "on the clock")


async def _turn(url: str, framework: str, side: str, runs: int) -> float:
    times: list[float] = []

    def reply(_: str) -> object:
        times.append(time.perf_counter())
        return call("look_up", number=len(times)) if len(times) <= TURNS else "Done"

    turns: list[float] = []
    async with AsyncClient(url, patience=60) as client:
        options = {"client": client} if framework == "mcp" else {}
        rig = import_module(f"tests.support.frameworks.{framework}")
        agent = rig.Agent(Script(reply), [look_up], supervised=side == "supervised", **options)
        for _ in range(runs):
            times.clear()
            async with client.start("support"):
                await agent.ask_async()
            turns += [later - earlier for earlier, later in pairwise(times)]
        await _all_arrived(client)
    return median(turns)


async def _crowd(url: str, runs: int) -> tuple[int, float]:
    """The first tool pauses its own run, as an operator would. They are resumed once all are waiting."""
    paused, paid, threads = [], [], 0

    async def hold() -> str:
        """Has the run paused."""
        paused.append(current_run())
        current_run()._tell("control", command="pause")
        return "paused"

    async def refund(amount: int) -> str:
        """Pays."""
        paid.append(len(paused))
        return "paid"

    def reply(request: str) -> object:
        return "Done" if "'paid'" in request else call("refund", amount=5) if "'paused'" in request else call("hold")

    rig = import_module("tests.support.frameworks.pydantic_ai")
    agent = rig.Agent(Script(reply), [hold, refund], effects={"refund": "payment"})

    async def work() -> None:
        async with client.start("support"):
            await agent.ask_async()

    began = time.monotonic()
    async with AsyncClient(url) as client:
        everything, resumed = asyncio.gather(*(work() for _ in range(runs))), False
        while not everything.done():
            threads = max(threads, threading.active_count())
            if not resumed and len(paused) == runs and all(each._channel.mirror.held for each in paused):
                resumed = True
                for each in paused:
                    each._tell("control", command="resume")
            await asyncio.wait([everything], timeout=0.01)
        await everything
        await _all_arrived(client)
    if paid != [runs] * runs:
        raise CannotMeasure(f"of {runs} runs, {paid.count(runs)} paid once after their pause")
    return threads, time.monotonic() - began


async def _all_arrived(client: AsyncClient) -> None:
    if not await client.flush(60) or client.stats.dropped or client.stats.rejected:
        raise CannotMeasure(f"not every event arrived: {client.stats}")
