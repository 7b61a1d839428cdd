"""One breaker's state machine. Each method that can change its status gives the transition, or None."""

from typing import NamedTuple

from msgspec import Struct

from keystate.messages.log import BreakerCommand, BreakerStatus
from keystate.messages.times import SECOND, format_duration, format_time
from keystate.rules.model import Breaker

BUCKETS = 60
"""In a window."""
LAST_PROBE = 10 * SECOND
"""How long further probes are awaited after one has succeeded, and the least time that the first one gets."""
_REMEMBERED_COMMANDS = 10
_NOUNS = {"step": "calls of {}", "model": "calls of {}", "agent": "calls by {}", "edge": "handoffs along {}"}


class Transition(NamedTuple):
    status: BreakerStatus
    previous: BreakerStatus
    reason: str


def bucket_of(spec: Breaker, instant: int) -> int:
    return instant - instant % (spec.window // BUCKETS or 1)


class Circuit(Struct, array_like=True, gc=False):
    """It is stored as it stands, so a new field goes last and has a default."""

    kind: str
    target: str
    status: BreakerStatus = "closed"
    version: int = 0
    """It rises with each transition. Calls that were counted under another version say nothing about this one."""
    since: int | None = None
    """When it last opened or closed. Probing does not move it."""
    reason: str | None = None
    by: str | None = None
    due_at: int | None = None
    """When `wake` has to be called."""
    buckets: dict[int, tuple[int, int]] = {}
    """The calls and failures since the latest transition, by when they were observed."""
    calls: int = 0
    failures: int = 0
    """With `calls`: the sums of the buckets."""
    episode: tuple[int, int] = (0, 0)
    """The time and the version at which it last opened, which identify its page."""
    commands: tuple[str, ...] = ()
    """The ids of the operators' latest commands."""

    def count(self, spec: Breaker, bucket: int, calls: int, failures: int, now: int) -> bool:
        """Tells whether `judge` may now find a transition."""
        if self.status == "open" or (self.status == "closed" and bucket <= now - spec.window):
            return False
        if (known := self.buckets.get(bucket)) is None:
            self._forget(spec, now)
            known = 0, 0
        self.buckets[bucket] = known[0] + calls, known[1] + failures
        self.calls += calls
        self.failures += failures
        return self.status != "closed" or self.failures / self.calls >= spec.failure_rate

    def judge(self, spec: Breaker, now: int, *, blind: bool) -> Transition | None:
        """After calls were counted. While keystate is blind it is reading a backlog, of which it has seen only part."""
        if self.status == "half_open":
            return self._judge_probes(spec, now)
        if self.status == "open" or not self._is_failing(spec):
            return None
        self._forget(spec, now)
        if not self._is_failing(spec):
            return None
        if blind:
            self.due_at = self.due_at or now
            return None
        reason = f"{self._tally(spec)} within {format_duration(spec.window)}."
        self.by = None
        return self._move("open", reason, now, now + spec.cool_down)

    def wake(self, spec: Breaker, now: int, *, was_blind: bool) -> Transition | None:
        self.due_at = None
        if self.status == "closed":
            return self.judge(spec, now, blind=False)
        # No probe could go out, or be heard, while keystate was blind.
        if self.status == "open" or was_blind:
            return self._move("half_open", self.reason or "", now, now + max(spec.cool_down, LAST_PROBE))
        if self.calls:
            return self._conclude(spec, now)
        # Staying open would hold the retries for good, and those are the calls that could tell.
        return self._close("no call came to test it, which does not mean that it recovered", now)

    def obey(self, command: BreakerCommand, now: int) -> Transition | None:
        if command.id in self.commands:
            return None
        self.commands = (*self.commands[1 - _REMEMBERED_COMMANDS :], command.id)
        who, note = command.agent or "An operator", f": {command.note.rstrip('.')}" if command.note else ""
        if command.command == "open":
            self.by, until = command.agent, now + command.duration
            return self._move("open", f"{who} opened it until {format_time(until)}{note}.", now, until)
        if self.status == "closed":
            return None
        return self._close(f"{command.agent or 'an operator'} closed it{note}", now, command.agent)

    def retire(self, now: int) -> Transition:
        """Its breaker has left the rules, or watches something else."""
        return self._close("its breaker was removed or changed, which does not mean that it recovered", now)

    def _is_failing(self, spec: Breaker) -> bool:
        return self.calls >= spec.min_calls and self.failures / self.calls >= spec.failure_rate

    def _judge_probes(self, spec: Breaker, now: int) -> Transition | None:
        if self.calls >= spec.probes or self.failures / spec.probes >= spec.failure_rate:
            return self._conclude(spec, now)
        if self.calls and not self.failures:
            self.due_at = min(self.due_at or now, now + LAST_PROBE)
        return None

    def _conclude(self, spec: Breaker, now: int) -> Transition:
        if self.failures / self.calls >= spec.failure_rate:
            return self._move("open", f"{self._tally(spec)} when it was probed.", now, now + spec.cool_down)
        worked = f"{self.calls - self.failures:,} of {self.calls:,} {_NOUNS[spec.kind].format(spec.target)}"
        return self._close(f"it recovered: {worked} succeeded", now)

    def _tally(self, spec: Breaker) -> str:
        failed = "were refused" if spec.kind == "edge" else "failed"
        return f"{self.failures:,} of {self.calls:,} {_NOUNS[spec.kind].format(spec.target)} {failed}"

    def _close(self, reason: str, now: int, by: str | None = None) -> Transition:
        self.by = by
        return self._move("closed", reason, now, None)

    def _move(self, status: BreakerStatus, reason: str, now: int, due_at: int | None) -> Transition:
        previous = self.status
        if (previous == "closed") != (status == "closed"):
            self.since = now
            self.episode = self.episode if status == "closed" else (now, self.version)
        self.status, self.reason, self.due_at = status, reason, due_at
        self.version += 1
        self.buckets, self.calls, self.failures = {}, 0, 0
        return Transition(status, previous, reason)

    def _forget(self, spec: Breaker, now: int) -> None:
        oldest = now - spec.window
        if self.status == "closed" and self.buckets and min(self.buckets) <= oldest:
            for bucket in [bucket for bucket in self.buckets if bucket <= oldest]:
                calls, failures = self.buckets.pop(bucket)
                self.calls -= calls
                self.failures -= failures
