"""A run's mode: set by a downgrade or an operator, and put back once a downgrade with `restore` has recovered."""

from keystate.engine.policies import actions, triggers
from keystate.engine.states import aggregator, levels
from keystate.engine.storage.snapshot import copy_of
from keystate.engine.turn import Cache, Turn
from keystate.messages.events import ControlEvent
from keystate.rules.model import Policy


def downgrade(turn: Turn, policy: Policy, mode: str) -> None:
    run = turn.run
    if policy.restore:
        run.modes = run.modes or {"": run.mode}
        run.modes.pop(policy.id, None)
        run.modes[policy.id] = mode
    else:
        run.modes = None
    _set(turn, mode)


def command(turn: Turn, event: ControlEvent) -> None:
    """An operator's choice stands: no earlier downgrade puts another mode back."""
    assert event.mode is not None
    turn.run.modes = None
    _set(turn, event.mode)
    reason = f"{event.agent or 'an operator'} set the mode to {event.mode}{f': {event.note}' if event.note else ''}"
    actions.built_in(turn, "mode", "mode", reason, {"note": event.note} if event.note else {}).mode = event.mode


def restore(turn: Turn) -> bool:
    """Undoes one downgrade that has recovered. Tells whether there was one."""
    run = turn.run
    for name in run.modes or ():
        policy, data = turn.plan.scope.policies.get(name), run.policies.get(name)
        if policy is None or data is None or not policy.restore or data.wanted or data.excused_age is not None:
            continue
        rest = {other: mode for other, mode in (run.modes or {}).items() if other != name}
        *_, mode = rest.values()
        if triggers.is_pending(turn, policy) or _would_relapse(turn, policy, mode):
            continue
        run.modes = rest if len(rest) > 1 else None
        # Or a relapse would find it exhausted, and leave the run in the mode that does not work.
        data.used, data.wait_ends = 0, None
        if mode != run.mode:
            _set(turn, mode)
            reason = f"{name} has recovered, so the mode is {mode} again"
            actions.built_in(turn, "mode", "restore", reason, {"policy": name}).mode = mode
        return True
    return False


def _would_relapse(turn: Turn, policy: Policy, mode: str) -> bool:
    """Rules that read `run.mode` may be content only because of the downgrade."""
    plan = turn.plan
    trial = Turn(plan, turn.name, copy_of(turn.run), turn.ledger, Cache(plan.everything), turn.now, turn.passing)
    _set(trial, mode)
    aggregator.update(trial)
    return _is_called_for(trial, policy)


def _is_called_for(turn: Turn, policy: Policy) -> bool:
    plan = turn.plan
    if (bit := plan.condition_of[policy.id]) and plan.conditions[bit](turn) is True:
        return True
    spent = (plan.scope.policies[name] for name in policy.parents if (it := turn.run.policies.get(name)) and it.used)
    return any(_is_called_for(turn, parent) for parent in spent)


def _set(turn: Turn, mode: str) -> None:
    if mode != turn.run.mode:
        turn.run.mode = mode
        turn.cache.marked |= turn.plan.counter_readers
        for state in turn.plan.read_mode:
            levels.judge_again(turn, state)
