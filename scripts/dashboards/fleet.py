"""All runs: risk, causes and actions."""

from scripts.dashboards.parts import (
    EACH_INTERVAL,
    LINKED,
    dashboard,
    graph,
    ranking,
    stat,
    steps,
    table,
    variable,
    where,
)

WHERE = where("scope")
LIVE = f"{WHERE} AND \"dry_run\" = 'false'"
RUNS = 'count(distinct("run"))'

TOTALS = [
    stat(
        "Runs started",
        "Runs that started in the time range.",
        f'SELECT count("seq") FROM "run_status" {WHERE} AND "status" = \'started\'',
    ),
    stat(
        "Runs ended",
        "Runs that ended in the time range, with any outcome.",
        f'SELECT count("seq") FROM "ended_run" {WHERE}',
    ),
    stat(
        "Verified",
        "The share of ended runs that reported success and whose states confirm it.",
        f'SELECT mean("verified") FROM "ended_run" {WHERE}',
        unit="percentunit",
        noValue="no data",
    ),
    stat(
        "Unverified successes",
        "The agent reported success, but the run's states, effects or open challenges do not support that.",
        f'SELECT count("seq") - sum("verified") FROM "ended_run" {WHERE} AND "outcome" = \'success\'',
        **steps("green", (1, "orange")),
    ),
    stat(
        "Runs that turned critical",
        "Runs whose score fell below the scope's critical threshold.",
        f'SELECT {RUNS} FROM "run_score" {WHERE} AND "risk" = \'critical\'',
        **steps("green", (1, "red")),
    ),
    stat(
        "Takeovers",
        "How often a policy paused a run and paged people.",
        f'SELECT count("id") FROM "action" {LIVE} AND "type" = \'takeover\'',
        **steps("green", (1, "red")),
    ),
]
RISK = [
    graph(
        "Runs by risk",
        "Runs whose score or causes changed in each interval, grouped by their risk after the change.",
        {"$tag_risk": f'SELECT {RUNS} FROM "run_score" {WHERE} {EACH_INTERVAL}, "risk" fill(0)'},
        draw="bars",
        colors={"low": "green", "elevated": "orange", "critical": "red"},
        decimals=0,
    ),
    graph(
        "Actions by tier",
        "Tier 0 is an alert, 1 a retry, 2 a downgrade, and 3 a takeover or abort. Dry runs are left out.",
        {"tier $tag_tier": f'SELECT count("id") FROM "action" {LIVE} {EACH_INTERVAL}, "tier" fill(0)'},
        draw="bars",
        colors={"tier 0": "blue", "tier 1": "yellow", "tier 2": "orange", "tier 3": "red"},
        decimals=0,
    ),
]
CAUSES = [
    ranking(
        "Causes",
        "The number of runs in which each state was the root cause: it was unhealthy, and its dependencies were not.",
        "$tag_scope: $tag_state",
        f'SELECT {RUNS} FROM "cause" {WHERE} GROUP BY "scope", "state"',
    ),
    ranking(
        "Policies that fired",
        "How often each policy and built-in alert fired.",
        "$tag_scope: $tag_policy",
        f'SELECT count("id") FROM "action" {LIVE} GROUP BY "scope", "policy"',
        **steps("blue"),
    ),
    ranking(
        "How policies were resolved",
        "Whether the run recovered, a person resumed it anyway (excused), or it ended first.",
        "$tag_policy: $tag_result",
        f'SELECT count("seq") FROM "resolved" {LIVE} GROUP BY "policy", "result"',
        **steps("purple"),
    ),
]
OUTCOMES = [
    graph(
        "Ended runs",
        "Runs that ended in each interval, by outcome.",
        {"$tag_outcome": f'SELECT count("seq") FROM "ended_run" {WHERE} {EACH_INTERVAL}, "outcome" fill(0)'},
        draw="bars",
        colors={"success": "green", "failure": "red", "abandoned": "purple", "aborted": "orange"},
        decimals=0,
    ),
    graph(
        "Lowest score by stage",
        "The lowest score of each stage, across all runs, in each interval.",
        {
            "$tag_scope: $tag_stage": f'SELECT min("score") FROM "stage_score" {WHERE} {EACH_INTERVAL}, '
            '"scope", "stage" fill(null)'
        },
        min=0,
        max=1,
    ),
]
SPEND_TOTALS = [
    stat(
        "Cost of ended runs",
        "The cost of their steps and model calls. Calls with no known price are not included.",
        f'SELECT sum("cost") FROM "ended_run" {WHERE}',
        decimals=2,
    ),
    stat(
        "Tokens",
        "Input and output tokens of ended runs.",
        f'SELECT sum("tokens") FROM "ended_run" {WHERE}',
        unit="short",
    ),
    stat(
        "Model calls",
        "Model calls made by ended runs.",
        f'SELECT sum("model_calls") FROM "ended_run" {WHERE}',
        unit="short",
    ),
    stat(
        "Unpriced model calls",
        "Calls of ended runs whose price is unknown. They are missing from every cost here.",
        f'SELECT sum("unpriced") FROM "ended_run" {WHERE}',
        **steps("green", (1, "orange")),
    ),
]
SPEND = [
    graph(
        "Cost by outcome",
        "The cost of the runs that ended in each interval.",
        {"$tag_outcome": f'SELECT sum("cost") FROM "ended_run" {WHERE} {EACH_INTERVAL}, "outcome" fill(0)'},
        draw="bars",
        colors={"success": "green", "failure": "red", "abandoned": "purple", "aborted": "orange"},
    ),
    graph(
        "Cost of model calls",
        "Includes live runs. A call that was reported twice counts twice.",
        {"$tag_scope": f'SELECT sum("cost") FROM "model_call" {WHERE} {EACH_INTERVAL}, "scope" fill(0)'},
        draw="bars",
    ),
    table(
        "Costliest runs",
        "Ended runs only. Click a run to open it.",
        f'SELECT top("cost", 20) AS "cost", "scope", "run", "outcome", "tokens" FROM "ended_run" {WHERE}',
        LINKED,
    ),
]
AT_RISK = table(
    "Latest runs at risk",
    "Changes of score at elevated or critical risk. Click a run to open it.",
    f'SELECT "scope", "run", "risk", "score", "causes" FROM "run_score" {WHERE} AND "risk" != \'low\' '
    "ORDER BY time DESC LIMIT 100",
    LINKED,
)
ACTIONS = table(
    "Latest actions",
    "Click a run to open it.",
    f'SELECT "scope", "run", "type", "policy", "target", "reason" FROM "action" {LIVE} ORDER BY time DESC LIMIT 100',
    LINKED | {"reason": {"custom.minWidth": 500}},
)
REFUSALS = table(
    "Refused at a gate",
    "Handoffs, effects and approvals that were not allowed.",
    f'SELECT "scope", "run", "gate", "subject", "agent", "reasons" FROM "gate" {WHERE} AND "allowed" = 0 '
    "ORDER BY time DESC LIMIT 100",
    LINKED | {"reasons": {"custom.minWidth": 500}},
)

FLEET = dashboard(
    "fleet",
    "Fleet",
    "All runs: their risk, its causes, and what keystate did.",
    [
        (4, TOTALS),
        (8, RISK),
        (8, CAUSES),
        (8, [AT_RISK]),
        (8, [ACTIONS]),
        (8, OUTCOMES),
        (4, SPEND_TOTALS),
        (8, SPEND),
        (7, [REFUSALS]),
    ],
    variables=[variable("scope", 'SHOW TAG VALUES FROM "run_status" WITH KEY = "scope"')],
)
