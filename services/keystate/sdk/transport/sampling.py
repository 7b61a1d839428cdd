"""Which readings of a busy state are worth sending. It does no I/O."""

from keystate.messages.times import SECOND


class Sampler:
    """Sends readings in unbroken bursts of `streak`, so that "so many in a row" means to the engine what it says.

    Nothing is sent by a timer: a state whose agent has stopped must go stale.
    """

    def __init__(self, ttl: float | None, streak: int, every: float | None) -> None:
        if streak < 1:
            raise ValueError("`streak` must be 1 or more: the largest of the state's `worsen` and `recover`")
        # A third of the TTL leaves room for one late or lost report.
        limits = [limit * SECOND for limit in (None if ttl is None else ttl / 3, every) if limit is not None]
        self._longest_silence = min(limits, default=float("inf"))
        self._streak = streak
        self._on_change = every is None
        self._reading: bytes | None = None
        self._epoch: int | None = None
        self._owed = 0
        self._began_at = 0

    def wants(self, reading: bytes, now: int, epoch: int) -> bool:
        """`epoch` changes when the engine may have forgotten the state, as it does when a stage reopens."""
        overdue = not 0 <= now - self._began_at < self._longest_silence
        if epoch != self._epoch or (reading != self._reading if self._on_change else overdue):
            self._owed, self._began_at = self._streak, now
        elif overdue:
            self._owed, self._began_at = max(self._owed, 1), now
        self._reading, self._epoch = reading, epoch
        if not self._owed:
            return False
        self._owed -= 1
        return True
