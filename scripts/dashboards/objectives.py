"""End-to-end objectives, and each hop as its owner and its callers see it."""

from scripts.dashboards.parts import EACH_INTERVAL, colored, dashboard, graph, steps, table, variable, where, words

# With one selector, InfluxDB takes the other fields from that same point: a window that has emptied shows no ratio.
STANDING = 'last("status") AS "status", "target", "attained", "budget_left" AS "budget left", "runs", "bad", "alerting"'
SHARE = {"unit": "percentunit", "decimals": 2}
COLUMNS = {
    "status": colored(words({"met": "green", "missed": "red", "no data": "text"})),
    "target": SHARE,
    "attained": SHARE,
    "budget left": colored({"unit": "percentunit", "decimals": 0, **steps("red", (0, "orange"), (0.25, "green"))}),
    "alerting": colored(words({"0": "text", "1": "red"}, {"0": "no", "1": "paged"})),
}

WORKFLOWS = table(
    "Workflows",
    "Each objective at the end of the time range, measured over its own window.",
    f'SELECT {STANDING}, "window", "unattributed" AS "bad, with no hop at fault" FROM "objective" {where("scope")} '
    'GROUP BY "scope", "owner"',
    COLUMNS,
    timed=False,
)
OWNED = table(
    "Hops by owner",
    "Select your team under Owner to see your hops and who calls them.",
    f'SELECT {STANDING}, "callers" FROM "hop" {where("scope", "owner")} GROUP BY "owner", "scope", "hop"',
    COLUMNS,
    timed=False,
)
CALLED = table(
    "Hops by caller",
    "Select your agent under Caller to see the hops that it calls and who owns them.",
    f'SELECT {STANDING} FROM "hop_call" {where("scope", "caller")} GROUP BY "caller", "scope", "hop", "owner"',
    COLUMNS,
    timed=False,
)
BUDGET = graph(
    "Budget left",
    "The share of the error budget that is left. Below zero, it is overspent.",
    {
        "$tag_scope": f'SELECT last("budget_left") FROM "objective" {where("scope")} {EACH_INTERVAL}, '
        '"scope" fill(null)',
        "$tag_scope: $tag_hop": f'SELECT last("budget_left") FROM "hop" {where("scope", "owner")} {EACH_INTERVAL}, '
        '"scope", "hop" fill(null)',
    },
    unit="percentunit",
)
BURN = graph(
    "Burn rate of the workflow",
    "Measured over the long window of each alert. "
    "At a rate of 1, the budget runs out exactly at the end of the objective's window.",
    {
        "$tag_scope $tag_windows": f'SELECT max("long") FROM "burn" {where("scope")} AND "hop" = \'-\' '
        f'{EACH_INTERVAL}, "scope", "windows" fill(null)'
    },
    min=0,
)
ALERTS = table(
    "Burn alerts",
    "An alert fires when both of its windows burn faster than the threshold. The hop `-` is the whole workflow.",
    f'SELECT last("firing") AS "firing", "long", "short", "threshold" FROM "burn" {where("scope")} '
    'GROUP BY "scope", "hop", "windows"',
    {"firing": colored(words({"0": "text", "1": "red"}, {"0": "no", "1": "firing"}))},
    timed=False,
)

OBJECTIVES = dashboard(
    "objectives",
    "Objectives",
    "End-to-end objectives, and each hop as its owner and its callers see it.",
    [(5, [WORKFLOWS]), (8, [OWNED]), (8, [CALLED]), (8, [BUDGET, BURN]), (8, [ALERTS])],
    variables=[
        variable("scope", 'SHOW TAG VALUES FROM "objective" WITH KEY = "scope"'),
        variable("owner", 'SHOW TAG VALUES FROM "hop" WITH KEY = "owner"'),
        variable("caller", 'SHOW TAG VALUES FROM "hop_call" WITH KEY = "caller"'),
    ],
    since="6h",
)
