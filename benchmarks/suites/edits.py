"""How long a gate waits on the embedded server while the rules of 10,000 live runs are edited."""

import json
import time
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection

from benchmarks import display
from benchmarks.measure import PATIENCE, CannotMeasure, Plan, percentile
from benchmarks.rigs.embedded import EmbeddedServer, connect, post
from benchmarks.workloads import encode, run_id

RUNS = 10_000
RULES = """
version: 1
scope: edited
description: {description}
states: {{quality: {{criteria: {{healthy: value >= {least}}}, ttl: 1h}}}}
policies: [{{id: person, when: quality.failed, action: {{type: takeover}}}}]
edges: {{onward: {{}}}}
"""
EDITS = {
    "no edit": ("first", 0.5),
    "a new description": ("second", 0.5),
    "a new criterion, which all runs meet": ("third", 0.6),
    "a new criterion, which pauses all runs": ("fourth", 0.9),
}
_LEAST_SECONDS = 4


def run(plan: Plan) -> None:
    folder, runs = plan.folder(), plan.scaled(RUNS)
    rules = folder / "edited.yaml"
    rules.write_text(RULES.format(description="first", least=0.5))
    display.heading(f"handoffs one after another, during each edit of a scope with {runs:,} live runs")
    with EmbeddedServer(folder, rules) as server, connect(server.port) as connection:
        server.feed([{"scope": "edited", "run": run_id(n), "state": "quality", "value": 0.8} for n in range(runs)])
        for name, (description, least) in EDITS.items():
            rules.write_text(RULES.format(description=description, least=least))
            began = time.monotonic()
            delays = _ask_until(connection, partial(_is_done, connection, description, runs if least > 0.8 else 0))
            remark = f"the longest of {len(delays):,} in {time.monotonic() - began:.0f} s"
            display.row(name, f"{max(delays) * 1000:,.0f} ms", f"{remark}; p50 {percentile(delays, 0.5) * 1000:.1f} ms")


def _ask_until(connection: HTTPConnection, done: Callable[[], bool]) -> list[float]:
    delays, began = [], time.monotonic()
    body = encode({"scope": "edited", "run": "asking", "type": "handoff", "edge": "onward"})
    while time.monotonic() < began + PATIENCE:
        until = time.monotonic() + _LEAST_SECONDS
        while (asked := time.monotonic()) < until:
            if b'"allowed":true' not in (answer := post(connection, "/v1/events?wait=true", body)):
                raise CannotMeasure(f"a handoff was not allowed: {answer.decode()}")
            delays.append(time.monotonic() - asked)
        if done():
            return delays
    raise CannotMeasure("the edit did not reach every run")


def _is_done(connection: HTTPConnection, description: str, paused: int) -> bool:
    def get(path: str, field: str) -> object:
        connection.request("GET", path)
        return json.load(connection.getresponse())[field]

    return get("/v1/scopes/edited", "description") == description and get("/v1/runs?status=paused", "total") == paused
