"""One run: its states over time, its scores, and the actions taken."""

from scripts.dashboards.parts import (
    LINKED,
    annotation,
    colored,
    dashboard,
    graph,
    table,
    text_box,
    time_span,
    timeline,
    where,
    words,
)

WHERE = where("scope", "run")
STATUSES = words(
    {
        "pending": "#8e8e8e",
        "healthy": "green",
        "degraded": "yellow",
        "failed": "red",
        "stale": "purple",
        "missing": "dark-orange",
        "skipped": "light-blue",
    }
)
WIDE = {"reason": {"custom.minWidth": 500}}
NEARBY = where("scope", "run", time="time >= ${__from}ms - 7d AND time <= ${__to}ms + 7d")

SPAN = time_span(
    "Zoom to this run",
    "Click to set the time range from the run's start to its latest change of status or score. "
    "It searches 7 days before and after the current range.",
    f'SELECT first("run") AS "run" FROM "run_status" {NEARBY}',
    f'SELECT last("run") AS "run" FROM "run_status", "run_score" {NEARBY}',
    {
        "title": "Zoom to this run",
        "url": "/d/keystate-run?var-scope=${scope:percentencode}&var-run=${run:percentencode}"
        "&from=${__data.fields.from.numeric}&to=${__data.fields.to.numeric}",
    },
)
RECENT = table(
    "Choose a run",
    "The latest runs that started in the time range. Click one, or type a scope and a run id above.",
    f'SELECT "scope", "run" FROM "run_status" {where()} AND "status" = \'started\' ORDER BY time DESC LIMIT 100',
    LINKED,
)
STATES = timeline(
    "States",
    "Each state's status, from its first change in the time range.",
    "$tag_state",
    f'SELECT "status" FROM "evaluation" {WHERE} GROUP BY "state"',
    **STATUSES,
)
STAGES = timeline(
    "Stages",
    "When each stage started, and was done or skipped.",
    "$tag_stage",
    f'SELECT "status" FROM "stage" {WHERE} GROUP BY "stage"',
    **words({"started": "blue", "done": "green", "skipped": "light-blue"}),
)
SCORES = [
    graph(
        "Scores",
        "The run's score and those of its stages.",
        {
            "whole run": f'SELECT "score" FROM "run_score" {WHERE}',
            "$tag_stage": f'SELECT "score" FROM "stage_score" {WHERE} GROUP BY "stage"',
        },
        draw="steps",
        colors={"whole run": "text"},
        min=0,
        max=1,
    ),
    graph(
        "Readings",
        "Numbers as the agents reported them; true is 1 and false is 0.",
        {"$tag_state": f'SELECT "value" FROM "reading" {WHERE} GROUP BY "state"'},
        draw="steps",
    ),
]
ACTIONS = table(
    "Actions",
    "What keystate did, and why.",
    f'SELECT "type", "policy", "attempt", "target", "dry_run", "reason" FROM "action" {WHERE} '
    "ORDER BY time DESC LIMIT 500",
    WIDE,
)
CHANGES = table(
    "Changes of status",
    "Every change of a state's status, with its reason.",
    f'SELECT "state", "previous", "status", "score", "reason" FROM "evaluation" {WHERE} ORDER BY time DESC LIMIT 500',
    WIDE | {"status": colored(STATUSES)},
)
MODEL_CALLS = table(
    "Model calls of the run",
    "A call without a cost has no known price.",
    f'SELECT "model", "agent", "input_tokens", "output_tokens", "cost", "duration", "failed" FROM "model_call" {WHERE} '
    "ORDER BY time DESC LIMIT 500",
)

RUN = dashboard(
    "run",
    "Run",
    "One run: its states over time, its scores, and the actions taken.",
    [
        (5, [SPAN, RECENT]),
        (9, [STATES]),
        (5, [STAGES]),
        (8, SCORES),
        (7, [ACTIONS]),
        (9, [CHANGES]),
        (8, [MODEL_CALLS]),
    ],
    variables=[text_box("scope"), text_box("run")],
    annotations=[
        annotation(
            "Actions",
            "red",
            f'SELECT "type" AS "title", "policy" AS "text", "attempt" FROM "action" {WHERE} AND "dry_run" = \'false\'',
        ),
        annotation(
            "Start, pauses and end",
            "blue",
            f'SELECT "scope" AS "title", "status" AS "text", "seq" FROM "run_status" {WHERE}',
        ),
    ],
)
