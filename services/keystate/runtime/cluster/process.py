"""What the services of one process share."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry

from keystate.runtime.cluster.client.connection import Kafka
from keystate.runtime.cluster.health import ServiceHealth
from keystate.runtime.cluster.settings import KafkaSettings

if TYPE_CHECKING:
    from keystate.api.ports import Backend
    from keystate.executor import Settings as Routes
    from keystate.history.influx import InfluxWriter
    from keystate.runtime.cluster.live_rules import LiveRules


@dataclass(kw_only=True)
class Process:
    """A part that none of its services needs is never set, so that its libraries are not even imported."""

    settings: KafkaSettings
    services: list[ServiceHealth]
    metrics: CollectorRegistry
    influx: "InfluxWriter | None" = None
    kafka: Kafka = field(init=False)
    rules: "LiveRules" = field(init=False)
    routes: "Routes" = field(init=False)
    backend: "asyncio.Future[Backend]" = field(default_factory=asyncio.Future)
    """Set by the API once it knows the rules in force. From then on its routes are served."""
    stop: asyncio.Event = field(default_factory=asyncio.Event)

    def problem(self) -> str | None:
        """Why the process is not ready. An outage of InfluxDB must not take the API that shares it out of service."""
        deciding = [
            service_health for service_health in self.services if service_health.service != "recorder"
        ] or self.services
        return next((problem for service_health in deciding if (problem := service_health.problem())), None)


def now() -> int:
    return time.time_ns() // 1_000_000
