"""Collector plus engine on real Kafka, beside Quix Streams and a bare transactional copy."""

import sys
from functools import partial
from secrets import token_hex

from benchmarks import changes, display, workloads
from benchmarks.changes import Changes
from benchmarks.environment import baseline_python, child_environment
from benchmarks.measure import CannotMeasure, Plan, cpu_so_far, wait_until
from benchmarks.rigs.broker import Broker
from benchmarks.rigs.cluster import Cluster, Site, site
from benchmarks.workloads import Workload
from scripts.servers import Process

_WARM_UP = 20
"""Events that a baseline gets before it is timed. Once it has committed them, its start-up is over."""


def run(plan: Plan) -> None:
    with site(plan.folder()) as servers:
        for make in (workloads.article, workloads.job):
            workload = make(plan.scaled(workloads.RUNS))
            wanted = changes.expected(workload)
            quix = partial(_quix, plan, servers.broker, workload, wanted)
            sides = {display.US: partial(_ours, plan, servers, workload, wanted), "Quix Streams": quix}
            if make is workloads.job:
                sides["Quix Streams, committing every 50 ms"] = partial(quix, "0.05")
                sides["a bare transactional copy"] = partial(_copy, plan, servers.broker, workload)
            seconds = plan.interleave(sides)
            display.heading(f"{workload}: all that judge gave the same {changes.count(wanted):,} status changes")
            display.speeds(len(workload.events) - _WARM_UP, seconds)


def _ours(plan: Plan, servers: Site, workload: Workload, wanted: Changes) -> float:
    with Cluster(servers, plan.folder(), workload.rules, ["collector", "engine"]) as cluster:
        cluster.feed(workload.events[:_WARM_UP])
        effort = cluster.feed(workload.events[_WARM_UP:])
    changes.require_same("the cluster", cluster.status_changes(), wanted)
    return effort.cpu


def _quix(plan: Plan, broker: Broker, workload: Workload, wanted: Changes, *commit_seconds: str) -> float:
    program = [baseline_python(), "-m", "benchmarks.baselines.quix_app"]
    seconds, output = _consume(plan, broker, workload, program, workload.name, str(plan.folder()), *commit_seconds)
    changes.require_same("Quix Streams", changes.of_lines(output), wanted)
    return seconds


def _copy(plan: Plan, broker: Broker, workload: Workload) -> float:
    seconds, output = _consume(plan, broker, workload, [sys.executable, "-m", "benchmarks.baselines.kafka_copy"])
    if len(output) != len(workload.events):
        raise CannotMeasure(f"the copy holds {len(output):,} of {len(workload.events):,} messages")
    return seconds


def _consume(
    plan: Plan, broker: Broker, workload: Workload, program: list[str], *arguments: str
) -> tuple[float, list[bytes]]:
    """The CPU time that a baseline takes over the backlog, and all that it wrote."""
    prefix, events, before = f"b{token_hex(4)}", workload.events, []
    reports, records = f"{prefix}.reports", f"{prefix}.records"
    broker.create(reports, records)
    broker.publish(reports, events[:_WARM_UP])
    command = [*program, broker.bootstrap, prefix, *arguments]
    with Process(command, plan.folder() / "baseline.log", lambda: True, child_environment()) as process:
        wait_until(lambda: broker.committed(prefix) >= _WARM_UP, "the baseline to start", process, every=0.3)
        broker.publish(reports, events[_WARM_UP:], lambda: before.append(cpu_so_far(process)))
        wait_until(lambda: broker.committed(prefix) >= len(events), "the baseline to finish", process, every=0.3)
        seconds = cpu_so_far(process) - before[0]
    return seconds, broker.read(records)
