"""Lengths of time, as callers give them."""

from datetime import timedelta

from keystate.messages.times import SECOND, parse_duration

Duration = float | str | timedelta
"""Seconds, or text as in a scope file: `30s`, `1h30m`."""


def seconds(given: Duration) -> float:
    return parse_duration(given.total_seconds() if isinstance(given, timedelta) else given) / SECOND
