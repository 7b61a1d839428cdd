"""How each process of keystate itself is doing, as points."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass

from keystate.history.influx.protocol import Field, line, number, series
from keystate.history.influx.writer import InfluxWriter

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Health:
    """A service leaves out what it does not know."""

    ready: bool
    lag: int | None = None
    """Messages that wait for it."""
    delay: float | None = None
    """Seconds by which its clock is behind."""
    handled: int | None = None
    """Messages since it started."""
    live_runs: int | None = None
    blind: bool | None = None
    oldest_undelivered: float | None = None
    """In seconds."""
    undelivered: int | None = None
    refused_scopes: int | None = None


def health_line(service: str, instance: str, health: Health, rate: float | None, stamp: int) -> str:
    counts = {name: getattr(health, name) for name in ("ready", "lag", "live_runs", "blind", "undelivered")}
    counts["refused_scopes"] = health.refused_scopes
    fields: dict[str, Field] = {name: int(count) for name, count in counts.items() if count is not None}
    fields |= {"delay": number(health.delay), "oldest_undelivered": number(health.oldest_undelivered)}
    return line(series("health", service=service, instance=instance), fields | {"rate": number(rate)}, stamp)


async def report_health(writer: InfluxWriter, service: str, read: Callable[[], Health], every: float = 5.0) -> None:
    """Runs until cancelled. While InfluxDB is down it takes no samples, and the gap shows on the dashboard."""
    instance = f"{socket.gethostname()}:{os.getpid()}"
    handled, sampled = None, time.monotonic()
    while True:
        try:
            health, now = read(), time.monotonic()
        except Exception:
            log.exception("Cannot tell the health of %s", service)
        else:
            rate = None
            if handled is not None and health.handled is not None and now > sampled:
                rate = max(health.handled - handled, 0) / (now - sampled)
            handled, sampled = health.handled, now
            await writer.write([health_line(service, instance, health, rate, time.time_ns())])
        await asyncio.sleep(every)
