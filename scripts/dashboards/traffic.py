"""Calls by tool, model, agent and edge, and the circuit breakers."""

from typing import Any

from scripts.dashboards.parts import EACH_INTERVAL, Json, dashboard, graph, table, variable, where

WHERE = where("scope")


def row(noun: str, condition: str, tag: str, *, timed: bool = True) -> list[Json]:
    def each(title: str, about: str, value: str, fill: str, **field: Any) -> Json:
        query = f'SELECT {value} FROM "traffic" {WHERE} AND {condition} {EACH_INTERVAL}, "{tag}" fill({fill})'
        return graph(f"{noun}: {title}", about, {f"$tag_{tag}": query}, min=0, **field)

    panels = [
        each("calls per second", "A call that was reported twice counts twice.", RATE, "0", unit="reqps"),
        each("failure rate", "The share of calls that failed.", 'mean("failed")', "null", unit="percentunit", max=1),
    ]
    if timed:
        panels += [
            each(
                "latency, p95", "Only calls that reported a duration.", 'percentile("duration", 95)', "null", unit="s"
            ),
            each("spend", "The cost in each interval. Unpriced calls are left out.", 'sum("cost")', "0", draw="bars"),
        ]
    return panels


RATE = 'count("failed") * 1000 / $__interval_ms'
BREAKERS = table(
    "Breakers that opened",
    "The console's Traffic page shows each breaker's current status.",
    f'SELECT "scope", "owner", "reason" FROM "action" {WHERE} AND "policy" = \'breaker_open\' '
    "ORDER BY time DESC LIMIT 100",
    {"reason": {"custom.minWidth": 500}},
)
HELD = graph(
    "Retries held by a breaker",
    "Each retry counts once, when it is first put on hold.",
    {
        "$tag_policy": f'SELECT count("detail") FROM "held" {WHERE} AND "hold" = \'breaker\' '
        f'{EACH_INTERVAL}, "policy" fill(0)'
    },
    draw="bars",
)

TRAFFIC = dashboard(
    "traffic",
    "Traffic",
    "The call rate, failure rate, latency and spend of each tool, model, agent and edge.",
    [
        (8, row("Tools", "\"kind\" = 'step'", "target")),
        (8, row("Models", "\"kind\" = 'model'", "target")),
        (8, row("Agents", "\"agent\" != '-'", "agent")),
        (8, row("Edges", "\"kind\" = 'edge'", "target", timed=False)),
        (7, [BREAKERS, HELD]),
    ],
    variables=[variable("scope", 'SHOW TAG VALUES FROM "traffic" WITH KEY = "scope"')],
)
