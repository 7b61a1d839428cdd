"""Whether each policy is wanted, excused or exhausted, and when it has its attempts again."""

from collections.abc import Iterator

from keystate.engine import timers
from keystate.engine.explain.reasons import explain_exhaustion
from keystate.engine.facts import RunFacts
from keystate.engine.plan import POLICIES
from keystate.engine.policies import actions, breakers
from keystate.engine.run import NEVER, PolicyData, Run
from keystate.engine.states.aggregator import if_fresh
from keystate.engine.turn import Turn
from keystate.messages.records import Resolution, ResolvedRecord
from keystate.rules.model import INSTRUCTIONS, Policy, Scope


def review(turn: Turn) -> bool:
    """Computes the marked conditions, and what follows for the policies. Tells whether one might now fire."""
    run, plan, cache = turn.run, turn.plan, turn.cache
    if marked := cache.marked & plan.condition_bits:
        true = cache.true & ~marked
        for bit, condition in plan.conditions_in(marked):
            if condition(turn) is True:
                true |= bit
        cache.marked ^= marked
        if true != cache.true:
            cache.true = true
            cache.marked |= POLICIES
    if not (cache.marked & POLICIES or turn.worse or cache.review_age <= run.passed_age):
        return False
    cache.marked &= ~POLICIES
    _end_excuses(turn)
    if turn.blind or not (run.policies or cache.true):
        return False
    wanted, cache.review_age = False, NEVER
    # Parents go first, since a policy is wanted while one of them is exhausted.
    for policy in plan.parents_first:
        data = run.policies.get(policy.id)
        if data is None:
            if not (cache.true & plan.condition_of[policy.id] or (policy.parents and _is_urged(turn, policy))):
                continue
            data = run.policies[policy.id] = PolicyData()
        _review(turn, policy, data)
        turn.wake_by(timers.of_policy(plan, run, policy, data))
        wanted |= data.wanted
        if data.well_age is not None:
            cache.review_age = min(cache.review_age, data.well_age + policy.reset_after)
        elif policy.type == "takeover" and data.wanted and not data.exhausted:
            cache.marked |= POLICIES  # Without a `then`, no timer tells that its wait is over.
    return wanted


def _review(turn: Turn, policy: Policy, data: PolicyData) -> None:
    if turn.plan.observed and awaits_score(turn, policy, data):
        return
    called_for = has_reasons(turn, policy, data)
    _restore_attempts(turn, policy, data)
    if not called_for:
        data.excused_age = None
    awaits_resume = policy.type == "takeover" and data.open and not policy.is_dry_in(turn.name)
    if (called_for and data.excused_age is None) or awaits_resume:
        data.wanted, data.well_age = True, None
        _review_exhaustion(turn, policy, data)
    else:
        if data.wanted:
            close(turn, policy, data, "recovered")
        _review_wellness(turn, policy, data)


def awaits_score(turn: Turn, policy: Policy, data: PolicyData) -> bool:
    """Whether it has helped is unknown until an observer scores newer work, so it neither resolves nor goes on."""
    run, scope = turn.run, turn.plan.scope
    if not (data.wanted or data.excused_age is not None) or _is_true(turn, policy):
        return False
    if policy.type == "takeover" and data.open:
        return False  # A person has been called, and is still needed.
    if urging := [name for name in policy.parents if name in run.policies and run.policies[name].exhausted]:
        return all(awaits_score(turn, scope.policies[name], run.policies[name]) for name in urging)
    read = (*policy.when.states, *_states_beneath(scope, policy)) if policy.when else ()
    return any(run.states[state].unscored and run.states[state].status == "pending" for state in read)


def _is_true(turn: Turn, policy: Policy) -> bool:
    """Not from the cache, which is empty in a run that is restored only to be described."""
    return policy.when is not None and policy.when.evaluate(RunFacts(turn)) is True


def _states_beneath(scope: Scope, policy: Policy) -> Iterator[str]:
    """The states behind the scores and stages that it reads."""
    for name, member in policy.when.reads if policy.when else ():
        if member in ("score", "risk", "done") and name not in scope.states:
            yield from scope.stages[name].scored if name in scope.stages else scope.states if name == "run" else ()


def recall(turn: Turn) -> None:
    """Notes what became true while keystate was blind, before the timers that waited can make it stale."""
    for policy in turn.plan.parents_first:
        if policy.when and policy.when.evaluate(RunFacts(turn)) is True:
            data = turn.run.policies.setdefault(policy.id, PolicyData())
            data.wanted = data.excused_age is None


def close(turn: Turn, policy: Policy, data: PolicyData, reason: Resolution) -> None:
    """Ends a stretch of being wanted."""
    if data.open:
        dry_run = policy.is_dry_in(turn.name)
        turn.records.append(ResolvedRecord(policy=policy.id, reason=reason, actions=data.open, dry_run=dry_run))
    if reason != "recovered":
        # After a recovery the alert stays open until the attempts are back, as a relapse before then raises no other.
        actions.clear(turn, "exhausted", policy.id, reason)
    data.wanted = data.exhausted = data.claimed = data.awaits_call = False
    data.open, data.held = [], []


