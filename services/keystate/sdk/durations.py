"""Lengths of time, as callers give them."""

import math
from datetime import timedelta

from keystate.messages.times import SECOND, parse_duration

Duration = float | str | timedelta
"""Seconds, or text as in a scope file: `30s`, `1h30m`."""


def seconds(given: Duration) -> float:
    return parse_duration(given.total_seconds() if isinstance(given, timedelta) else given) / SECOND


def reported(given: Duration | None) -> Duration | None:
    """Never raises. What is no duration is sent as it is, so that the rejection says what is wrong with it."""
    if given is None or (isinstance(given, float) and not math.isfinite(given)):
        return None
    try:
        return seconds(given)
    except (ValueError, OverflowError):
        return given
