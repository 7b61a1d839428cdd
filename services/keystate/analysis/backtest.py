"""What new rules would have done over a history, beside what the old ones did."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, groupby
from typing import NamedTuple

import msgspec
from msgspec import Struct

from keystate.analysis.lives import LifeKey, Lives
from keystate.analysis.statistics import Rate, rate, rate_of
from keystate.engine import Partition
from keystate.messages.log import Entry
from keystate.messages.records import ActionRecord, GateRecord, Record, ResolvedRecord

CAUTION = (
    "Recorded agents do not react to new actions: they did what they did under the rules of the day. "
    "So this shows what would have been sent, not what would then have happened. `keystate simulate` lets agents react."
)
LOOP_ROUNDS = 3
FIGHT_TURNS = 4
_EXAMPLES = 3
_MAX_ORDERS = 200


class Kind(NamedTuple):
    """Actions count as the same while all of this is. A refusal at a gate counts as an action of type `refusal`."""

    name: str
    type: str
    target: str | None = None
    command: str | None = None
    dry_run: bool = False


class Order(NamedTuple):
    """An instruction for agents, and a hash of what it asks."""

    policy: str
    target: str | None
    wish: int


@dataclass(slots=True)
class _Done:
    counts: dict[Kind, int] = field(default_factory=dict)
    first: dict[Kind, tuple[str, str]] = field(default_factory=dict)
    """The time and reason of the first of each kind."""
    rounds: dict[str, int] = field(default_factory=dict)
    orders: list[Order] = field(default_factory=list)


class Actions:
    """Follows one set of rules, and keeps what it did in each run in which it did anything."""

    def __init__(self) -> None:
        self.lives = Lives()
        self.done: dict[LifeKey, _Done] = defaultdict(_Done)

    def first_reasons(self, key: LifeKey) -> dict[Kind, str]:
        """What was done in a run, each kind with the reason of its first time."""
        return {kind: reason for kind, (_, reason) in self.done[key].first.items()} if key in self.done else {}

    def follow(self, partition: Partition, entry: Entry | None, records: Sequence[Record]) -> None:
        self.lives.follow(entry, records)
        for record in records:
            life = self.lives.of(record.scope, record.run)
            if life is None:
                continue
            if isinstance(record, ActionRecord):
                _note_action(self.done[life.key], record)
            elif isinstance(record, GateRecord) and not record.allowed and not record.replayed:
                kind = Kind(f"edge {record.edge}" if record.edge else f"{record.gate} gate", "refusal")
                _note(self.done[life.key], kind, record.time, "; ".join(record.reasons))
            elif isinstance(record, ResolvedRecord):
                rounds = self.done[life.key].rounds
                rounds[record.policy] = rounds.get(record.policy, 0) + 1


def _note(done: _Done, kind: Kind, time: str, reason: str) -> None:
    done.counts[kind] = done.counts.get(kind, 0) + 1
    done.first.setdefault(kind, (time, sys.intern(reason[:300])))


def _note_action(done: _Done, action: ActionRecord) -> None:
    if action.policy is None and action.type in ("pause", "resume", "abort", "decision"):
        return  # An operator's doing, not the rules'.
    name = action.policy or f"({action.command or action.type})"
    command = action.command if action.policy else None
    _note(done, Kind(name, action.type, action.target, command, action.dry_run), action.time, action.reason)
    if action.policy and action.type in ("retry", "downgrade") and len(done.orders) < _MAX_ORDERS:
        wish = hash(msgspec.json.encode([action.type, action.command, action.parameters, action.mode], order="sorted"))
        done.orders.append(Order(action.policy, action.target, wish))


class Example(Struct, frozen=True):
    run: str
    ended: str
    time: str
    reason: str


class Runs(Struct, frozen=True):
    good: Rate
    """Of all good runs."""
    bad: Rate
    unfinished: int
    examples: list[Example]


class Change(Struct, frozen=True):
    name: str
    type: str
    target: str | None
    command: str | None
    dry_run: bool
    before: int
    after: int
    appears: Runs
    """Runs that have it only under the new rules."""
    vanishes: Runs
    recounted: int
    """Runs that have it under both, but not equally often."""


class Trouble(Struct, frozen=True):
    """One policy that loops, or two that fight."""

    policies: tuple[str, ...]
    runs: int
    runs_before: int
    most: int
    """The rounds of a loop, or the turns of a fight, in the worst run."""
    examples: list[str]


class Backtest(Struct, kw_only=True, frozen=True):
    runs: int
    good: int
    bad: int
    unfinished: int
    verified_before: Rate | None
    verified_after: Rate
    good_runs_cut_short: Rate
    """Good runs that the new rules would have ended as aborted or abandoned."""
    actions: list[Change]
    loops: list[Trouble]
    fights: list[Trouble]


def backtest(new: Actions, old: Actions | None) -> dict[str, Backtest]:
    """Without old rules, every action is one that appears."""
    lives = new.lives.all | (old.lives.all if old else {})
    outcomes: dict[str, dict[LifeKey, bool | None]] = defaultdict(dict)
    for key, life in lives.items():
        outcomes[key[0]][key] = life.bad
    return {scope: _compare(outcomes[scope], new, old) for scope in sorted(outcomes)}


def _compare(bad: dict[LifeKey, bool | None], new: Actions, old: Actions | None) -> Backtest:
    after = {key: new.done[key] for key in bad if key in new.done}
    before = {key: old.done[key] for key in bad if key in old.done} if old else {}
    kinds = {kind for done in (*before.values(), *after.values()) for kind in done.counts}
    totals = Counter(bad.values())
    finished = [key for key in bad if bad[key] is not None]
    outcomes = (new.lives.all[key].outcome for key in finished if not bad[key] and key in new.lives.all)
    return Backtest(
        runs=len(bad),
        good=totals[False],
        bad=totals[True],
        unfinished=totals[None],
        verified_before=_verified(old, finished) if old else None,
        verified_after=_verified(new, finished),
        good_runs_cut_short=rate(sum(outcome in ("aborted", "abandoned") for outcome in outcomes), totals[False]),
        actions=[_change(kind, bad, before, after) for kind in sorted(kinds, key=str)],
        loops=_troubles({key: _loops(done) for key, done in after.items()}, list(map(_loops, before.values()))),
        fights=_troubles({key: _fights(done) for key, done in after.items()}, list(map(_fights, before.values()))),
    )


def _verified(actions: Actions, keys: Sequence[LifeKey]) -> Rate:
    return rate_of(key in actions.lives.all and actions.lives.all[key].verified for key in keys)


def _change(
    kind: Kind, bad: dict[LifeKey, bool | None], before: dict[LifeKey, _Done], after: dict[LifeKey, _Done]
) -> Change:
    was, now = (
        {key: done.counts[kind] for key, done in side.items() if kind in done.counts} for side in (before, after)
    )
    appears = _runs({key: after[key].first[kind] for key in now if key not in was}, bad)
    vanishes = _runs({key: before[key].first[kind] for key in was if key not in now}, bad)
    recounted = sum(was.get(key, count) != count for key, count in now.items())
    return Change(*kind, sum(was.values()), sum(now.values()), appears, vanishes, recounted)


def _runs(found: dict[LifeKey, tuple[str, str]], bad: dict[LifeKey, bool | None]) -> Runs:
    totals, counts = Counter(bad.values()), Counter(bad[key] for key in found)
    examples = [
        Example(key[1], ended, *found[key])
        for outcome, ended in ((False, "good"), (True, "bad"), (None, "unfinished"))
        for key in [key for key in found if bad[key] is outcome][:_EXAMPLES]
    ]
    return Runs(rate(counts[False], totals[False]), rate(counts[True], totals[True]), counts[None], examples)


Found = dict[tuple[str, ...], int]


def _loops(done: _Done) -> Found:
    """A policy loops when it fires, is resolved, and fires again, round after round."""
    return {(policy,): rounds for policy, rounds in done.rounds.items() if rounds >= LOOP_ROUNDS}


def _fights(done: _Done) -> Found:
    """Two policies fight when they take turns asking different things of one target."""
    found: Found = {}
    for target in dict.fromkeys(order.target for order in done.orders):
        orders = [order for order in done.orders if order.target in (target, None)]
        for pair in combinations(sorted({order.policy for order in orders}), 2):
            theirs = [order for order in orders if order.policy in pair]
            turns = len(list(groupby(order.policy for order in theirs)))
            if turns >= FIGHT_TURNS and len({order.wish for order in theirs}) > 1:
                found[pair] = max(turns, found.get(pair, 0))
    return found


def _troubles(after: dict[LifeKey, Found], before: Sequence[Found]) -> list[Trouble]:
    runs = defaultdict(list)
    for key, found in after.items():
        for policies, size in found.items():
            runs[policies].append((-size, key[1]))
    return [
        Trouble(
            policies,
            len(seen),
            sum(policies in found for found in before),
            -min(seen)[0],
            [run for _, run in sorted(seen)[:_EXAMPLES]],
        )
        for policies, seen in sorted(runs.items())
    ]
