"""Counts ended runs against their scope's objective, and says when to page."""

from collections.abc import Iterable, Mapping

from keystate.messages.records import ActionRecord, ClearedRecord, Hop, RunRecord
from keystate.messages.times import DAY, MINUTE, parse_time
from keystate.rules.model import Objective, Scope
from keystate.slo import stored as form
from keystate.slo.counts import Counts, Tally
from keystate.slo.pages import close_pages, open_pages
from keystate.slo.report import ObjectiveReport
from keystate.slo.spending import build_report
from keystate.slo.stored import Bucket, Ledger

MAX_CALLERS = 32


class Tracker:
    """Its memory is bounded by the windows, whatever the number of runs.

    Commit `take_changes()` together with the alerts and with the position in the stream of runs: a run that is given
    twice is counted twice.
    """

    def __init__(self, stored: Iterable[tuple[str, bytes]] = ()) -> None:
        """Raises `StoredCountsError` if what was stored is damaged or from a newer version."""
        self._counts: dict[str, Counts] = {}
        self._ledgers: dict[str, Ledger] = {}
        self._changes: dict[str, Bucket | Ledger | None] = {}
        self._expired_at = 0
        for key, value in stored:
            item = form.read(key, value)
            counts = self._counts.setdefault(item.scope, Counts())
            if isinstance(item, Ledger):
                self._ledgers[item.scope] = item
            else:
                counts.buckets[item.width][item.start] = item.tally

    def count(self, scope: Scope | None, record: RunRecord) -> None:
        """Takes any run record. Only the end of a run whose scope has an objective counts."""
        if scope is None or scope.objective is None or record.summary is None:
            return
        ended_at = parse_time(record.time)
        hops = {name: hop for name, hop in record.summary.hops.items() if name in scope.objective.hops}
        counts = self._counts.setdefault(scope.name, Counts())
        for width, start in counts.add(ended_at, _tally(record, hops)):
            bucket = Bucket(scope.name, width, start, counts.buckets[width][start])
            self._changes[form.bucket_key(scope.name, width, start)] = bucket
        ledger = self._ledgers.get(scope.name)
        if ledger is None:
            ledger = Ledger(scope=scope.name, first_run=ended_at, longest=_longest(scope.objective))
            self._ledgers[scope.name] = self._changes[form.ledger_key(scope.name)] = ledger
        if _note_callers(ledger, hops, ended_at // DAY):
            self._changes[form.ledger_key(scope.name)] = ledger
        # Also here, so that a caller who is catching up on a long stream of runs stays within bounds.
        self._expire(ended_at)

    def alerts(self, scopes: Mapping[str, Scope], now: int) -> list[ActionRecord | ClearedRecord]:
        """The pages to open and close. Call it every second or so with all scopes in force, once caught up."""
        records: list[ActionRecord | ClearedRecord] = []
        for name, ledger in sorted(self._ledgers.items()):
            before = form.write(ledger)
            scope = scopes.get(name)
            report = self.report(scope, now) if scope else None
            records += close_pages(scope, report, ledger, now)
            if scope and scope.objective and report:
                ledger.longest = _longest(scope.objective)
                records += open_pages(scope, report, ledger)
            if form.write(ledger) != before:
                self._changes[form.ledger_key(name)] = ledger
        self._expire(now)
        return records

    def report(self, scope: Scope, now: int) -> ObjectiveReport | None:
        """None if the scope has no objective. It changes nothing."""
        if scope.objective is None:
            return None
        ledger = self._ledgers.get(scope.name) or Ledger(scope=scope.name, first_run=now)
        first_day = (now - scope.objective.window) // DAY
        callers = {
            hop: [name for name, day in seen.items() if day >= first_day] for hop, seen in ledger.callers.items()
        }
        counts = self._counts.get(scope.name) or Counts()
        return build_report(scope, scope.objective, counts, now, callers, {page.hop for page in ledger.pages})

    def reports(self, scopes: Mapping[str, Scope], now: int) -> list[ObjectiveReport]:
        """One for each scope that has an objective, by name."""
        return [report for name in sorted(scopes) if (report := self.report(scopes[name], now))]

    def take_changes(self) -> list[tuple[str, bytes | None]]:
        """What changed since the last call, once each. None deletes the key."""
        changes, self._changes = self._changes, {}
        return [(key, None if item is None else form.write(item)) for key, item in changes.items()]

    def _expire(self, now: int) -> None:
        if now - self._expired_at < MINUTE:
            return
        self._expired_at = now
        for name, ledger in self._ledgers.items():
            for width, start in self._counts[name].expire(ledger.longest, now):
                self._changes[form.bucket_key(name, width, start)] = None


def _tally(record: RunRecord, hops: Mapping[str, Hop]) -> Tally:
    failures = {name: 1 for name, hop in hops.items() if hop.failed}
    unverified, unsuccessful = not record.verified, record.outcome != "success"
    return Tally(
        runs=1,
        unverified=int(unverified),
        unsuccessful=int(unsuccessful),
        unverified_unattributed=int(unverified and not failures),
        unsuccessful_unattributed=int(unsuccessful and not failures),
        hop_runs=dict.fromkeys(hops, 1),
        hop_failures=failures,
        hop_absences={name: 1 for name, hop in hops.items() if hop.absent},
    )


def _longest(objective: Objective) -> int:
    return max([objective.window, *(alert.long for alert in objective.alerts or ())])


def _note_callers(ledger: Ledger, hops: Mapping[str, Hop], day: int) -> bool:
    """Senders choose these names, so only those seen last are kept."""
    changed = False
    for name, hop in hops.items():
        for caller in hop.callers:
            seen = ledger.callers.setdefault(name, {})
            if seen.get(caller, -1) < day:
                seen.pop(caller, None)
                seen[caller] = day
                if len(seen) > MAX_CALLERS:
                    del seen[next(iter(seen))]
                changed = True
    return changed
