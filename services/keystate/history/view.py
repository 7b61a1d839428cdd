"""The SQLite view of runs, records and rules, as the API and the commands read it."""

import math
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from msgspec import Raw, json

from keystate import engine
from keystate.breakers import BreakerReport
from keystate.history import breakers, incidents, lists, rejections, revisions, tree
from keystate.history.calls import NO_END, CallOrder, call_page
from keystate.history.holdouts import Holdouts, holdouts
from keystate.history.lists import NeedKind, RunFilter, RunOrder, Scopes
from keystate.history.rejections import RejectedFilter
from keystate.history.rows import (
    CallPage,
    Counts,
    EffectDetail,
    EffectPage,
    IncidentDetail,
    IncidentPage,
    IncidentRun,
    NeedPage,
    RejectedGroups,
    RunPage,
    RunRow,
    ScopeDetail,
    ScopePage,
)
from keystate.history.schema import OPEN, UNSETTLED, fill_in_columns
from keystate.history.traffic import Traffic, traffic
from keystate.messages.events import RunRef
from keystate.messages.log import BreakerCommand
from keystate.messages.records import ActionRecord, RejectedRecord, RunRecord
from keystate.messages.spend import SPEND
from keystate.messages.standing import Handoff, RunStanding
from keystate.messages.times import format_time, parse_time
from keystate.rules.model import Scope

_OF_RUN = "scope = ?1 AND run = ?2"
_OF_LIFE = f"""{_OF_RUN}
    AND id >= coalesce((SELECT first_record FROM runs WHERE {_OF_RUN}), 0)
    AND id <= coalesce((SELECT last_record FROM runs WHERE {_OF_RUN}), 1 << 62)"""
# Once the engine has forgotten a run, whoever polls under its id is about to begin another: the old actions are not
# for them.
_REMEMBERED = f"""NOT EXISTS (
    SELECT 1 FROM runs WHERE {_OF_RUN} AND ended IS NOT NULL
    AND (last_record IS NOT NULL OR NOT EXISTS (SELECT 1 FROM state WHERE {_OF_RUN})))"""
_ACTIONS = f"""SELECT body FROM records INDEXED BY actions_of_run
    WHERE kind = 'action' AND {_OF_LIFE} AND seq > ?3 AND {_REMEMBERED} ORDER BY seq"""
_SHOWN_TO_A_REVIEWER = 20
_decode_action = json.Decoder(ActionRecord).decode


def connect_to_read(path: Path) -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?mode=ro"
    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)


