"""When a run next needs an evaluation. No timer is stored: each follows from the run's data and its rules.

They are exact, because an evaluation that no rule called for could show a slack, and so a record, that a replay lacks.
"""

from keystate.engine.plan import POLICIES, Plan
from keystate.engine.run import NEVER, PolicyData, Run, StateData
from keystate.engine.storage.ledger import Ledger
from keystate.engine.turn import Turn
from keystate.rules.model import INSTRUCTIONS, Policy, Scope, State

SLACK_STEPS = 20


def next_timer(plan: Plan, run: Run, ledger: Ledger | None) -> int:
    """But for those of slack."""
    if run.deferred:
        return run.passed_at
    instants = [effect.due_at for effect in ledger.effects.values() if effect.due_at is not None] if ledger else []
    if run.forget_at is not None:
        return min(instants if run.unsettled else [*instants, run.forget_at], default=NEVER)
    instants.append(idle_at(plan.scope, run))
    if run.phase == "live":
        states, policies = plan.scope.states, plan.scope.policies
        instants += [of_state(run, states[name], data) for name, data in run.states.items()]
        instants += [
            of_policy(plan, run, policies[name], data) for name, data in run.policies.items() if name in policies
        ]
        if run.waits:
            instants += [wait.until_at for wait in run.waits]
        else:
            instants += [c.due_at for c in run.commitments.values() if c.status == "promised" and c.due_at is not None]
    return min(instants)


def idle_at(scope: Scope, run: Run) -> int:
    """When a silent run is abandoned, or people are reminded of a paused one."""
    family = run.family
    if run.paused_at is None and (run.waits or (family and family.children)):
        return NEVER
    if family and family.paused_by_parent:  # People are reminded of the parent.
        return NEVER
    return max((run.heard_at if run.paused_at is None else run.reminded_at) + scope.idle_timeout, run.idle_until)


def stale_at(spec: State, data: StateData) -> int:
    if spec.ttl is None or data.observed_at is None:
        return NEVER
    instant = data.observed_at + spec.ttl
    return instant if instant > data.fresh_until else data.fresh_until


def goes_stale_at(run: Run, spec: State, data: StateData) -> int:
    """The same, as a wait puts it off."""
    return max(stale_at(spec, data), run.fresh_from + (spec.ttl or 0))


def mark_due(turn: Turn) -> None:
    """Marks the nodes whose timers fall due as the run's time passes, which it is about to."""
    run, plan = turn.run, turn.plan
    turn.cache.marked |= plan.counter_readers | POLICIES
    for name, data in run.states.items():
        if of_state(run, plan.scope.states[name], data) <= turn.passing:
            turn.cache.marked |= plan.states[name].bit


def of_state(run: Run, spec: State, data: StateData) -> int:
    soonest = NEVER if data.blocked_until is None or run.waits else data.blocked_until
    if data.status == "skipped":
        return soonest
    if data.unscored and spec.observes and not data.unscored.late:
        soonest = min(soonest, _at(run, data.unscored.since_age + spec.observes.within))
    if spec.ttl is not None and run.passed_at < (stale := goes_stale_at(run, spec, data)) < soonest:
        soonest = stale
    if spec.combine and run.passed_at < data.fresh_until < soonest:
        soonest = data.fresh_until
    if data.level is None and (data.reading or not spec.optional) and (due := due_age(run, spec)) is not None:
        return min(soonest, _at(run, due))
    return soonest


def due_age(run: Run, spec: State) -> int | None:
    """When the state falls due; None if it never does, or its stage has not started."""
    start = 0 if spec.stage is None else run.deadline_from if spec.due_from_run else run.stages[spec.stage].start_age
    if spec.due is None or start is None:
        return None
    if not (floor := run.states[spec.id].due_floor):
        return start + spec.due
    return None if floor == NEVER else max(start + spec.due, floor)


def of_policy(plan: Plan, run: Run, policy: Policy, data: PolicyData) -> int:
    soonest = NEVER
    if data.excused_age is not None and plan.scope.deadline is not None:
        soonest = _at(run, run.deadline_from + plan.scope.deadline)
    if data.told_exhausted and data.well_age is not None:
        soonest = min(soonest, _at(run, data.well_age + policy.reset_after))
    if not data.wanted:
        return soonest
    if run.release is not None and run.passed_at < run.release.at < soonest:
        soonest = run.release.at
    for target in run.retry_targets(policy, data):
        if target.retry_age is not None:
            soonest = min(soonest, _at(run, target.retry_age))
    if data.wait_ends is None:
        return soonest
    if policy.type in INSTRUCTIONS:
        return min(soonest, _at(run, data.wait_ends))
    delayed_alert = policy.type == "alert" and not data.open
    unclaimed_takeover = policy.type == "takeover" and policy.then and not data.claimed
    if (delayed_alert or unclaimed_takeover) and data.wait_ends > run.passed_at:
        return min(soonest, data.wait_ends)
    return soonest


def next_slack_step(plan: Plan, run: Run) -> int:
    """One millisecond after each twentieth of a budget, so that `slack < 0.3` is seen as soon as it is true."""
    soonest, passed = NEVER, run.passed_age
    for name, budget in plan.slack_read if run.phase == "live" else ():
        if name == "run":
            start = run.deadline_from
        elif (stage := run.stages[name]).status == "started":
            start = stage.budget_from or stage.start_age or 0
        else:
            continue
        if budget and passed - start <= budget:
            step = 1 if passed <= start else -((start - passed) * SLACK_STEPS // budget)
            if passed < (age := start + step * budget // SLACK_STEPS + 1) < soonest:
                soonest = age
    return soonest if soonest == NEVER else _at(run, soonest)


def _at(run: Run, age: int) -> int:
    """The instant of an age that is still to come. It never comes while a pause or a wait stands in the way."""
    instant = run.started_at + run.paused_for + age
    stopped = (run.paused_at is not None or run.waiting_at is not None) and run.instant(age) is None
    return NEVER if age <= run.passed_age or stopped else instant
