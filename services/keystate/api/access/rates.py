"""How often something may happen."""

import math


class Allowance:
    """A token bucket that may be overdrawn, so that no batch is too large ever to pass: the next one waits for it."""

    __slots__ = ("_burst", "_left", "_per_second", "_seen_at")

    def __init__(self, per_second: float, burst: float, now: float) -> None:
        self._per_second = per_second
        self._burst = self._left = burst
        self._seen_at = now

    def spend(self, amount: int, now: float) -> int:
        """0 if it was spent, else the whole seconds to wait. A refusal costs nothing."""
        self._left = min(self._burst, self._left + (now - self._seen_at) * self._per_second)
        self._seen_at = now
        if self._left < 1:
            return math.ceil((1 - self._left) / self._per_second)
        self._left -= amount
        return 0


class Failures:
    """Wrong tokens, by the address that they came from."""

    BURST = 20
    PER_SECOND = 1
    MOST_ADDRESSES = 10_000

    def __init__(self) -> None:
        self._by_address: dict[str, Allowance] = {}

    def count(self, address: str, now: float) -> int:
        """0 if it is within the limit, else the seconds to wait."""
        allowance = self._by_address.pop(address, None) or Allowance(self.PER_SECOND, self.BURST, now)
        self._by_address[address] = allowance
        if len(self._by_address) > self.MOST_ADDRESSES:
            del self._by_address[next(iter(self._by_address))]
        return allowance.spend(1, now)
