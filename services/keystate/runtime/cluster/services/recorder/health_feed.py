"""Each service's vitals as points in InfluxDB, for the pipeline's dashboard."""

from functools import partial

from keystate.history.influx import Health, InfluxWriter, report_health
from keystate.runtime.cluster.health import Vitals
from keystate.runtime.cluster.process import Process, now
from keystate.runtime.cluster.tasks import all_of

_BEATS = 5


async def report_vitals(process: Process, influx: InfluxWriter) -> None:
    every = _BEATS * process.settings.beat
    await all_of(report_health(influx, v.service, partial(_health, process, v), every) for v in process.services)


def _health(process: Process, vitals: Vitals) -> Health:
    pulses = list(vitals.pulses.values())
    clocks = [pulse.clock for pulse in pulses if pulse.clock]
    engine, executor = vitals.service == "engine", vitals.service == "executor"
    sample = process.metrics.get_sample_value
    return Health(
        ready=vitals.problem() is None,
        lag=sum(pulse.lag for pulse in pulses),
        handled=vitals.handled,
        delay=max(0, now() - min(clocks)) / 1000 if clocks else None,
        live_runs=sum(pulse.live_runs or 0 for pulse in pulses) if engine else None,
        blind=any(pulse.blind for pulse in pulses) if engine else None,
        refused_scopes=len(process.rules.refused) if engine else None,
        oldest_undelivered=sample("keystate_oldest_undelivered_action_seconds") if executor else None,
        undelivered=int(sample("keystate_undelivered_actions") or 0) if executor else None,
    )
