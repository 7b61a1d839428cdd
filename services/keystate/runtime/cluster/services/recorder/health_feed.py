"""Each service's health as points in InfluxDB, for the pipeline's dashboard."""

from functools import partial

from keystate.history.influx import Health, InfluxWriter, report_health
from keystate.runtime.cluster.health import ServiceHealth
from keystate.runtime.cluster.process import Process, now
from keystate.runtime.cluster.tasks import all_of

_BEATS = 5


async def send_health(process: Process, influx: InfluxWriter) -> None:
    every = _BEATS * process.settings.beat
    await all_of(report_health(influx, v.service, partial(_health, process, v), every) for v in process.services)


def _health(process: Process, service_health: ServiceHealth) -> Health:
    pulses = list(service_health.pulses.values())
    clocks = [pulse.clock for pulse in pulses if pulse.clock]
    engine, executor = service_health.service == "engine", service_health.service == "executor"
    sample = process.metrics.get_sample_value
    return Health(
        ready=service_health.problem() is None,
        lag=sum(pulse.lag for pulse in pulses),
        handled=service_health.handled,
        delay=max(0, now() - min(clocks)) / 1000 if clocks else None,
        live_runs=sum(pulse.live_runs or 0 for pulse in pulses) if engine else None,
        blind=any(pulse.blind for pulse in pulses) if engine else None,
        refused_scopes=len(process.rules.refused) if engine else None,
        oldest_undelivered=sample("keystate_oldest_undelivered_action_seconds") if executor else None,
        undelivered=int(sample("keystate_undelivered_actions") or 0) if executor else None,
    )
