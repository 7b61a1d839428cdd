"""keystate's own health."""

from scripts.dashboards.parts import EACH_INTERVAL, Json, dashboard, graph, stat, steps, table, timeline, where, words

WHERE = where()
LATELY = "WHERE time > now() - 30s"
PROCESS = "$tag_service $tag_instance"


def by_process(title: str, about: str, field: str, unit: str = "short") -> Json:
    query = f'SELECT max("{field}") FROM "health" {WHERE} {EACH_INTERVAL}, "service", "instance" fill(null)'
    return graph(title, about, {PROCESS: query}, unit=unit, min=0)


def now(title: str, about: str, selection: str, look: Json) -> Json:
    """Silence is never shown as health."""
    query = f'SELECT {selection} FROM "health" {LATELY}'
    return stat(title, f"{about} Over the last 30 s.", query, noValue="no data", **look)


NOW = [
    now(
        "Services",
        "Whether every process that reports was ready. One that is down does not report: see Readiness.",
        'min("ready")',
        words({"0": "red", "1": "green"}, {"0": "not ready", "1": "ready"}),
    ),
    now(
        "Timers and policies",
        "They wait while keystate is blind, and for a grace after.",
        'max("blind")',
        words({"0": "green", "1": "red"}, {"0": "running", "1": "blind"}),
    ),
    now(
        "Oldest undelivered action",
        "How long it has waited for its channel.",
        'max("oldest_undelivered")',
        {"unit": "s", **steps("green", (30, "orange"), (300, "red"))},
    ),
    now(
        "Refused rules",
        "Scopes whose latest edit is invalid. Their last good rules still run.",
        'max("refused_scopes")',
        steps("green", (1, "red")),
    ),
]
READINESS = timeline(
    "Readiness",
    "Silent means that the process, or InfluxDB, was down.",
    PROCESS,
    f'SELECT min("ready") FROM "health" {WHERE} {EACH_INTERVAL}, "service", "instance" fill(-1)',
    **words({"1": "green", "0": "red", "-1": "#8e8e8e"}, {"1": "ready", "0": "not ready", "-1": "silent"}),
)
FLOW = [
    by_process("Lag", "Messages that wait for each process.", "lag"),
    by_process("Clock delay", "How far the engine's clock is behind the real one.", "delay", "s"),
    by_process("Messages a second", "What each process handled.", "rate"),
]
LOAD = [
    by_process("Live runs", "Held by each engine.", "live_runs"),
    by_process("Oldest undelivered action", "It rises while a channel is down.", "oldest_undelivered", "s"),
    by_process("Blindness", "1 while keystate could not receive or act, and in the grace after.", "blind"),
]
REJECTED = table(
    "Rejected events",
    "Events that could not be taken. `keystate rejected list` shows them whole.",
    f'SELECT "claimed_scope" AS "scope", "run", "source", "reason" FROM "rejected" {WHERE} '
    "ORDER BY time DESC LIMIT 100",
    {"reason": {"custom.minWidth": 500}},
)

PIPELINE = dashboard(
    "pipeline",
    "Pipeline health",
    "Whether keystate itself keeps up.",
    [(4, NOW), (7, [READINESS]), (8, FLOW), (8, LOAD), (8, [REJECTED])],
)