def excuse(turn: Turn, policy: Policy, data: PolicyData) -> None:
    close(turn, policy, data, "excused")
    # A run that was paused at its very deadline is still that old, but the deadline has passed already.
    data.excused_age = max(turn.run.age(turn.now), turn.run.passed_age + 1)


def _end_excuses(turn: Turn) -> None:
    """An excuse covers what was wrong when it was given, and nothing worse."""
    run, deadline = turn.run, turn.plan.scope.deadline
    for data in run.policies.values():
        if data.excused_age is not None and (
            turn.worse or (deadline is not None and data.excused_age <= run.deadline_from + deadline <= run.passed_age)
        ):
            _end_excuse(data)
    turn.worse = False


def is_waiting(run: Run, policy: Policy, data: PolicyData) -> bool:
    if data.awaits_call and run.loop and run.loop.stuck:
        return True
    passed = run.passed_age if policy.type in INSTRUCTIONS else run.passed_at
    return data.wait_ends is not None and data.wait_ends > passed


def sways(turn: Turn, policy: Policy, other: Policy) -> bool:
    """A dry run changes no live policy, nor one that is held out: that must fire just when it would have if live."""
    return other.dry_run or not policy.is_dry_in(turn.name)


def _is_urged(turn: Turn, policy: Policy) -> bool:
    for parent in policy.parents:
        above = turn.run.policies.get(parent)
        if above and above.exhausted and sways(turn, turn.plan.scope.policies[parent], policy):
            return True
    return False


def has_reasons(turn: Turn, policy: Policy, data: PolicyData) -> bool:
    bit = turn.plan.condition_of[policy.id]
    if turn.cache.true & bit or _is_urged(turn, policy):
        return True
    # A policy does not resolve just because the agent stopped reporting.
    if not (bit and (data.wanted or data.excused_age is not None)):
        return False
    if not any(state.status == "stale" for state in turn.run.states.values()):
        return False
    turn.cache.marked |= POLICIES  # The graph does not follow what would be true of fresh states.
    return turn.plan.conditions[bit](if_fresh(turn)) is True


def _review_exhaustion(turn: Turn, policy: Policy, data: PolicyData) -> None:
    run, was_exhausted = turn.run, data.exhausted
    if policy.type in INSTRUCTIONS:
        if data.used >= len(policy.attempts) and not was_exhausted and breakers.holding(turn, policy):
            data.used = len(policy.attempts) - 1  # It met an outage, so it has not been shown not to help.
        spent = data.used >= len(policy.attempts) and not is_waiting(run, policy, data)
        data.exhausted = spent or not all(target.retryable for target in run.retry_targets(policy, data))
    else:
        unanswered = policy.type == "takeover" and bool(data.open) and not data.claimed
        data.exhausted = unanswered and not is_waiting(run, policy, data)
    if not data.exhausted:
        return
    then = turn.plan.scope.policies[policy.then] if policy.then else None
    if then and not was_exhausted and sways(turn, policy, then) and (below := run.policies.get(then.id)):
        _end_excuse(below)
    goes_on = (
        policy.then_nothing
        or breakers.is_only_cause(turn.plan, policy)
        or (then is not None and sways(turn, then, policy))
    )
    if policy.type in INSTRUCTIONS and not goes_on and not data.told_exhausted:
        data.told_exhausted = True
        alert = actions.built_in(turn, "alert", "exhausted", explain_exhaustion(turn, policy), {"policy": policy.id})
        alert.dry_run, alert.runbook = policy.is_dry_in(turn.name), policy.runbook or alert.runbook
        actions.keep_open(turn, alert, policy.id)


def _review_wellness(turn: Turn, policy: Policy, data: PolicyData) -> None:
    if not (data.used or data.told_exhausted) or data.excused_age is not None or is_pending(turn, policy):
        data.well_age = None
    elif data.well_age is None:
        data.well_age = turn.run.age(turn.now)
        _restore_attempts(turn, policy, data)


def _restore_attempts(turn: Turn, policy: Policy, data: PolicyData) -> None:
    if data.well_age is not None and data.well_age + policy.reset_after <= turn.run.passed_age:
        data.used, data.told_exhausted, data.well_age = 0, False, None
        actions.clear(turn, "exhausted", policy.id, "recovered")


def is_pending(turn: Turn, policy: Policy) -> bool:
    """Not knowing is not being well, or every reopened stage would give a rewrite loop its attempts back."""
    run, scope = turn.run, turn.plan.scope
    for state in policy.when.states if policy.when else ():
        data = run.states[state]
        # An optional state may never come, and must not keep the attempts away for good.
        never_came = (scope.states[state].optional or data.added) and data.reading is None and data.reopened_at is None
        if data.status == "pending" and not never_came:
            return True
    beneath = (run.states[state] for state in _states_beneath(scope, policy))
    if any(data.status == "pending" and (data.reopened_at or data.unscored) for data in beneath):
        return True
    return any(
        parent in run.policies and run.policies[parent].used and is_pending(turn, scope.policies[parent])
        for parent in policy.parents
        if sways(turn, scope.policies[parent], policy)
    )


def _end_excuse(data: PolicyData) -> None:
    if data.excused_age is not None:
        # It counts as wanted until the review, so that a state that has turned stale still speaks for it.
        data.excused_age, data.wanted = None, True
