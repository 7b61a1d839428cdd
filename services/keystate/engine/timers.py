"""When a run next needs an evaluation. No timer is stored: each follows from the run's data and its rules."""

from bisect import bisect_right
from collections.abc import Iterator

from keystate.engine.plan import Plan
from keystate.engine.policies.triggers import INSTRUCTIONS, retry_targets
from keystate.engine.run import Run
from keystate.engine.states.evaluator import due_age
from keystate.engine.storage.ledger import Ledger

SLACK_STEPS = 20


def next_timer(plan: Plan, run: Run, ledger: Ledger | None) -> int | None:
    """Exact, because an evaluation that no rule called for could show a slack, and so a record, that replay lacks."""
    if run.deferred:
        return run.passed_at
    instants = [effect.due_at for effect in ledger.effects.values() if effect.due_at is not None] if ledger else []
    if run.forget_at is not None:
        if not run.unsettled:
            instants.append(run.forget_at)
        return min(instants, default=None)
    instants.append((run.heard_at if run.paused_at is None else run.reminded_at) + plan.scope.idle_timeout)
    if run.phase == "live":
        ages: list[int] = []
        _of_states(plan, run, instants, ages)
        if run.policies:
            _of_policies(plan, run, instants, ages)
        if run.commitments:
            instants += [c.due_at for c in run.commitments.values() if c.status == "promised" and c.due_at is not None]
        if plan.slack_read:
            ages += _slack_steps(plan, run)
        if ages:
            ages.sort()
            coming = bisect_right(ages, run.passed_age)
            if coming < len(ages) and (instant := run.instant(ages[coming])) is not None:
                instants.append(instant)
    return min(instants)


def _of_states(plan: Plan, run: Run, instants: list[int], ages: list[int]) -> None:
    states = plan.scope.states
    for name, data in run.states.items():
        spec = states[name]
        if data.blocked_until is not None:
            instants.append(data.blocked_until)
        if data.status == "skipped":
            continue
        if spec.ttl is not None and data.observed_at is not None and data.observed_at + spec.ttl > run.passed_at:
            instants.append(data.observed_at + spec.ttl)
        if data.level is None and (data.reading or not spec.optional) and (due := due_age(run, spec)) is not None:
            ages.append(due)


def _of_policies(plan: Plan, run: Run, instants: list[int], ages: list[int]) -> None:
    for policy in plan.by_precedence:
        if (data := run.policies.get(policy.id)) is None:
            continue
        if data.excused_age is not None and plan.scope.deadline is not None:
            ages.append(plan.scope.deadline)
        if data.told_exhausted and data.well_age is not None:
            ages.append(data.well_age + policy.reset_after)
        if not data.wanted:
            continue
        ages += [target.retry_age for target in retry_targets(run, policy, data) if target.retry_age is not None]
        if data.wait_ends is None:
            continue
        delayed_alert = policy.type == "alert" and not data.open
        unclaimed_takeover = policy.type == "takeover" and policy.then and not data.claimed
        if policy.type in INSTRUCTIONS:
            ages.append(data.wait_ends)
        elif (delayed_alert or unclaimed_takeover) and data.wait_ends > run.passed_at:
            instants.append(data.wait_ends)


def _slack_steps(plan: Plan, run: Run) -> Iterator[int]:
    """One millisecond after each twentieth of a budget, so that `slack < 0.3` is seen as soon as it is true."""
    for name in plan.slack_read:
        if name == "run":
            start, budget = 0, plan.scope.deadline
        elif (stage := run.stages[name]).status == "started":
            start, budget = stage.start_age or 0, plan.scope.stages[name].budget
        else:
            continue
        if budget:
            step = max(1, -((start - run.passed_age) * SLACK_STEPS // budget))
            if step <= SLACK_STEPS:
                yield start + step * budget // SLACK_STEPS + 1
