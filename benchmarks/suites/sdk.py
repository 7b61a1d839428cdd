"""What the SDK costs an agent: a call of `report()`, and the import."""

import sys
import time
from statistics import median

from benchmarks import display
from benchmarks.measure import CannotMeasure, Plan, output_of
from benchmarks.rigs.embedded import EmbeddedServer
from benchmarks.workloads import SCOPES, STATES
from keystate import Client

REPORTS_A_TURN = 5_000

_IMPORT = "import time; began = time.perf_counter(); from keystate import Client; print(time.perf_counter() - began)"


def run(plan: Plan) -> None:
    reports = plan.scaled(REPORTS_A_TURN)
    with EmbeddedServer(plan.folder(), SCOPES / "job.yaml") as server, Client(server.url) as client:
        calls, whole = zip(*(_report(client, reports) for _ in range(plan.repeats)), strict=True)
    # The first import fills the cache of bytecode.
    imports = [float(output_of([sys.executable, "-c", _IMPORT])) for _ in range(plan.repeats + 1)][1:]
    display.heading("to a real server; every report arrived")
    display.row("report()", f"{median(calls) * 1e6:.1f} µs", "of CPU, in the caller's thread")
    display.row("the same, with its sending", f"{median(whole) * 1e6:.1f} µs", "of CPU, in all threads")
    display.row("from keystate import Client", f"{median(imports) * 1000:.0f} ms", "on the clock")


def _report(client: Client, reports: int) -> tuple[float, float]:
    report, state = client.start("job").report, STATES[0]
    cpu, began = time.process_time(), time.thread_time()
    for _ in range(reports):
        report(state, 0.9)
    seconds = time.thread_time() - began
    if not client.flush(60) or client.stats.dropped or client.stats.rejected:
        raise CannotMeasure(f"not every report arrived: {client.stats}")
    return seconds / reports, (time.process_time() - cpu) / reports
