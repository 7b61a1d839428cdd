"""How each service of this process is doing: what readiness, metrics and the pipeline's dashboard all read."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from keystate.runtime.cluster.client.connection import Kafka


@dataclass(slots=True)
class Pulse:
    """One stream of work, such as a partition."""

    problem: str | None = "is starting"
    doubt: str | None = None
    """Why it is not ready although it makes progress."""
    progress_at: float = 0.0
    lag: int = 0
    clock: int | None = None
    live_runs: int | None = None
    blind: bool | None = None

    def progress(self) -> None:
        self.problem, self.progress_at = None, time.monotonic()


@dataclass(slots=True)
class ServiceHealth:
    service: str
    kafka: Kafka | None = None
    joined: bool = False
    handled: int = 0
    failures: int = 0
    pulses: dict[str, Pulse] = field(default_factory=dict)

    @contextmanager
    def pulse(self, stream: str) -> Iterator[Pulse]:
        pulse = self.pulses[stream] = Pulse()
        try:
            yield pulse
        finally:
            del self.pulses[stream]

    def problem(self) -> str | None:
        """Why the service is not ready. Being ready means recent progress on all that it holds."""
        if self.kafka is None:
            return "Kafka has not been reached yet"
        recently = time.monotonic() - self.kafka.settings.gap / 1000
        if self.kafka.heard_at < recently:
            return "Kafka does not answer"
        if not self.joined:
            return f"the {self.service} is joining its group"
        for stream, pulse in self.pulses.items():
            if pulse.problem or pulse.progress_at < recently:
                return f"the {self.service}'s work on {stream} {pulse.problem or 'makes no progress'}"
            if pulse.doubt:
                return f"the {self.service}'s work on {stream} {pulse.doubt}"
        return None


class HealthMetrics:
    def __init__(self, services: list[ServiceHealth], registry: CollectorRegistry) -> None:
        self._services = services
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        by_service, by_stream = ["service"], ["service", "stream"]
        ready = GaugeMetricFamily(
            "keystate_service_ready", "1 while the service is making progress.", labels=by_service
        )
        handled = CounterMetricFamily("keystate_service_messages", "Events or messages handled.", labels=by_service)
        failures = CounterMetricFamily(
            "keystate_service_failures", "Times that the service restarted its work after an error.", labels=by_service
        )
        lag = GaugeMetricFamily("keystate_lag_messages", "Offsets not read yet.", labels=by_stream)
        clock = GaugeMetricFamily(
            "keystate_partition_clock_seconds", "The time up to which events are processed.", labels=by_stream
        )
        runs = GaugeMetricFamily("keystate_partition_live_runs", "Runs that have not ended.", labels=by_stream)
        blind = GaugeMetricFamily("keystate_partition_blind", "Whether timers and policies wait.", labels=by_stream)
        for health in self._services:
            ready.add_metric([health.service], health.problem() is None)
            handled.add_metric([health.service], health.handled)
            failures.add_metric([health.service], health.failures)
            for stream, pulse in list(health.pulses.items()):
                seconds = pulse.clock / 1000 if pulse.clock else None
                for family, value in (
                    (lag, pulse.lag),
                    (clock, seconds),
                    (runs, pulse.live_runs),
                    (blind, pulse.blind),
                ):
                    if value is not None:
                        family.add_metric([health.service, stream], value)
        yield from (ready, handled, failures, lag, clock, runs, blind)
