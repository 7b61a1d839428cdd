"""The wall clock."""

import time


def now() -> int:
    """In epoch milliseconds."""
    return time.time_ns() // 1_000_000