class View:
    """Reads a database in WAL mode that a `ViewWriter` fills. Any thread may ask, and each answer is of one instant."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._idle: list[sqlite3.Connection] = []

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def standing(self, scope: str, run: str, now: int) -> RunStanding | None:
        if not run:
            return None
        with self._reading() as db:
            return _standing(db, scope, run, now, self._latest_parts(db, scope, run))

    def add_children(self, standing: RunStanding, scopes: Scopes) -> None:
        with self._reading() as db:
            tree.add_children(db, standing, scopes)

    def records(
        self, scope: str, run: str, after: int, limit: int, kinds: Collection[str] = (), most_bytes: float = math.inf
    ) -> list[tuple[int, Raw]]:
        """The records of the run's latest life, each with its `seq`. It stops once they are past `most_bytes`."""
        of_kind = f"AND kind IN ({','.join(f'?{5 + index}' for index in range(len(kinds)))})" if kinds else ""
        query = f"""SELECT seq, body FROM records INDEXED BY records_of_run
                    WHERE {_OF_LIFE} AND seq > ?3 {of_kind} ORDER BY seq LIMIT ?4"""
        with self._reading() as db:
            rows = db.execute(query, (scope, run, after, limit, *kinds))
            found, size = [], 0
            while size <= most_bytes and (row := rows.fetchone()):
                found.append((row[0], Raw(row[1])))
                size += len(row[1])
            rows.close()
        return found

    def calls(
        self, scope: str, run: str, order: CallOrder = "oldest", after: int = 0, limit: int = 100, judged: int = NO_END
    ) -> CallPage:
        with self._reading() as db:
            return call_page(db, scope, run, order, after, limit, judged)

    def actions(self, scope: str, run: str, after: int, target: str | None, limit: int) -> list[ActionRecord]:
        """With a target, the actions that reach that agent; else all that are not dry runs."""
        found: list[ActionRecord] = []
        with self._reading() as db:
            rows = db.execute(_ACTIONS, (scope, run, after))
            for (body,) in rows:
                action = _decode_action(body)
                if not action.dry_run and (target is None or action.reaches(target)):
                    found.append(action)
                    if len(found) == limit:
                        break
            rows.close()
        return found

    def deliveries(self, scope: str, run: str, limit: int) -> list[Raw]:
        """What became of the run's actions on each channel: the latest results, oldest first."""
        query = f"""SELECT body FROM deliveries WHERE {_OF_RUN}
                    AND time >= coalesce((SELECT started FROM runs WHERE {_OF_RUN}), '') ORDER BY id DESC LIMIT ?3"""
        with self._reading() as db:
            return [Raw(body) for (body,) in reversed(db.execute(query, (scope, run, limit)).fetchall())]

    def runs(self, wanted: RunFilter, order: RunOrder = "risk", limit: int = 50, offset: int = 0) -> RunPage:
        with self._reading() as db:
            page = lists.runs(db, wanted, order, limit, offset)
            for row in page.runs:
                spent = _counters(db, row)
                for name in SPEND:
                    setattr(row, name, spent.get(name))
        return page

    def needs(self, scopes: Scopes, limit: int = 50, offset: int = 0, kind: NeedKind | None = None) -> NeedPage:
        with self._reading() as db:
            page = lists.needs(db, scopes, kind, limit, offset)
            for need in page.needs:
                need.owner, need.runbook = _responsible(revisions.last_rules(db, need.scope), need.name)
        return page

    def incidents(self, scopes: Scopes, run: str | None = None, limit: int = 50, offset: int = 0) -> IncidentPage:
        with self._reading() as db:
            return incidents.incidents(db, scopes, run, limit, offset)

    def incident(self, name: str, scopes: Scopes, limit: int = 50, offset: int = 0) -> IncidentDetail | None:
        with self._reading() as db:
            return incidents.incident(db, name, scopes, limit, offset)

    def incident_runs(self, name: str, among: Sequence[str] | None) -> tuple[str | None, list[IncidentRun]]:
        """The incident's scope, and the runs that are in it now."""
        with self._reading() as db:
            return incidents.scope_of(db, name), incidents.members(db, name, among)

    def effects(
        self,
        scopes: Scopes,
        run: str | None,
        statuses: Collection[str] | None,
        now: int,
        limit: int,
        offset: int,
        name: str | None = None,
        key: str | None = None,
    ) -> EffectPage:
        standings: dict[tuple[str, str], RunStanding | None] = {}
        with self._reading() as db:
            page = lists.effects(db, scopes, run, statuses, limit, offset, name, key)
            for row in page.effects:
                row.owner, _ = _responsible(revisions.last_rules(db, row.scope), row.name)
                if row.status in OPEN:
                    if (row.scope, row.run) not in standings:
                        parts = stored_parts(db, row.scope, row.run)
                        standings[row.scope, row.run] = _standing(db, row.scope, row.run, now, parts)
                    standing = standings[row.scope, row.run]
                    row.detail = standing.effects.get(row.effect) if standing else None
        return page

    def effect(self, scope: str, run: str, effect: str, now: int, judged: int = NO_END) -> EffectDetail | None:
        with self._reading() as db:
            of_run = _standing(db, scope, run, now, self._latest_parts(db, scope, run))
            if of_run is None or (own := of_run.effects.get(effect)) is None:
                return None
            planned_at = parse_time(own.planned_at or own.since)
            calls = call_page(db, scope, run, "newest", 0, _SHOWN_TO_A_REVIEWER, judged, planned_at)
            others = EffectPage(effects=[], total=0)
            if own.name and own.key:
                others = lists.same_key(db, scope, run, effect, own.name, own.key, _SHOWN_TO_A_REVIEWER)
        return EffectDetail(
            scope=scope,
            run=run,
            effect=effect,
            standing=own,
            open_challenges=[challenge for challenge in of_run.challenges if challenge.is_open],
            calls=calls.calls[::-1],
            more_calls=calls.next is not None,
            same_key=others.effects,
            same_key_total=others.total,
        )

    def stored_effect(self, scope: str, run: str, effect: str) -> engine.EffectData | None:
        """None once the engine has forgotten its run."""
        stored = self._part(scope, run, f"effect/{effect}")
        return engine.read_effect(stored) if stored else None

    def effects_with_key(self, scope: str, name: str, key: str) -> list[tuple[str, str]]:
        """The run and id of each effect that was sent, or may have been, with this `once_per` key."""
        query = f"""SELECT run, effect FROM effects INDEXED BY effects_by_key
                    WHERE key = ? AND scope = ? AND name = ? AND status IN {("confirmed", *UNSETTLED)}"""
        with self._reading() as db:
            return db.execute(query, (key, scope, name)).fetchall()

    def handoff(self, scope: str, run: str, edge: str) -> Handoff | None:
        stored = self._part(scope, run, f"handoff/{edge}")
        return engine.read_handoff(stored) if stored else None

    def effect_name(self, scope: str, run: str, effect: str) -> str | None:
        """The name under which an effect was planned."""
        with self._reading() as db:
            row = db.execute(f"SELECT name FROM effects WHERE {_OF_RUN} AND effect = ?3", (scope, run, effect))
            return next((name for (name,) in row.fetchall()), None)

    def decisions(self, reviewer: str, since: int, scope: str | None = None, name: str | None = None) -> int:
        """How many of the reviewer's decisions have counted since then: in all, or in one scope or kind of effect."""
        query = """SELECT count(*) FROM decisions WHERE reviewer = ?1 AND time > ?2
                   AND (?3 IS NULL OR scope = ?3) AND (?4 IS NULL OR name = ?4)"""
        with self._reading() as db:
            return int(db.execute(query, (reviewer, format_time(max(0, since)), scope, name)).fetchone()[0])

    def rejected(self, wanted: RejectedFilter, limit: int = 50, offset: int = 0) -> tuple[list[RejectedRecord], int]:
        """A page of `rejected` records, newest first, and how many there are."""
        with self._reading() as db:
            return rejections.records(db, wanted, limit, offset)

    def rejected_groups(self, wanted: RejectedFilter, limit: int, offset: int, *, unscoped: bool) -> RejectedGroups:
        with self._reading() as db:
            page = rejections.groups(db, wanted, limit, offset)
            page.unscoped = rejections.count_unscoped(db) if unscoped else 0
        return page

    def counts(self) -> dict[str, Counts]:
        with self._reading() as db:
            return lists.counts(db)

    def breakers(self, among: Scopes, now: int) -> list[BreakerReport]:
        with self._reading() as db:
            return breakers.breakers(db, among, now)

    def breaker_after(self, command: BreakerCommand, now: int) -> BreakerReport | None:
        with self._reading() as db:
            return breakers.breaker_after(db, command, now)

    def traffic(self, among: Scopes, window: int, now: int) -> Traffic:
        with self._reading() as db:
            return traffic(db, among, window, now)

    def holdouts(self, scope: str) -> Holdouts | None:
        with self._reading() as db:
            return holdouts(db, scope)

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        """For a runtime that keeps tables of its own beside the view's."""
        return self._reading()

    def scopes(self, among: Scopes = None) -> ScopePage:
        with self._reading() as db:
            return revisions.scopes(db, among)

    def scope(self, scope: str) -> ScopeDetail | None:
        with self._reading() as db:
            return revisions.scope_detail(db, scope)

    def _part(self, scope: str, run: str, part: str) -> bytes | None:
        with self._reading() as db:
            rows = db.execute(f"SELECT value FROM state WHERE {_OF_RUN} AND part = ?3", (scope, run, part)).fetchall()
        return rows[0][0] if rows else None

    def _latest_parts(self, db: sqlite3.Connection, scope: str, run: str) -> dict[str, bytes]:
        """It makes the first query of its transaction."""
        parts = stored_parts(db, scope, run)
        if engine.RUN in parts:
            parts[engine.RUN] = engine.caught_up(scope, run, parts[engine.RUN], stored_parts(db, "", ""))
        return parts

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            db = self._idle.pop()
        except IndexError:
            db = connect_to_read(self.path)
            fill_in_columns(db)
        db.execute("BEGIN")
        try:
            yield db
        finally:
            db.rollback()
            self._idle.append(db)


