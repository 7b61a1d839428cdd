"""Events, records, objectives and keystate's own health as points in InfluxDB."""

from keystate.history.influx.health import Health, report_health
from keystate.history.influx.objectives import objective_lines
from keystate.history.influx.points import entry_lines, record_lines
from keystate.history.influx.settings import InfluxSettings
from keystate.history.influx.writer import InfluxWriter

__all__ = [
    "Health",
    "InfluxSettings",
    "InfluxWriter",
    "entry_lines",
    "objective_lines",
    "record_lines",
    "report_health",
]
