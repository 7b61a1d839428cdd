"""What circuit breakers mean to one run: which of its calls they count, and which of its retries they hold."""

from hashlib import sha256

from keystate.engine.plan import POLICIES, Plan
from keystate.engine.run import PolicyData, Release, Run
from keystate.engine.turn import Turn
from keystate.messages.events import ModelEvent, StepEvent
from keystate.messages.log import BreakerChanged, BreakerProbe
from keystate.rules.model import Policy

_SAY_NOTHING_OF_HEALTH = ("refusal", "policy_block")


def note_call(turn: Turn, kind: str, name: str | None, event: StepEvent | ModelEvent) -> None:
    error = event.error
    if (names := turn.plan.breakers_of(kind, name, event.agent)) and not (
        error and error.kind in _SAY_NOTHING_OF_HEALTH
    ):
        turn.counted = names, error is not None, event.time


def failed_at(plan: Plan, run: Run) -> tuple[str, ...]:
    """The breakers at which the run's latest step, model call or handoff failed."""
    breakers_of = plan.breakers_of
    names: tuple[str, ...] = ()
    for kind, call in (("step", run.step), ("model", run.model)):
        if call and call["failed"]:
            names += breakers_of(kind, call["name"], call.get("agent"))
    return names + breakers_of("edge", run.refusal.edge, None) if run.denied and run.refusal else names


def holding(turn: Turn, policy: Policy) -> str | None:
    """The breaker that stands in the way of this policy, even if the run may probe it."""
    run = turn.run
    if policy.type != "retry" or not (run.open_breakers or run.release):
        return None
    closing = run.release.breaker if run.release and run.release.at > run.passed_at else None
    return next((name for name in failed_at(turn.plan, run) if name in run.open_breakers or name == closing), None)


def why_held(turn: Turn, policy: Policy, data: PolicyData) -> str | None:
    run, name = turn.run, holding(turn, policy)
    if name is None or run.may_probe in _open_at(turn.plan, run):
        return None
    if name in run.open_breakers:
        target = turn.plan.scope.breakers[name].target
        return f"the breaker {name} is open, and the run's latest call failed at {target}"
    return f"the breaker {name} has closed, and releases its retries gradually"


def fires_as_probe(turn: Turn, policy: Policy) -> bool:
    """For a policy that is about to fire. A probe uses no attempt."""
    if holding(turn, policy) is None:
        return False
    if not policy.is_dry_in(turn.name):
        turn.run.may_probe = None
    return True


def is_only_cause(plan: Plan, policy: Policy) -> bool:
    """No action of one run can close a breaker, and its owner has been paged. So the policy has not failed to help."""
    reads = policy.when.reads if policy.when and plan.breakers_read else ()
    return bool(reads) and all(name == "breakers" and member in plan.breakers_read for name, member in reads)


def is_affected(plan: Plan, run: Run, change: BreakerChanged) -> bool:
    name = change.name
    if "closed" not in (change.status, change.previous):
        return run.phase == "live" and name == run.may_probe  # The others stay held, and can be very many.
    return run.phase == "live" and (name in plan.breakers_read or name == run.may_probe or name in failed_at(plan, run))


def follow(turn: Turn, change: BreakerChanged) -> None:
    """`run.open_breakers` is up to date already."""
    run = turn.run
    turn.cache.marked |= turn.plan.counter_readers | POLICIES
    if run.may_probe == change.name:
        run.may_probe = None
    if change.status == "closed" and change.name in failed_at(turn.plan, run):
        # By a hash, so that a run's turn does not depend on which other runs share its partition.
        share = int.from_bytes(sha256(turn.name.encode()).digest()[:4]) / 2**32
        run.release = Release(change.name, turn.now + int(share * turn.plan.scope.breakers[change.name].release_over))


def probe_rank(plan: Plan, run: Run, name: str, now: int) -> tuple[bool, int] | None:
    """Runs with a retry that could go out now come first, and they take turns. None for a run that cannot probe."""
    if run.phase != "live" or run.paused_at is not None or run.unsettled or name not in failed_at(plan, run):
        return None
    waits = [
        (data.wait_ends or 0) > run.age(now)
        for policy in plan.by_precedence
        if policy.type == "retry" and (data := run.policies.get(policy.id)) and data.wanted and not data.exhausted
    ]
    return (all(waits), run.probes) if waits else None


def allow_probe(turn: Turn, entry: BreakerProbe) -> None:
    run = turn.run
    if run.phase == "live" and entry.name in run.open_breakers:
        run.may_probe, run.probes = entry.name, run.probes + 1
        turn.cache.marked |= POLICIES


def _open_at(plan: Plan, run: Run) -> set[str]:
    return {name for name in failed_at(plan, run) if name in run.open_breakers}