def stored_parts(db: sqlite3.Connection, scope: str, run: str) -> dict[str, bytes]:
    query = f"SELECT part, value FROM state WHERE {_OF_RUN} AND part NOT GLOB 'handoff/*'"  # A payload can be large.
    stored = db.execute(query, (scope, run)).fetchall()
    return {part: value for part, value in stored if engine.describes(part)}


def _standing(db: sqlite3.Connection, scope: str, run: str, now: int, parts: dict[str, bytes]) -> RunStanding | None:
    rules = revisions.last_rules(db, scope)
    if rules is None:
        return None
    columns = "end_seq, last_record, verdicts, parent_scope, parent_run"
    row = db.execute(f"SELECT {columns} FROM runs WHERE {_OF_RUN}", (scope, run)).fetchone()
    end_seq, last_record, verdicts, parent_scope, parent_run = row or (None, None, "{}", None, None)
    end = db.execute(f"SELECT body FROM records WHERE {_OF_LIFE} AND seq = ?3", (scope, run, end_seq)).fetchone()
    # Past the last record, the state is that of a lone verdict, which must not hide the run that it judges.
    parts = parts if last_record is None else {}
    ended = json.decode(end[0], type=RunRecord) if end else None
    standing = engine.describe(rules, run, parts, now, ended=ended, verdicts=json.decode(verdicts))
    if standing and parent_scope and parent_run:
        standing.parent = RunRef(scope=parent_scope, run=parent_run)
    return standing


def _counters(db: sqlite3.Connection, row: RunRow) -> Mapping[str, object]:
    if row.ended:
        query = f"""SELECT json_extract(CAST(body AS TEXT), '$.summary') FROM records
                    WHERE {_OF_LIFE} AND seq = (SELECT end_seq FROM runs WHERE {_OF_RUN})"""
        (summary,) = db.execute(query, (row.scope, row.run)).fetchone() or (None,)
        return json.decode(summary or "{}", type=dict[str, object])
    query = f"SELECT part, value FROM state WHERE {_OF_RUN} AND part = ?3"
    parts = dict(db.execute(query, (row.scope, row.run, engine.RUN)).fetchall())
    rules = revisions.last_rules(db, row.scope)
    standing = engine.describe(rules, row.run, parts, 0) if rules else None
    return standing.counters if standing else {}


def _responsible(rules: Scope | None, effect_name: str | None) -> tuple[str | None, str | None]:
    """The owner and the runbook: the effect's own, else its scope's."""
    if rules is None:
        return None, None
    if effect := rules.effects.get(effect_name or ""):
        return effect.owner or rules.owner, effect.runbook or rules.runbook
    return rules.owner, rules.runbook
