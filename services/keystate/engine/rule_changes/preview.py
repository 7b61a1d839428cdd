"""What an edit would do to one live run, at once and as its timers fall due. It works on copies.

Nobody knows what the run's agents will send. They are taken to go on as they are: a fresh state stays fresh with its
value, a state that the old rules expect comes in time, a new one never comes, and the run does not end. Only where the
run has already waited longer than a new limit allows is that limit taken to run out.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from keystate.engine import dispatch, timers
from keystate.engine.plan import plan_of
from keystate.engine.rule_changes.fitting import apply_edit
from keystate.engine.rule_changes.renames import renames
from keystate.engine.run import NEVER, Run, StageData, StateData
from keystate.engine.storage import snapshot
from keystate.engine.turn import Cache, Turn
from keystate.messages.limits import DEFAULT_LIMITS
from keystate.messages.records import ActionRecord, Record, RunRecord
from keystate.rules.model import Scope, State

_MOST_TURNS = 500


class Foreseen(NamedTuple):
    after: int
    """Milliseconds from the edit."""
    type: str
    """An action's type, or `abandon`."""
    name: str
    """Its policy, or the command of a built-in action."""
    reason: str


def foresee(old: Scope, new: Scope, name: str, run: Run, parts: Mapping[str, bytes], now: int) -> list[Foreseen]:
    """The actions that would come only because of the edit, or sooner because of it. `parts` hold the run's ledger."""
    # A view can hold rules that are a moment ahead of the run.
    run.states = {state: run.states.get(state) or StateData() for state in old.states}
    run.stages = {stage: run.stages.get(stage) or StageData() for stage in old.stages}
    now = max(now, run.heard_at, run.passed_at)
    edited = _firsts(old, new, name, run, parts, now)
    anyway = _firsts(old, old, name, run, parts, now) if edited else {}
    return [seen for key, seen in edited.items() if key not in anyway or seen.after < anyway[key].after]


def _firsts(
    old: Scope, new: Scope, name: str, run: Run, parts: Mapping[str, bytes], now: int
) -> dict[tuple[str, str], Foreseen]:
    """The first action of each policy, under the name that the old rules have for it."""
    firsts: dict[tuple[str, str], Foreseen] = {}
    former = renames(old, new).policies
    for time, record in _future(old, new, name, snapshot.copy_of(run), parts, now):
        if isinstance(record, ActionRecord) and not record.dry_run and (record.policy or record.command != "aborted"):
            seen = Foreseen(time - now, record.type, record.policy or record.command or "", record.reason)
        elif isinstance(record, RunRecord) and record.outcome == "abandoned":
            seen = Foreseen(time - now, "abandon", "idle_timeout", record.reason or "")
        else:
            continue
        firsts.setdefault((seen.type, former.get(seen.name, seen.name)), seen)
    return firsts


def _future(
    old: Scope, new: Scope, name: str, run: Run, parts: Mapping[str, bytes], now: int
) -> Iterator[tuple[int, Record]]:
    plan = plan_of(new, DEFAULT_LIMITS)
    turn = Turn(plan, name, run, snapshot.load_ledger(parts), Cache(plan.everything), now, now - 1)
    apply_edit(turn, old)
    _assume_agents_go_on(turn, old)
    for _ in range(_MOST_TURNS):
        yield from ((turn.now, record) for record in turn.records)
        due = min(timers.next_timer(plan, run, turn.ledger), timers.next_slack_step(plan, run))
        if run.phase != "live" or due >= NEVER:
            return
        turn = Turn(plan, name, run, turn.ledger, Cache(plan.everything), due, due)
        dispatch.evaluate(turn)


def _assume_agents_go_on(turn: Turn, old: Scope) -> None:
    run, new = turn.run, turn.plan.scope
    was = renames(old, new).states
    if run.waits or not old.idle_timeout > new.idle_timeout <= turn.now - run.heard_at:
        run.idle_until = NEVER
    for name, data in run.states.items():
        spec, before = new.states[name], old.states.get(was.get(name, ""))
        if before is None:
            continue
        lacks_voters = data.observation is not None and data.observation.short
        if data.status != "stale" and not lacks_voters and not _reported_too_rarely(turn, before, spec, data):
            data.fresh_until = NEVER
        newly_required = before.optional and not spec.optional
        overdue = data.due_floor and spec.due != before.due
        if data.status == "pending" and not newly_required and not (overdue and _has_waited(turn, spec)):
            data.due_floor = NEVER


def _reported_too_rarely(turn: Turn, before: State, spec: State, data: StateData) -> bool:
    if spec.ttl is None or data.observed_at is None or (before.ttl is not None and before.ttl <= spec.ttl):
        return False
    only_once = before.ttl is None and abs(data.healthy_streak) == abs(data.failed_streak) == 1
    return only_once or max(data.observed_at, turn.run.fresh_from) + spec.ttl <= turn.now


def _has_waited(turn: Turn, spec: State) -> bool:
    start = 0 if spec.due_from_run or spec.stage is None else turn.run.stages[spec.stage].start_age
    return start is not None and spec.due is not None and start + spec.due <= turn.run.age(turn.now)
