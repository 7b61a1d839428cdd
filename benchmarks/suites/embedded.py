"""The embedded server, durable and in batches, beside Prometheus."""

import threading
from bisect import bisect_right
from functools import partial
from statistics import median

from benchmarks import changes, display, workloads
from benchmarks.changes import Changes
from benchmarks.measure import Plan, cpu_so_far, wait_until
from benchmarks.rigs.embedded import EmbeddedServer
from benchmarks.rigs.endpoint import endpoint
from benchmarks.rigs.prometheus import Prometheus, exposition
from benchmarks.workloads import ROUNDS, Workload

INTERVAL = 2
# Each evaluation reads the scrape before the latest. One that raced a scrape could see a round twice.
READING = f"reading offset {INTERVAL}s"
THREE_IN_A_ROW = f"{INTERVAL * 1500}ms"
RULES = [
    {"alert": "Failed", "expr": f"{READING} < 0.7", "for": THREE_IN_A_ROW, "keep_firing_for": THREE_IN_A_ROW},
    {"alert": "Stale", "expr": "reading offset 10m unless present_over_time(reading[10m])"},
    {
        "record": "run:score",
        "expr": f'1 - count by (run) (ALERTS{{alertstate="firing"}}) / 4 or group by (run) ({READING})',
    },
]


def run(plan: Plan) -> None:
    job, article = workloads.job(plan.scaled(workloads.RUNS)), workloads.article(plan.scaled(workloads.RUNS))
    wanted = changes.expected(job)
    sides = {display.US: partial(_ours, plan, job, wanted), "Prometheus": partial(_prometheus, plan, job, wanted)}
    seconds = plan.interleave(sides)
    alerts = changes.count(as_alerts(wanted))
    display.heading(f"{job}: {changes.count(wanted):,} status changes; Prometheus gave the {alerts:,} that it can")
    display.speeds(len(job.events), seconds)

    wanted = changes.expected(article)
    taken = median(_ours(plan, article, wanted) for _ in range(plan.repeats))
    display.heading(f"{article}: {changes.count(wanted):,} status changes. Prometheus has no stages or retries")
    display.speeds(len(article.events), {display.US: [taken]})


def as_alerts(all_changes: Changes) -> Changes:
    """An alert knows failures and recoveries, but not a state's first step from pending to healthy."""
    rest = {key: statuses[statuses[0] == "healthy" :] for key, statuses in all_changes.items()}
    return {key: statuses for key, statuses in rest.items() if statuses}


def _ours(plan: Plan, workload: Workload, wanted: Changes) -> float:
    with EmbeddedServer(plan.folder(), workload.rules) as server:
        seconds = server.feed(workload.events)
        changes.require_same("the embedded server", server.status_changes(), wanted)
    return seconds


def _prometheus(plan: Plan, job: Workload, wanted: Changes) -> float:
    """Each scrape gets one round of reports. The exporter's own work is not counted, as our senders' is not."""
    each = len(job.events) // ROUNDS
    rounds = [job.events[at : at + each] for at in range(0, len(job.events), each)]
    pages = [exposition(sorted((e["run"], e["state"], e["value"]) for e in reports)) for reports in rounds]
    cpu_at_scrape: list[float] = []
    over = threading.Event()

    def scrape(_: bytes) -> bytes:
        cpu_at_scrape.append(cpu_so_far(prometheus))
        if len(cpu_at_scrape) > ROUNDS + 2:
            over.set()
        return pages[min(len(cpu_at_scrape), ROUNDS) - 1]

    with endpoint(scrape) as target:
        prometheus = Prometheus(plan.folder(), target, RULES, INTERVAL)
        with prometheus:
            wait_until(over.is_set, "Prometheus to scrape every round", prometheus)
            changes.require_same("Prometheus", _alert_changes(prometheus), as_alerts(wanted))
    # The last round is evaluated during one more scrape, which Prometheus is credited with.
    return (cpu_at_scrape[ROUNDS + 1] - cpu_at_scrape[0]) * ROUNDS / (ROUNDS + 1)


def _alert_changes(prometheus: Prometheus) -> Changes:
    (up,) = prometheus.query("up[1h]")
    scraped_at = [moment for moment, _ in up["values"]]
    found: Changes = {}
    for series in prometheus.query('ALERTS{alertname="Failed",alertstate="firing"}[1h]'):
        firing = {bisect_right(scraped_at, moment - INTERVAL + 0.0005) - 1 for moment, _ in series["values"]}
        turns = [number for number in range(ROUNDS) if (number in firing) != (number - 1 in firing)]
        if turns:
            key = series["metric"]["run"], series["metric"]["state"]
            found[key] = ["failed" if number in firing else "healthy" for number in turns]
    return found
