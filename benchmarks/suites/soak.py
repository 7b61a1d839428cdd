"""The embedded server under a steady flow of whole runs, with pages, and with history being dropped behind it."""

import time
from itertools import count

from benchmarks import display, workloads
from benchmarks.measure import Plan, resident
from benchmarks.rigs.embedded import EmbeddedServer
from benchmarks.rigs.endpoint import endpoint

SECONDS = 30
RUNS_A_SECOND = 200
SAMPLES = 6


def run(plan: Plan) -> None:
    workload, folder, seconds = workloads.article(RUNS_A_SECOND), plan.folder(), max(SAMPLES, plan.scaled(SECONDS))
    rules = folder / "article.yaml"
    rules.write_text(workload.rules.read_text() + "remember: 2s\n")
    memory, disk, waves = [], [], count()
    with (
        endpoint(lambda _: b"") as receiver,
        EmbeddedServer(folder, rules, "--retention", "5s", "--webhook", f"http://{receiver}/") as server,
    ):
        for _ in range(SAMPLES):
            for _ in range(seconds // SAMPLES):
                wave, next_at = next(waves), time.monotonic() + 1
                server.feed([{**event, "run": f"{wave}-{event['run']}"} for event in workload.events])
                time.sleep(max(0, next_at - time.monotonic()))
            memory.append(resident(server))
            disk.append(server.stored_bytes())
    display.heading(f"{next(waves) * RUNS_A_SECOND:,} runs of the article, at {RUNS_A_SECOND} a second")
    for name, sizes in (("resident memory", memory), ("on disk", disk)):
        growth = f"{display.mebibytes(sizes[-1] - sizes[SAMPLES // 2 - 1])} MiB"
        display.row(f"{name}, growth in the second half", growth, ", ".join(map(display.mebibytes, sizes)))
