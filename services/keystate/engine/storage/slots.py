"""Where a partition keeps a scope and a run."""

from msgspec import Struct

from keystate.breakers import Circuit
from keystate.engine.plan import Plan
from keystate.engine.run import NEVER, Run, Stored
from keystate.engine.storage.ledger import Ledger
from keystate.engine.turn import Cache
from keystate.messages.log import BreakerChanged, RulesEntry


class Slot(Struct, gc=False):
    scope: str
    name: str
    number: int
    """It rises in the order in which runs are first stored."""
    run: Run
    cache: Cache
    ledger: Ledger | None = None
    wake_at: int = NEVER
    """No timer of the run is due before this. A fresh report moves a TTL without touching it."""
    live: bool = False
    """It is counted among the live runs."""
    unsaved: bool = False
    """Its snapshot is among the next changes."""
    behind: bool = False
    """The journal has reports that its stored snapshot lacks."""
    ids_behind: tuple[str, ...] = ()
    """The parts of its ledger that those reports have changed."""


class Edit(Stored):
    """A change of rules that some runs have yet to take, with the time as it stood then."""

    old: RulesEntry
    new: RulesEntry
    now: int
    passing: int
    blind: bool


class FalseAlarms(Stored):
    model: str
    """The digest of the predictor that it counts for."""
    latest: bytes = b""
    """One byte for each of the latest runs that succeeded: 1 if it was flagged."""
    alert: str | None = None
    """The id of the open alert."""
    dry_run: bool = False


class ScopeRuns(Struct):
    """One scope: its rules and its runs."""

    plan: Plan
    entry: RulesEntry
    deleted: bool = False
    slots: dict[str, Slot] = {}
    unpriced: list[str] = []
    """The models without a price that its owner has been told of."""
    edits: int = 0
    """How many edits have changed the way that its runs are judged."""
    open_edits: list[Edit] = []
    """The latest of those, as long as any run is outdated."""
    outdated: dict[str, None] = {}
    """The runs that have yet to take one of them. The last goes first."""
    breakers: dict[str, BreakerChanged] = {}
    """The latest transition of each breaker that has had one."""
    circuits: dict[str, Circuit] = {}
    """What the scope's home decides those from. Other partitions have none."""
    false_alarms: FalseAlarms | None = None
    """Only the scope's home counts them."""
    keys: dict[str, list[tuple[str, str]]] = {}
    """The runs and effects that hold each `once_per` key. It is an index of their ledgers, and is not stored."""

    def index_key(self, key: str | None, run: str, effect: str, *, held: bool) -> None:
        if key is not None:
            holders = [holder for holder in self.keys.pop(key, ()) if holder != (run, effect)]
            if holders := holders + [(run, effect)] * held:
                self.keys[key] = sorted(holders)

    def open_breakers(self) -> tuple[str, ...]:
        return tuple(name for name, change in self.breakers.items() if change.status != "closed")
