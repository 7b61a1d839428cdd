"""A cluster's engine taking over 100,000 live runs, after a short history and a longer one."""

import time
from itertools import islice

from benchmarks import display
from benchmarks.measure import Plan, cpu_so_far, resident, wait_until
from benchmarks.rigs.cluster import Cluster, site
from benchmarks.workloads import SCOPES, job_rounds

RUNS = 100_000
ROUNDS_BETWEEN = (1, 2)


def run(plan: Plan) -> None:
    runs, history = plan.scaled(RUNS), 0
    rounds = job_rounds(runs)
    display.heading(f"{runs:,} live runs on one engine")
    with (
        site(plan.folder()) as servers,
        Cluster(servers, plan.folder(), SCOPES / "job.yaml", ["collector", "engine"]) as cluster,
    ):
        (engine,) = cluster.engines
        for count in ROUNDS_BETWEEN:
            for reports in islice(rounds, count):
                cluster.feed(reports)
                history += len(reports)
            # After a kill, the wait for its session to end would be added, which is a setting.
            engine.stop()
            began = time.perf_counter()
            engine.start()
            wait_until(lambda: cluster.live_runs() == runs, "every run to be restored", engine)
            seconds, memory = time.perf_counter() - began, display.mebibytes(resident(engine))
            remark = f"to judging; {cpu_so_far(engine):.2f} s of CPU; {memory} MiB resident"
            display.row(f"restart after {history:,} events", f"{seconds:.2f} s", remark)
