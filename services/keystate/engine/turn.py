"""One run at one instant: what an event or a timer works on, and the records that come of it."""

from typing import Any

from msgspec import Struct

from keystate.engine.plan import Plan
from keystate.engine.run import Run
from keystate.engine.storage.ledger import Ledger
from keystate.messages import records as r
from keystate.messages.chain import link
from keystate.messages.times import format_time

RECENT_RECORDS = 15


class Outgrown(Exception):
    """The run has passed one of its limits, and is to be quarantined."""


class Turn(Struct, gc=False):
    plan: Plan
    name: str
    """The run's id."""
    run: Run
    ledger: Ledger | None
    """None until the run needs one."""
    now: int
    passing: int
    """Timers up to this instant apply: `now` for a timer, just before it for an event, and earlier while blind."""
    blind: bool = False
    event_id: str | None = None
    records: list[r.Record] = []
    touched: list[str] = []
    """The parts of the ledger that changed."""
    sealed: int = 0
    evaluated: bool = False
    """The run's timers may have moved closer."""
    worse: bool = False
    """Something got worse, which ends excuses."""
    reported: tuple[str, ...] = ()
    """The states that took a reading, of which observers have yet to hear."""
    only_report: str | None = None
    """A report of this state is all that has happened since the last evaluation."""

    unpriced: str | None = None
    """The model of a call that has no price."""

    def open_ledger(self) -> Ledger:
        if self.ledger is None:
            self.ledger = Ledger()
        return self.ledger

    def seal(self) -> None:
        """Gives the new records their place in the run: time, `seq` and hash."""
        if self.sealed == len(self.records):
            return
        run, time, scope = self.run, format_time(self.now), self.plan.scope.name
        keeps_recent = self.plan.takes_snapshots and run.phase == "live"
        for record in self.records[self.sealed :]:
            record.time, record.scope, record.run = time, scope, self.name
            record.seq, record.event = run.seq + 1, self.event_id
            run.chain = link(run.chain, record)
            record.hash = run.chain.hex()
            run.seq += 1
            self.sealed += 1
            if keeps_recent and type(record) is not r.ReliabilityRecord and (text := _in_brief(record)):
                recent = r.Recent(seq=run.seq, time=time, kind=r.kind_of(record), text=shortened(text, 200))
                run.recent = (*run.recent[1 - RECENT_RECORDS :], recent)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _in_brief(record: r.Record) -> str:
    words: tuple[Any, ...] = ()
    match record:
        case r.StateRecord():
            return f"{record.status}: {record.reason}"
        case r.StageRecord():
            words = (record.stage, record.status)
        case r.RunRecord():
            words = (record.status, record.agent and f"by {record.agent}")
        case r.ActionRecord():
            words = (record.type, record.policy or record.command, record.dry_run and "(dry run)")
        case r.HeldRecord() | r.ResolvedRecord():
            words = (f"{record.policy}:", record.reason)
        case r.AckRecord():
            words = (record.policy, record.status, record.note)
        case r.GateRecord():
            words = (record.edge or record.effect, "allowed" if record.allowed else "refused:", *record.reasons)
        case r.EffectRecord():
            words = (record.effect, record.status)
        case r.CommitmentRecord():
            words = (record.commitment, record.status)
    return " ".join(filter(None, words))
