"""The tables of the view. Times are text, as in records, so they sort."""

import sqlite3

UNSETTLED = ("sent", "unknown", "reconciling", "human_review")
OPEN = ("planned", "authorized", *UNSETTLED)

VIEW_SCHEMA = """
-- The engine's own key-value state. Its values are opaque here.
CREATE TABLE state (
    scope TEXT NOT NULL, run TEXT NOT NULL, part TEXT NOT NULL, value BLOB NOT NULL,
    PRIMARY KEY (scope, run, part)
);

-- AUTOINCREMENT, because readers keep cursors: an id must not come again after retention has emptied the table.
CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    scope TEXT, run TEXT, seq INTEGER, kind TEXT NOT NULL, time TEXT NOT NULL, body BLOB NOT NULL
);
CREATE INDEX records_of_run ON records (scope, run, seq) WHERE seq IS NOT NULL;
CREATE INDEX actions_of_run ON records (scope, run, seq) WHERE kind = 'action';
CREATE INDEX first_records ON records (id) WHERE seq = 1;
CREATE INDEX rejections ON records (id) WHERE kind = 'rejected';

-- The latest life of each run id. Its records are those from first_record to last_record, which is null until a
-- verdict for the forgotten id starts counting from 1 again.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    scope TEXT NOT NULL, run TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'live', started TEXT, ended TEXT,
    score REAL, risk TEXT NOT NULL DEFAULT 'low', causes TEXT NOT NULL DEFAULT '[]',
    outcome TEXT, verified INTEGER, waiting_since TEXT, claimed_by TEXT, reason TEXT,
    first_record INTEGER NOT NULL DEFAULT 0, last_record INTEGER, end_seq INTEGER,
    verdicts TEXT NOT NULL DEFAULT '{}', labels TEXT NOT NULL DEFAULT '{}',
    -- Orders runs by risk and then score, with all that have ended at 100.
    calm REAL AS (
        CASE WHEN ended IS NOT NULL THEN 100
        ELSE CASE risk WHEN 'critical' THEN 0 WHEN 'elevated' THEN 10 ELSE 20 END + coalesce(score, 2) END
    ) STORED,
    UNIQUE (scope, run)
);
CREATE INDEX runs_by_risk ON runs (calm, id DESC, scope, status);
CREATE INDEX runs_waiting ON runs (waiting_since) WHERE waiting_since IS NOT NULL;

CREATE TABLE effects (
    scope TEXT NOT NULL, run TEXT NOT NULL, effect TEXT NOT NULL,
    name TEXT, status TEXT NOT NULL, since TEXT NOT NULL, reason TEXT NOT NULL,
    planned_by TEXT, intent_hash TEXT, intent TEXT,
    PRIMARY KEY (scope, run, effect)
);
CREATE INDEX effects_by_status ON effects (status, since);

CREATE TABLE decisions (reviewer TEXT NOT NULL, time TEXT NOT NULL, scope TEXT NOT NULL, name TEXT);
CREATE INDEX decisions_of_reviewer ON decisions (reviewer, time);

CREATE TABLE deliveries (id INTEGER PRIMARY KEY, scope TEXT, run TEXT, time TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX deliveries_of_run ON deliveries (scope, run);

-- A revision without text is the scope's deletion.
CREATE TABLE revisions (
    id INTEGER PRIMARY KEY, scope TEXT NOT NULL, time TEXT NOT NULL, revision TEXT, text TEXT, patterns TEXT NOT NULL
);
CREATE INDEX revisions_of_scope ON revisions (scope);

CREATE TABLE refused_edits (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, scope TEXT, time TEXT NOT NULL, errors TEXT NOT NULL,
    standing INTEGER NOT NULL
);
"""

CALLS_SCHEMA = """
-- Steps and model calls. `position` orders a run's calls as the log does. The entry is `body`, or else `size` bytes
-- from `start` in that row of the embedded server's log. A size of 0 marks a call that the engine did not take.
CREATE TABLE calls (
    scope TEXT NOT NULL, run TEXT NOT NULL, position INTEGER NOT NULL, received INTEGER NOT NULL,
    size INTEGER NOT NULL, body BLOB, log_row INTEGER, start INTEGER
);
CREATE UNIQUE INDEX calls_of_run ON calls (scope, run, position);
CREATE INDEX calls_in_log ON calls (log_row, start) WHERE log_row IS NOT NULL;

-- Runs that went on for so long that their history before `kept_since` was dropped.
CREATE TABLE trimmed (scope TEXT NOT NULL, run TEXT NOT NULL, kept_since TEXT NOT NULL, PRIMARY KEY (scope, run));

-- `waiting` is a wait for a user or an approval. (`waiting_since` says that it needs an operator.)
ALTER TABLE runs ADD COLUMN waiting INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN attempt INTEGER NOT NULL DEFAULT 1;
ALTER TABLE runs ADD COLUMN parent_scope TEXT;
ALTER TABLE runs ADD COLUMN parent_run TEXT;
CREATE INDEX runs_by_parent ON runs (parent_scope, parent_run) WHERE parent_run IS NOT NULL;
"""

FLEET_SCHEMA = """
-- A run is in its incident while it has a `waiting_since`. `paused_seq` is that of its latest takeover or pause.
ALTER TABLE runs ADD COLUMN incident TEXT;
ALTER TABLE runs ADD COLUMN cause TEXT;
ALTER TABLE runs ADD COLUMN paused_seq INTEGER;
CREATE INDEX runs_by_incident ON runs (incident, waiting_since, run) WHERE incident IS NOT NULL;

-- The `rejected` records in brief, under their ids. Those with the same `likeness` differ at most in numbers.
CREATE TABLE rejected (
    id INTEGER PRIMARY KEY, likeness TEXT NOT NULL, scope TEXT, run TEXT, time TEXT NOT NULL, reason TEXT NOT NULL,
    source TEXT, size INTEGER NOT NULL, excerpt TEXT NOT NULL
);
CREATE INDEX rejected_alike ON rejected (likeness, scope, run, time);
CREATE INDEX rejected_of_run ON rejected (scope, run);

-- The key of `once_per`.
ALTER TABLE effects ADD COLUMN key TEXT;
CREATE INDEX effects_by_key ON effects (key, scope, name) WHERE key IS NOT NULL;
"""


_RUNS_OF_VERSION_1 = """
CREATE TEMP VIEW runs AS SELECT *, 0 AS waiting, 1 AS attempt, NULL AS parent_scope, NULL AS parent_run FROM main.runs
"""


def fill_in_columns(connection: sqlite3.Connection) -> None:
    """For a reader, which cannot migrate a database that no server of this release has opened yet."""
    if not connection.execute("SELECT 1 FROM pragma_table_info('runs') WHERE name = 'attempt'").fetchone():
        connection.execute(_RUNS_OF_VERSION_1)


def create_view(connection: sqlite3.Connection) -> None:
    connection.executescript(VIEW_SCHEMA + CALLS_SCHEMA + FLEET_SCHEMA)
