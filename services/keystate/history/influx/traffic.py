"""A point for each call, under the names of its tool, model, agent or edge, so that a dashboard can group by them.

Senders choose those names and each tag value costs InfluxDB memory. So a process tells apart only the first that it
meets in each scope, and writes the rest as one.
"""

from collections import defaultdict

from keystate.history.influx.protocol import Field, number, series
from keystate.messages.events import ModelEvent, StepEvent
from keystate.messages.records import GateRecord
from keystate.messages.times import SECOND

MOST_NAMES = 100
OTHER = "(other)"

_names: defaultdict[tuple[str | None, str], set[str]] = defaultdict(set)


def of_call(call: StepEvent | ModelEvent) -> tuple[str, dict[str, Field]]:
    kind, name = ("step", call.name) if isinstance(call, StepEvent) else ("model", call.model)
    duration = None if call.duration is None else call.duration / SECOND
    fields: dict[str, Field] = {"failed": int(bool(call.error)), "duration": duration, "cost": number(call.cost)}
    return _series(call.scope, kind, name, call.agent), fields


def of_handoff(record: GateRecord) -> tuple[str, dict[str, Field]]:
    return _series(record.scope, "edge", record.edge, None), {"failed": int(not record.allowed)}


def _series(scope: str | None, kind: str, name: str | None, agent: str | None) -> str:
    return series("traffic", scope=scope, kind=kind, target=_tag(scope, kind, name), agent=_tag(scope, "agent", agent))


def _tag(scope: str | None, kind: str, name: str | None) -> str | None:
    known = _names[scope, kind]
    if name is None or name in known:
        return name
    if len(known) >= MOST_NAMES:
        return OTHER
    known.add(name)
    return name
