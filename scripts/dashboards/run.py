"""One run: its states over time, its scores, and the actions taken."""

from scripts.dashboards.parts import annotation, colored, dashboard, graph, table, timeline, variable, where, words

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
    "Each with its reason.",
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
    [(9, [STATES]), (5, [STAGES]), (8, SCORES), (7, [ACTIONS]), (9, [CHANGES]), (8, [MODEL_CALLS])],
    variables=[
        variable("scope", 'SHOW TAG VALUES FROM "run_status" WITH KEY = "scope"', several=False),
        variable("run", f'SELECT "run" FROM "run_score" {where("scope")} ORDER BY time DESC LIMIT 5000', several=False),
    ],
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
