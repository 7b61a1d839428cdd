"""One run at one instant: what an event or a timer works on, and the records that come of it."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from keystate.engine.plan import Plan
from keystate.engine.run import NEVER, UNKNOWN, Run
from keystate.engine.storage.ledger import Ledger
from keystate.engine.storage.snapshot import copy_of
from keystate.engine.values import shortened
from keystate.messages import records as r
from keystate.messages.chain import link
from keystate.messages.log import Derived
from keystate.messages.times import format_time

RECENT_RECORDS = 15
_LONGEST_BRIEF = 200

Counted = tuple[tuple[str, ...], bool, int | None]
"""A call that breakers watch: their names, whether it failed, and its `time`."""


class Outgrown(Exception):
    """The run has passed one of its limits, and is to be quarantined."""


class Cache(Struct, gc=False):
    """What a run's turns pass on to each other. It is never stored: after a restore, everything is marked."""

    marked: int
    """The nodes of the plan that are out of date."""
    true: int = 0
    """The policies' conditions that hold."""
    timer_at: int = UNKNOWN
    """No timer is due before this, but for those of slack. A fresh report moves a TTL without touching it."""
    slack_at: int = UNKNOWN
    """The next twentieth of a budget whose slack is read."""
    review_age: int = NEVER
    """A policy has its attempts again from this age. That needs no timer, since it gives no record."""


class Turn(Struct, gc=False):
    plan: Plan
    name: str
    """The run's id."""
    run: Run
    ledger: Ledger | None
    """None until the run needs one."""
    cache: Cache
    now: int
    passing: int
    """Timers up to this instant apply: `now` for a timer, just before it for an event, and earlier while blind."""
    blind: bool = False
    event_id: str | None = None
    records: list[r.Record] = []
    touched: tuple[str, ...] = ()
    """The parts of the ledger that changed."""
    sealed: int = 0
    evaluated: bool = False
    worse: bool = False
    """Something got worse, which ends excuses."""
    reported: tuple[str, ...] = ()
    """The states that took a reading, of which derived states have yet to hear."""
    steady: bool = False
    """It was a report that moved nothing but a streak and a TTL, so the journal can hold it."""
    unpriced: str | None = None
    """The model of a call that has no price."""
    own_effect: str | None = None
    """The effect that is being checked, which `run.effects` leaves out."""
    saved: tuple[Run, Ledger | None, int, int, tuple[Derived, ...]] | None = None
    derived: tuple[Derived, ...] = ()
    """The entries that it sends to other runs."""
    counted: Counted | None = None
    keyed: tuple[tuple[str, str], ...] = ()
    """The effects with a `once_per` key whose status changed, each after that key."""

    def open_ledger(self) -> Ledger:
        if self.ledger is None:
            self.ledger = Ledger()
        return self.ledger

    def is_new(self, key: str) -> bool:
        """Tells whether the run meets this id for the first time, and remembers it."""
        touched = self.open_ledger().ids.add_text(key)
        self.touched += touched
        return bool(touched)

    def time_of(self, observed_at: int | None) -> int:
        """An event's `time`. One that is missing, or in the future, is now."""
        return self.now if observed_at is None or observed_at > self.now else observed_at

    def wake_by(self, instant: int) -> None:
        if instant < self.cache.timer_at:
            self.cache.timer_at = instant

    def savepoint(self) -> None:
        """If the turn raises after this, all that it did since is undone. It costs a copy of the run."""
        if self.saved is not None:
            return
        ledger = self.ledger
        if ledger is not None:
            effects = {name: replace(data, reviews=list(data.reviews)) for name, data in ledger.effects.items()}
            ledger = replace(ledger, effects=effects, answers=copy(ledger.answers))
        self.saved = (copy_of(self.run), ledger, len(self.records), self.sealed, self.derived)

    def roll_back(self) -> None:
        if self.saved is not None:
            self.run, self.ledger, kept, self.sealed, self.derived = self.saved
            del self.records[kept:]

    def seal(self) -> None:
        """Gives the new records their place in the run: time, `seq` and hash."""
        run, time, scope = self.run, format_time(self.now), self.plan.scope.name
        recent = run.recent if self.plan.takes_snapshots and run.phase == "live" else None
        for record in self.records[self.sealed :] if self.sealed else self.records:
            record.time = time
            record.scope = scope
            record.run = self.name
            record.event = self.event_id
            record.seq = seq = run.seq + 1
            run.chain = link(run.chain, record)
            record.hash = run.chain.hex()
            run.seq = seq
            self.sealed += 1
            if recent is not None and (brief := _IN_BRIEF.get(type(record))):
                text = shortened(brief[1](record), _LONGEST_BRIEF)
                recent.append(r.Recent(seq=seq, time=time, kind=brief[0], text=text))
                del recent[:-RECENT_RECORDS]


def _words(*words: Any) -> str:
    return " ".join(filter(None, words))


_BRIEFS: Mapping[Any, Callable[[Any], str]] = {
    r.StateRecord: lambda it: f"{it.status}: {it.reason}",
    r.StageRecord: lambda it: f"{it.stage} {it.status}",
    r.RunRecord: lambda it: f"{it.status} by {it.agent}" if it.agent else it.status,
    r.ActionRecord: lambda it: _words(it.type, it.policy or it.command, it.dry_run and "(dry run)"),
    r.HeldRecord: lambda it: f"{it.policy}: {it.reason}",
    r.ResolvedRecord: lambda it: f"{it.policy}: {it.reason}",
    r.AckRecord: lambda it: _words(it.policy, it.status, it.note),
    r.GateRecord: lambda it: _words(
        it.edge or it.effect or it.claim, "allowed" if it.allowed else "refused:", *it.reasons
    ),
    r.EffectRecord: lambda it: _words(it.effect, it.status),
    r.WaitRecord: lambda it: _words(it.status, it.reason),
    r.ChildRecord: lambda it: _words(str(it.child), it.status, it.outcome),
    r.ChallengeRecord: lambda it: _words(it.claim, it.status, "by", it.agent),
    r.CommitmentRecord: lambda it: _words(it.commitment, it.status),
}
_IN_BRIEF = {kind: (kind.__struct_config__.tag, brief) for kind, brief in _BRIEFS.items()}
