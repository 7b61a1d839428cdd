"""keystate's own health."""

from scripts.dashboards.parts import EACH_INTERVAL, Json, dashboard, graph, stat, steps, table, timeline, where, words

WHERE = where()
LATELY = "WHERE time > now() - 30s"
PROCESS = "$tag_service $tag_instance"


def by_process(title: str, about: str, field: str, unit: str = "short") -> Json:
    query = f'SELECT max("{field}") FROM "health" {WHERE} {EACH_INTERVAL}, "service", "instance" fill(null)'
    return graph(title, about, {PROCESS: query}, unit=unit, min=0)


def now(title: str, about: str, selection: str, look: Json) -> Json:
    """If no process reports, it shows "no data" and never looks healthy."""
    query = f'SELECT {selection} FROM "health" {LATELY}'
    return stat(title, f"{about} Covers the last 30 s.", query, noValue="no data", **look)


NOW = [
    now(
        "Services",
        "Whether all reporting processes are ready. A process that is down does not report, so also check Readiness.",
        'min("ready")',
        words({"0": "red", "1": "green"}, {"0": "not ready", "1": "ready"}),
    ),
    now(
        "Timers and policies",
        "They are on hold while keystate cannot receive events or send actions, and for a grace period afterwards.",
        'max("blind")',
        words({"0": "green", "1": "red"}, {"0": "running", "1": "on hold"}),
    ),
    now(
        "Oldest undelivered action",
        "How long the oldest action has been waiting for delivery.",
        'max("oldest_undelivered")',
        {"unit": "s", **steps("green", (30, "orange"), (300, "red"))},
    ),
    now(
        "Refused rules",
        "Scopes whose latest edit is invalid. Their previous rules stay active.",
        'max("refused_scopes")',
        steps("green", (1, "red")),
    ),
]
READINESS = timeline(
    "Readiness",
    "No report means that the process or InfluxDB was down.",
    PROCESS,
    f'SELECT min("ready") FROM "health" {WHERE} {EACH_INTERVAL}, "service", "instance" fill(-1)',
    **words({"1": "green", "0": "red", "-1": "#8e8e8e"}, {"1": "ready", "0": "not ready", "-1": "no report"}),
)
FLOW = [
    by_process("Lag", "Messages that each process has not read yet.", "lag"),
    by_process("Clock delay", "How far the engine's clock is behind the real one.", "delay", "s"),
    by_process("Messages per second", "Messages handled by each process.", "rate"),
]
LOAD = [
    by_process("Live runs", "The live runs in each engine.", "live_runs"),
    by_process("Oldest undelivered action", "It rises while a channel is down.", "oldest_undelivered", "s"),
    by_process("Policies on hold", "1 during an outage of keystate and the grace period after it.", "blind"),
]
REJECTED = table(
    "Rejected events",
    "Events that keystate could not accept. `keystate rejected list` shows their full text.",
    f'SELECT "claimed_scope" AS "scope", "run", "source", "reason" FROM "rejected" {WHERE} '
    "ORDER BY time DESC LIMIT 100",
    {"reason": {"custom.minWidth": 500}},
)

PIPELINE = dashboard(
    "pipeline",
    "Pipeline health",
    "The health, lag and load of keystate's own services.",
    [(4, NOW), (7, [READINESS]), (8, FLOW), (8, LOAD), (8, [REJECTED])],
)
