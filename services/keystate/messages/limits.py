"""The bounds on what a sender can make keystate hold."""

from dataclasses import dataclass

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True, slots=True)
class Limits:
    """Sizes are bytes of JSON."""

    event_bytes: int = 512 * KIB
    value_bytes: int = 64 * KIB
    nesting: int = 64
    request_bytes: int = 16 * MIB
    effects_per_run: int = 1000
    run_bytes: int = 4 * MIB


DEFAULT_LIMITS = Limits()
