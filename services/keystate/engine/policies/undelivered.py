"""The `wait` after an action is the time for an answer, so it must not run out while keystate cannot deliver."""

from collections.abc import Iterator

from keystate.engine.clock import MOST_STALLS
from keystate.engine.plan import Plan
from keystate.engine.run import PolicyData, Run
from keystate.messages.times import SECOND
from keystate.rules.model import INSTRUCTIONS, Policy


def prolong_waits(plan: Plan, run: Run, since: int, now: int) -> None:
    """While the outage lasts. A very short wait gets a second, or its timer would keep the engine busy."""
    for policy, data in _waiting(plan, run, since):
        data.wait_ends = max(data.wait_ends or 0, _on_its_clock(run, policy, now) + max(policy.wait, SECOND))


def restart_waits(plan: Plan, run: Run, since: int, start: int) -> bool:
    """When it is over. Tells whether the run has changed."""
    waiting = list(_waiting(plan, run, since))
    for policy, data in waiting:
        data.wait_ends = max(data.wait_ends or 0, _on_its_clock(run, policy, start) + policy.wait)
        data.wait_restarts += 1
    return bool(waiting)


def _waiting(plan: Plan, run: Run, since: int) -> Iterator[tuple[Policy, PolicyData]]:
    """The waits that began since then, for actions that nobody has acknowledged."""
    for name, data in run.policies.items():
        policy = plan.scope.policies.get(name)
        if policy is None or data.wait_ends is None or not data.open or data.wait_restarts >= MOST_STALLS:
            continue
        if (
            policy.type in (*INSTRUCTIONS, "takeover")
            and policy.wait
            and data.wait_ends > (run.passed_age if policy.type in INSTRUCTIONS else run.passed_at)
            and data.wait_ends - policy.wait >= _on_its_clock(run, policy, since)
            and not any(tried.id == data.latest and tried.ack for tried in run.tried)
        ):
            yield policy, data


def _on_its_clock(run: Run, policy: Policy, instant: int) -> int:
    return run.age(instant) if policy.type in INSTRUCTIONS else instant
