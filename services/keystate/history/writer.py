"""Keeps the view's tables in step with what the engine gives. The caller owns the transaction."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from keystate.history import incidents, rejections
from keystate.history.calls import StoredCall, add_calls, ignore_calls
from keystate.history.rows import RefusedEdit
from keystate.messages.log import RulesEntry
from keystate.messages.records import (
    ActionRecord,
    ChildRecord,
    EffectRecord,
    GateRecord,
    PinnedRecord,
    Record,
    RejectedRecord,
    ReliabilityRecord,
    RunRecord,
    VerdictRecord,
    WaitRecord,
    encode_record,
)
from keystate.messages.times import format_time

Change = tuple[tuple[str, str, str], bytes | None]

_ADD_RECORD = "INSERT INTO records (scope, run, seq, kind, time, body) VALUES (?, ?, ?, ?, ?, ?)"
_PUT_STATE = "INSERT INTO state VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
_DROP_STATE = "DELETE FROM state WHERE scope = ? AND run = ? AND part = ?"
_LATEST_FIRST = "(SELECT max(id) FROM records INDEXED BY records_of_run WHERE scope = ?1 AND run = ?2 AND seq = 1)"
_START_RUN = f"""
    INSERT OR REPLACE INTO runs (scope, run, started, first_record) VALUES (?1, ?2, ?3, coalesce({_LATEST_FIRST}, 0))"""
_START_AGAIN = """
    INSERT INTO runs (scope, run, started, attempt) VALUES (?1, ?2, ?3, ?4)
    ON CONFLICT DO UPDATE SET attempt = ?4, status = 'live', ended = NULL, outcome = NULL, verified = NULL,
        end_seq = NULL, score = NULL, risk = 'low', causes = '[]', claimed_by = NULL, reason = NULL, verdicts = '{}'"""
_SCORE_RUN = """
    INSERT INTO runs (scope, run, score, risk, causes) VALUES (?1, ?2, ?3, ?4, ?5)
    ON CONFLICT DO UPDATE SET score = ?3, risk = ?4, causes = ?5"""
# Several policies can take over in one pause.
_ADD_REASON = """
    UPDATE runs SET reason = coalesce(reason || ' Then: ', '') || ?3
    WHERE scope = ?1 AND run = ?2 AND (reason IS NULL OR (length(reason) < 1000 AND NOT instr(reason, ?3)))"""
_PUT_EFFECT = """
    INSERT INTO effects VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, iif(?10 IS NULL, NULL, ?8), ?9, ?10, ?11)
    ON CONFLICT DO UPDATE SET
        name = coalesce(?4, name), status = ?5, since = ?6, reason = ?7, intent_hash = coalesce(?9, intent_hash),
        planned_by = iif(?10 IS NULL, planned_by, ?8), intent = coalesce(?10, intent), key = ?11"""
_ADD_DECISION = """
    INSERT INTO decisions
    VALUES (?1, ?2, ?3, (SELECT name FROM effects WHERE scope = ?3 AND run = ?4 AND effect = ?5))"""


class ViewWriter:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def write_state(self, changes: Sequence[Change]) -> None:
        """Takes what `Partition.take_changes` gives: each key at most once."""
        self._db.executemany(_PUT_STATE, [(*key, value) for key, value in changes if value is not None])
        if dropped := [key for key, value in changes if value is None]:
            self._db.executemany(_DROP_STATE, dropped)

    def write_records(self, records: Sequence[Record]) -> None:
        """Takes each record once, and those of a run in their order."""
        for stretch in _within_one_life(records):
            rows = [(r.scope, r.run, r.seq, r.__struct_config__.tag, r.time, encode_record(r)) for r in stretch]
            self._db.executemany(_ADD_RECORD, rows)
            self._summarise(stretch)
        if rejected := [record for record in records if type(record) is RejectedRecord]:
            rejections.index_latest(self._db, rejected)

    def write_calls(self, calls: Iterable[StoredCall] = (), ignored: Iterable[StoredCall] = ()) -> None:
        add_calls(self._db, calls)
        ignore_calls(self._db, ignored)

    def write_deliveries(self, results: Iterable[tuple[str | None, str | None, str, bytes]]) -> None:
        """Takes the scope, run, time and JSON of each of the executor's results."""
        self._db.executemany("INSERT INTO deliveries VALUES (NULL, ?, ?, ?, ?)", results)

    def write_rules(self, entry: RulesEntry, revision: str | None) -> None:
        """Adds to the scope's history, unless the entry repeats its latest revision or is older than that."""
        time, patterns = format_time(entry.received), _json(entry.patterns or {})
        latest = self._db.execute(
            "SELECT time, text, patterns FROM revisions WHERE scope = ? ORDER BY id DESC LIMIT 1", (entry.scope,)
        ).fetchone()
        if latest is None or (time >= latest[0] and (entry.text, patterns) != latest[1:]):
            self._db.execute(
                "INSERT INTO revisions VALUES (NULL, ?, ?, ?, ?, ?)",
                (entry.scope, time, revision, entry.text, patterns),
            )

    def write_refused(self, edits: Iterable[RefusedEdit]) -> None:
        """Takes all the edits that stand refused now. Any other has been replaced."""
        query = "SELECT source, scope, errors, id FROM refused_edits WHERE standing"
        known = {(source, scope, errors): row for source, scope, errors, row in self._db.execute(query)}
        for edit in edits:
            errors = _json(edit.errors)
            if known.pop((edit.source, edit.scope, errors), None) is None:
                self._db.execute(
                    "INSERT INTO refused_edits VALUES (NULL, ?, ?, ?, ?, 1)",
                    (edit.source, edit.scope, edit.time, errors),
                )
        self._db.executemany("UPDATE refused_edits SET standing = 0 WHERE id = ?", [(row,) for row in known.values()])

    def _summarise(self, records: Sequence[Record]) -> None:
        scored: dict[tuple[str | None, str | None], ReliabilityRecord] = {}
        for record in records:
            if type(record) is ReliabilityRecord:
                scored[record.scope, record.run] = record
            elif type(record) is RunRecord:
                if record.status == "started":
                    scored.pop((record.scope, record.run), None)  # It was of the attempt before.
                self._note_run(record)
            elif type(record) is PinnedRecord:
                parent = (record.parent.scope, record.parent.run) if record.parent else (None, None)
                self._update(record, "labels = ?, parent_scope = ?, parent_run = ?", _json(record.labels), *parent)
            elif type(record) is WaitRecord:
                self._update(record, "waiting = ?", record.waiting)
            elif type(record) is ActionRecord:
                self._note_action(record)
            elif type(record) is EffectRecord:
                self._note_effect(record)
            elif type(record) is GateRecord:
                self._note_gate(record)
            elif type(record) is VerdictRecord:
                self._update(record, "verdicts = json_patch(verdicts, ?)", _json({record.judge: record.passed}))
            if record.seq == 1 and type(record) in (VerdictRecord, ChildRecord):
                self._close_life(record)
        self._db.executemany(_SCORE_RUN, [(r.scope, r.run, r.score, r.risk, _json(r.causes)) for r in scored.values()])

    def _note_run(self, record: RunRecord) -> None:
        match record.status:
            case "started" if record.attempt > 1:
                self._db.execute(_START_AGAIN, (record.scope, record.run, record.time, record.attempt))
            case "started":
                self._db.execute(_START_RUN, (record.scope, record.run, record.time))
                self._db.execute("DELETE FROM effects WHERE scope = ? AND run = ?", (record.scope, record.run))
            case "paused" if record.by_parent:
                self._update(record, "status = 'paused'")
            case "paused":
                # A takeover's action comes first, and its reason tells more.
                paused = "status = 'paused', waiting_since = ?, reason = coalesce(reason, ?)"
                self._update(record, paused, record.time, record.note or record.reason)
            case "claimed":
                self._update(record, "claimed_by = ?", record.agent or "an operator")
            case "released":
                self._update(record, "claimed_by = NULL")
            case "resumed":
                self._update(record, "status = 'live', waiting_since = NULL, claimed_by = NULL, reason = NULL")
            case "ended":
                self._update(
                    record,
                    "status = 'ended', waiting_since = NULL, waiting = 0, "
                    "ended = ?, outcome = ?, verified = ?, end_seq = ?",
                    *(record.time, record.outcome, record.verified, record.seq),
                )

    def _note_action(self, record: ActionRecord) -> None:
        incidents.note_action(self._db, record)
        if record.type == "takeover" and not record.dry_run:
            self._db.execute(_ADD_REASON, (record.scope, record.run, record.reason))
        elif record.policy is None and record.command == "quarantined":
            self._db.execute(
                "UPDATE runs SET status = 'quarantined', waiting_since = ?, reason = ?"
                " WHERE scope = ? AND run = ? AND ended IS NULL",
                (record.time, record.reason, record.scope, record.run),
            )

    def _note_effect(self, r: EffectRecord) -> None:
        intent = None if r.intent is None else _json(r.intent)
        row = (r.scope, r.run, r.effect, r.name, r.status, r.time, r.reason, r.agent, r.intent_hash, intent)
        self._db.execute(_PUT_EFFECT, (*row, r.key))

    def _note_gate(self, record: GateRecord) -> None:
        if record.review and record.allowed and not record.replayed:
            self._db.execute(_ADD_DECISION, (record.review.agent, record.time, record.scope, record.run, record.effect))

    def _close_life(self, record: Record) -> None:
        """For a record that counts from 1 again without starting a run."""
        self._db.execute(
            f"UPDATE runs SET last_record = coalesce(last_record, {_LATEST_FIRST} - 1) WHERE scope = ?1 AND run = ?2",
            (record.scope, record.run),
        )

    def _update(self, record: Record, assignments: str, *values: Any) -> None:
        self._db.execute(
            f"UPDATE runs SET {assignments} WHERE scope = ? AND run = ?", (*values, record.scope, record.run)
        )


def _within_one_life(records: Sequence[Record]) -> Iterator[Sequence[Record]]:
    """Cuts the records wherever a run id begins another life, so that each stretch holds one life of each id."""
    start = 0
    seen: set[tuple[str | None, str | None]] = set()
    for index, record in enumerate(records):
        run = record.scope, record.run
        if record.seq == 1 and run in seen:
            yield records[start:index]
            start, seen = index, set()
        seen.add(run)
    if records:
        yield records[start:]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
