"""Fires policies, and hears what their targets answer."""

from msgspec.structs import replace

from keystate.engine.lifecycle import phases
from keystate.engine.plan import POLICIES
from keystate.engine.policies import actions, breakers, modes, triggers
from keystate.engine.policies.holds import why_held
from keystate.engine.run import PolicyData, Run
from keystate.engine.states import stages
from keystate.engine.turn import Turn
from keystate.engine.values import shortened
from keystate.messages.events import AckEvent
from keystate.messages.records import AckRecord, ActionRecord, HeldRecord
from keystate.rules.model import INSTRUCTIONS, Action, Policy


def fire_first(turn: Turn) -> bool:
    """Fires the first policy that can fire, and records the holds met on the way. Tells whether one fired."""
    for policy in turn.plan.by_precedence:
        data = turn.run.policies.get(policy.id)
        if data is None or not (is_ready(turn.run, policy, data) or _may_alert_again(turn, policy, data)):
            continue
        if turn.plan.observed and triggers.awaits_score(turn, policy, data):
            continue
        if (held := why_held(turn, policy, data)) is None:
            _fire(turn, policy, data)
            return True
        hold, detail = held
        if hold not in data.held:
            data.held.append(hold)
            dry_run = policy.is_dry_in(turn.name)
            turn.records.append(HeldRecord(policy=policy.id, reason=hold, detail=detail, dry_run=dry_run))
    return False


def is_ready(run: Run, policy: Policy, data: PolicyData) -> bool:
    """It would fire now, holds aside."""
    if not data.wanted or data.exhausted:
        return False
    if policy.type in INSTRUCTIONS:
        return data.used < len(policy.attempts) and not triggers.is_waiting(run, policy, data)
    return not data.open and not (policy.type == "alert" and triggers.is_waiting(run, policy, data))


def _may_alert_again(turn: Turn, policy: Policy, data: PolicyData) -> bool:
    """An alert's `wait` only spaces pages and blames nobody, so it runs out even while timers are held."""
    return policy.type == "alert" and data.wanted and not data.open and (data.wait_ends or 0) < turn.now


def acknowledge(turn: Turn, event: AckEvent) -> None:
    run = turn.run
    name, action = event.policy, event.action
    if action is not None:
        name = next((name for name, data in run.policies.items() if action in (data.latest, *data.open)), None)
    while name not in turn.plan.scope.policies and (former := run.policies.get(name or "")) and former.renamed_to:
        name = former.renamed_to
    policy, data = turn.plan.scope.policies.get(name or ""), run.policies.get(name or "")
    if action is None and data:
        action = data.latest
    turn.records.append(AckRecord(status=event.status, action=action, policy=name, agent=event.agent, note=event.note))
    note = event.note and shortened(event.note, 500)
    run.tried = tuple(replace(t, ack=event.status, note=note) if t.id == action else t for t in run.tried)
    if policy is None or data is None or action is None:
        return
    if event.status == "failed":
        # A late answer to an earlier attempt must not cut short the wait of this one.
        if policy.type in INSTRUCTIONS and action == data.latest:
            data.wait_ends, data.awaits_call = None, False
    elif policy.type == "downgrade" and data.wanted:
        triggers.excuse(turn, policy, data)


def _fire(turn: Turn, policy: Policy, data: PolicyData) -> None:
    action = data.next_attempt(policy)
    turn.cache.marked |= POLICIES
    probe = breakers.fires_as_probe(turn, policy)
    data.wait_restarts = 0
    if policy.type in INSTRUCTIONS:
        data.used += not probe
        data.awaits_call = any(policy is paced for paced in turn.plan.paced_by_calls)
        data.wait_ends = turn.run.age(turn.now) + policy.wait
    else:
        data.wait_ends = turn.now + policy.wait
        # A run that a person is already working on must not be escalated from under them.
        data.claimed = turn.run.paused_at is not None and turn.run.claimed_by is not None
    record = actions.of_policy(turn, policy, data, action, attempt=max(data.used + probe, 1))
    data.latest = record.id
    data.open.append(record.id)
    if not record.dry_run:
        _carry_out(turn, policy, action, record)


def _carry_out(turn: Turn, policy: Policy, action: Action, record: ActionRecord) -> None:
    if policy.type == "downgrade":
        for stage in action.skip:
            stages.skip(turn, stage, downgraded=True)
        if action.mode is not None:
            modes.downgrade(turn, policy, action.mode)
    elif policy.type == "takeover" and turn.run.paused_at is None:
        phases.pause(turn, f"{policy.id} called a person")
    elif policy.type == "takeover" and turn.run.family:
        phases.keep_paused(turn)
    elif policy.type == "abort":
        reason = f"{policy.id} aborted the run: {record.reason}"
        actions.built_in(turn, "alert", "aborted", reason, {"policy": policy.id})
        phases.end(turn, "aborted", reason=reason)
