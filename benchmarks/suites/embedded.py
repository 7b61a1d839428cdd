"""The embedded server, durable and in batches, beside Prometheus."""

import threading
from bisect import bisect_right
from functools import partial
from itertools import pairwise
from statistics import median

from benchmarks import changes, display, workloads
from benchmarks.changes import Changes
from benchmarks.measure import CannotMeasure, Plan, cpu_so_far, wait_until
from benchmarks.rigs.embedded import EmbeddedServer
from benchmarks.rigs.endpoint import endpoint
from benchmarks.rigs.prometheus import Prometheus, exposition
from benchmarks.workloads import ROUNDS, Workload

INTERVALS = (2, 4, 8)
"""The seconds between scrapes. The next is tried if Prometheus cannot keep up, as on a busy machine."""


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


def rules(interval: int) -> list[dict[str, str]]:
    # Each evaluation reads the scrape before the latest. One that raced a scrape could see a round twice.
    reading, three_in_a_row = f"reading offset {interval}s", f"{interval * 1500}ms"
    score = f'1 - count by (run) (ALERTS{{alertstate="firing"}}) / 4 or group by (run) ({reading})'
    return [
        {"alert": "Failed", "expr": f"{reading} < 0.7", "for": three_in_a_row, "keep_firing_for": three_in_a_row},
        {"alert": "Stale", "expr": "reading offset 10m unless present_over_time(reading[10m])"},
        {"record": "run:score", "expr": score},
    ]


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
    for interval in INTERVALS:
        if (seconds := _scrape_all(plan, pages, interval, as_alerts(wanted))) is not None:
            return seconds
    raise CannotMeasure(f"Prometheus cannot keep up with a scrape every {INTERVALS[-1]} s. Use a smaller --size")


def _scrape_all(plan: Plan, pages: list[bytes], interval: int, wanted: Changes) -> float | None:
    cpu_at_scrape: list[float] = []
    over = threading.Event()

    def scrape(_: bytes) -> bytes:
        cpu_at_scrape.append(cpu_so_far(prometheus))
        if len(cpu_at_scrape) > ROUNDS + 2:
            over.set()
        return pages[min(len(cpu_at_scrape), ROUNDS) - 1]

    with endpoint(scrape) as target:
        prometheus = Prometheus(plan.folder(), target, rules(interval), interval)
        with prometheus:
            wait_until(over.is_set, "Prometheus to scrape every round", prometheus)
            if not _kept_up(prometheus, interval):
                return None
            changes.require_same("Prometheus", _alert_changes(prometheus, interval), wanted)
    # The last round is evaluated during one more scrape, which Prometheus is credited with.
    return (cpu_at_scrape[ROUNDS + 1] - cpu_at_scrape[0]) * ROUNDS / (ROUNDS + 1)


def _kept_up(prometheus: Prometheus, interval: int) -> bool:
    """Every scrape succeeded in its own interval, and every evaluation took place."""
    (up,), (score,) = prometheus.query("up[1h]"), prometheus.query(f'run:score{{run="{workloads.run_id(0)}"}}[1h]')
    moments = [[moment for moment, _ in series["values"]] for series in (up, score)]
    regular = all(abs(later - earlier - interval) < interval / 4 for own in moments for earlier, later in pairwise(own))
    return regular and all(value == "1" for _, value in up["values"])


def _alert_changes(prometheus: Prometheus, interval: int) -> Changes:
    (up,) = prometheus.query("up[1h]")
    scraped_at = [moment for moment, _ in up["values"]]
    found: Changes = {}
    for series in prometheus.query('ALERTS{alertname="Failed",alertstate="firing"}[1h]'):
        firing = {bisect_right(scraped_at, moment - interval + 0.0005) - 1 for moment, _ in series["values"]}
        turns = [number for number in range(ROUNDS) if (number in firing) != (number - 1 in firing)]
        if turns:
            key = series["metric"]["run"], series["metric"]["state"]
            found[key] = ["failed" if number in firing else "healthy" for number in turns]
    return found
