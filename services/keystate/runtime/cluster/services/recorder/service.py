"""The recorder: the log and the records → InfluxDB, and in one of its processes the objectives.

Its offset moves only once InfluxDB has the points, so an outage loses nothing, and holds up nobody else.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from keystate.engine import objection
from keystate.history.influx import InfluxWriter, entry_lines, record_lines
from keystate.messages.events import BaseEvent, Event
from keystate.messages.log import RulesEntry
from keystate.rules import RulesError, compile_scope
from keystate.rules.model import Scope
from keystate.runtime.cluster.client.connection import Place
from keystate.runtime.cluster.client.group import Share, each_place, take_part
from keystate.runtime.cluster.client.offsets import Offsets
from keystate.runtime.cluster.client.reader import Message, reading
from keystate.runtime.cluster.health import Pulse, ServiceHealth
from keystate.runtime.cluster.process import Process
from keystate.runtime.cluster.services.recorder.objectives import keep_objectives
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.definitions import Name
from keystate.runtime.cluster.topics.log import Log
from keystate.runtime.cluster.topics.objectives import OBJECTIVES

_GATHER = 0.2
"""The seconds between writes when there is no backlog. A request costs as much as hundreds of points."""
_COMMIT_EVERY = 2.0
_MOST_RECORDS = 2000
_MOST_BATCHES = 200
_LINES_A_WRITE = 20_000
"""Of a backlog. InfluxDB 3 takes a second to answer a write, whatever its size."""

Lines = Callable[[Message], Sequence[str]]


async def run(process: Process, service_health: ServiceHealth) -> None:
    async def work(share: Share, place: Place, pulse: Pulse) -> None:
        if place == OBJECTIVES:
            await keep_objectives(process, pulse)
        elif process.influx:
            lines = _Readings(process, place).lines if place.name == "events" else partial(_record_lines, process)
            await _record(process.influx, lines, share, place, service_health, pulse)

    names: list[Name] = ["objectives", "events", "records"] if process.influx else ["objectives"]
    await take_part(process.kafka, service_health, names, each_place(service_health, work))


async def _record(
    influx: InfluxWriter, lines: Lines, share: Share, place: Place, service_health: ServiceHealth, pulse: Pulse
) -> None:
    offsets = Offsets(share, "recorder")
    await offsets.load(place)
    committed_at = 0.0
    most = _MOST_BATCHES if place.name == "events" else _MOST_RECORDS
    async with reading(share.kafka, offsets.starts, offsets.times) as reader:
        while True:
            pulse.progress()
            made: list[str] = []
            count, wait = 0, share.kafka.settings.beat
            while len(made) < _LINES_A_WRITE and (messages := (await reader.read(wait, most)).get(place)):
                made += await _all_lines(lines, messages)
                count, wait = count + len(messages), _GATHER
                if not reader.lag() or count >= _LINES_A_WRITE:
                    break
            pulse.lag = reader.lag() + count
            await influx.write(made)
            pulse.lag = reader.lag()
            service_health.handled += count
            if time.monotonic() - committed_at >= _COMMIT_EVERY:
                committed_at = time.monotonic()
                await offsets.save(reader.positions, reader.times)
            if not pulse.lag:
                await asyncio.sleep(_GATHER)


async def _all_lines(lines: Lines, messages: Sequence[Message]) -> list[str]:
    """In turns, so that an engine in the same process is not kept waiting."""
    made: list[str] = []
    turn_ends = time.monotonic() + 0.005
    for message in messages:
        made += lines(message)
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + 0.005
    return made


def _record_lines(process: Process, message: Message) -> list[str]:
    records = output.records_in([message], process.settings.named("records"))
    return [line for _, record in records for line in record_lines(record)]


class _Readings:
    """Leaves out what the rules refuse: names become tags, and a sender's typos must not make series without end."""

    def __init__(self, process: Process, place: Place) -> None:
        self._log = Log(process.settings, place.number, process.kafka.partitions)
        self._live = process.rules
        self._logged: dict[str, Scope] = {}

    def lines(self, message: Message) -> list[str]:
        batch = self._log.open(message)
        lines = []
        for index, entry in enumerate(batch.entries):
            if isinstance(entry, RulesEntry) and entry.text is not None:
                with suppress(RulesError):
                    self._logged[entry.scope] = compile_scope(entry.text, patterns=entry.patterns)
            elif isinstance(entry, BaseEvent) and self._is_known(entry):
                # A report keeps its place among the reports when a collector repeats it, so its point is overwritten.
                origin = batch.origins[index]
                lines += entry_lines(entry, (message.offset if batch.source is None else origin.offset) + origin.index)
        return lines

    def _is_known(self, event: Event) -> bool:
        if scope := self._logged.get(event.scope):
            return objection(scope, event) is None
        return not self._live.last_known or objection(self._live.last_known.get(event.scope), event) is None
