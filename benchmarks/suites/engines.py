"""Two engines against one, on the same backlog."""

from functools import partial
from statistics import median

from benchmarks import changes, display, workloads
from benchmarks.measure import Plan, ratio
from benchmarks.rigs.cluster import Cluster, Effort, site


def run(plan: Plan) -> None:
    # The article, because there the engine is the limit, and not the collector.
    workload = workloads.article(plan.scaled(workloads.RUNS))
    wanted, events = changes.expected(workload), len(workload.events)

    def judge(engines: int) -> Effort:
        with Cluster(servers, plan.folder(), workload.rules, ["collector", *["engine"] * engines]) as cluster:
            effort = cluster.feed(workload.events)
        changes.require_same(f"the cluster of {engines}", cluster.status_changes(), wanted)
        return effort

    with site(plan.folder()) as servers:
        # A cold broker would slow whichever side went first.
        judge(1)
        efforts = plan.interleave({"one engine": partial(judge, 1), "two engines": partial(judge, 2)})
    display.heading(f"{workload}: both gave the same {changes.count(wanted):,} status changes")
    for name, taken in efforts.items():
        wall, cpu = median(each.wall for each in taken), median(each.cpu for each in taken)
        display.row(name, f"{events / wall:,.0f}", f"events a second; {events / cpu:,.0f} a CPU second")
    one, two = ([each.wall for each in taken] for taken in efforts.values())
    display.row("two against one", ratio(one, two), "times the speed")
