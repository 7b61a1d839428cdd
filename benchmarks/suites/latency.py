"""From a report to its delivered action, beside Prometheus with Alertmanager."""

import os
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from benchmarks import display
from benchmarks.measure import Plan, percentile, wait_until
from benchmarks.rigs.cluster import Cluster, Site, site
from benchmarks.rigs.embedded import EmbeddedServer
from benchmarks.rigs.endpoint import endpoint
from benchmarks.rigs.prometheus import Alertmanager, Prometheus, exposition
from benchmarks.workloads import SCOPES
from keystate import Client

Report = Callable[[str, float], None]
System = Callable[[Plan, str], AbstractContextManager[Report]]

RULES = SCOPES / "alarm.yaml"
SECONDS_AT_RATE = {10: 15, 500: 5}
ALARMS_A_SECOND = 10
BROKER_WARM_UP_SECONDS = 60
QUIET_RUNS = 500
BASELINE = "Prometheus with Alertmanager"

_ALARM = re.compile(rb"alarm-\d+")


class Pager:
    """Times each bad report from when it was due to be made, so a sender that is held up hides nothing."""

    def __init__(self) -> None:
        self._raised = 0
        self._heard: dict[str, float] = {}

    def hear(self, body: bytes) -> bytes:
        now = time.perf_counter()
        for run in _ALARM.findall(body):
            self._heard.setdefault(run.decode(), now)
        return b""

    def delays(self, report: Report, rate: int, seconds: float) -> list[float]:
        """Ten reports a second are bad, each of a new run. Any others are good. They come at random moments."""
        dice, began, due = random.Random(rate), time.perf_counter(), {}
        for number, offset in enumerate(sorted(dice.uniform(0, seconds) for _ in range(round(rate * seconds)))):
            time.sleep(max(0, began + offset - time.perf_counter()))
            if number % (rate // ALARMS_A_SECOND):
                report(f"quiet-{number % QUIET_RUNS}", 0.9)
            else:
                self._raised += 1
                due[run := f"alarm-{self._raised}"] = began + offset
                report(run, 0.1)
        wait_until(lambda: all(run in self._heard for run in due), "every page")
        return [self._heard[run] - moment for run, moment in due.items()]


def run(plan: Plan) -> None:
    """Each turn starts all but the broker afresh, since Prometheus's delay depends on how its two cycles fall."""
    with site(plan.folder()) as servers:
        cluster = partial(_cluster, servers)
        # In its first minute a broker spends a third of a core on compiling itself.
        _measure(plan, cluster, {max(SECONDS_AT_RATE): BROKER_WARM_UP_SECONDS})
        systems = {BASELINE: _prometheus, "keystate, embedded": _embedded, "keystate, cluster": cluster}
        turns = plan.interleave({name: partial(_measure, plan, s, SECONDS_AT_RATE) for name, s in systems.items()})
    for rate in SECONDS_AT_RATE:
        display.heading(f"{rate} reports a second, of which {ALARMS_A_SECOND} cause a page; every page arrived")
        delays = {name: [delay for turn in own for delay in turn[rate]] for name, own in turns.items()}
        for name, own in delays.items():
            sooner = percentile(delays[BASELINE], 0.99) / percentile(own, 0.99)
            tails = ", ".join(f"{percentile(turn[rate], 0.99) * 1000:,.0f}" for turn in turns[name])
            remark = f"p99 by turn: {tails}"
            display.delays(name, own, remark if name == BASELINE else f"{sooner:,.0f} times sooner; {remark}")


def _measure(plan: Plan, system: System, spans: Mapping[int, float]) -> dict[int, list[float]]:
    pager = Pager()
    with endpoint(pager.hear) as address, system(plan, f"http://{address}/") as report:
        # Connections are made, and what a start has written is on the disk, before anything counts.
        os.sync()
        pager.delays(report, max(SECONDS_AT_RATE), 3)
        return {rate: pager.delays(report, rate, max(1, span * plan.size)) for rate, span in spans.items()}


@contextmanager
def _prometheus(plan: Plan, webhook: str) -> Iterator[Report]:
    gauges: dict[str, float] = {}
    rules = [{"alert": "Failed", "expr": "reading < 0.7"}]
    with (
        endpoint(lambda _: exposition((run, "quality", value) for run, value in gauges.copy().items())) as target,
        Alertmanager(plan.folder(), webhook) as alertmanager,
        Prometheus(plan.folder(), target, rules, 1, alertmanager.address) as prometheus,
    ):
        wait_until(lambda: prometheus.query("up"), "the first scrape", prometheus)
        yield gauges.__setitem__


@contextmanager
def _embedded(plan: Plan, webhook: str) -> Iterator[Report]:
    with EmbeddedServer(plan.folder(), RULES, "--webhook", webhook) as server, Client(server.url) as client:
        yield partial(_report, client)


@contextmanager
def _cluster(servers: Site, plan: Plan, webhook: str) -> Iterator[Report]:
    with (
        Cluster(servers, plan.folder(), RULES, ["collector", "engine", "executor"], webhook=webhook) as cluster,
        Client(kafka={"bootstrap_servers": servers.broker.bootstrap, "topic": cluster.reports}) as client,
    ):
        cluster.settle()
        yield partial(_report, client)


def _report(client: Client, run: str, value: float) -> None:
    client.join("alarm", run).report("quality", value)
