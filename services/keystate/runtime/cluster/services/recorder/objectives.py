"""The objectives of the whole cluster. One recorder counts all ended runs, so that each alert goes out once."""

import asyncio

import msgspec
from msgspec import Struct

from keystate.history.influx import InfluxWriter, objective_lines
from keystate.messages.records import RunRecord
from keystate.runtime.cluster.client.hanging import end_hanging
from keystate.runtime.cluster.client.reader import Reader, reading, restore
from keystate.runtime.cluster.client.writer import Writer, writing
from keystate.runtime.cluster.health import Pulse
from keystate.runtime.cluster.process import Process, now
from keystate.runtime.cluster.tasks import together
from keystate.runtime.cluster.topics import output
from keystate.runtime.cluster.topics.objectives import COUNTED, OBJECTIVES, tracker_of
from keystate.runtime.cluster.topics.outages import FOR_ALL, post_for_all
from keystate.runtime.cluster.topics.position import VERSION, read_own
from keystate.slo import Tracker

_POINTS_EVERY = 10.0


class _Counted(Struct, kw_only=True):
    """How far each partition of the runs topic is in the counts."""

    version: int = VERSION
    offsets: dict[int, int] = {}
    times: dict[int, int] = {}


async def keep_objectives(process: Process, pulse: Pulse) -> None:
    kafka = process.kafka
    while process.rules.scopes is None:
        pulse.problem = "waits for etcd"
        await asyncio.wait([process.rules.changed])
    async with writing(kafka, "objectives", "records", "actions", transactional_id="recorder.objectives") as writer:
        await end_hanging(kafka, writer, OBJECTIVES, FOR_ALL)
        stored = await restore(kafka, OBJECTIVES)
        where = kafka.settings.named("objectives")
        counted = read_own(stored[COUNTED], _Counted, where) if COUNTED in stored else _Counted()
        tracker = tracker_of(kafka, stored)
        offsets = {place: counted.offsets.get(place.number) for place in kafka.places("runs")}
        async with reading(kafka, offsets, {place: counted.times.get(place.number, 0) for place in offsets}) as reader:
            jobs = [_count(process, tracker, reader, writer, pulse)]
            await together(*jobs, *([_write_points(process, tracker, process.influx)] if process.influx else []))


async def _count(process: Process, tracker: Tracker, reader: Reader, writer: Writer, pulse: Pulse) -> None:
    kafka, topic = process.kafka, process.settings.named("runs")
    saved = dict(reader.positions)
    ends = {place: await kafka.end_of(place) for place in saved}
    while True:
        scopes = process.rules.last_known
        if not scopes and not process.rules.copy.deleted:
            # etcd is new or has lost the rules. Ended runs wait, as they cannot be counted without their objectives.
            pulse.progress()
            await asyncio.wait([process.rules.changed], timeout=process.settings.beat)
            continue
        for messages in (await reader.read(0.1, 2000)).values():
            for _, record in output.records_in(messages, topic):
                if isinstance(record, RunRecord):
                    tracker.count(scopes.get(record.scope or ""), record)
        pulse.lag = reader.lag()
        caught_up = reader.caught_up(ends) and not pulse.lag
        mail = post_for_all(kafka, tracker.alerts(scopes, now()) if caught_up else ())
        changes = tracker.take_changes()
        if mail or changes or reader.positions != saved:
            saved = dict(reader.positions)
            counted = _Counted(
                offsets={place.number: offset for place, offset in saved.items()},
                times={place.number: time for place, time in reader.times.items()},
            )
            mail[OBJECTIVES] += [(key.encode(), value, ()) for key, value in changes]
            mail[OBJECTIVES].append((COUNTED, msgspec.json.encode(counted), ()))
            await writer.commit(mail)
        pulse.progress()
        if caught_up:
            await asyncio.sleep(process.settings.beat)


async def _write_points(process: Process, tracker: Tracker, influx: InfluxWriter) -> None:
    while True:
        await asyncio.sleep(_POINTS_EVERY * process.settings.beat)
        instant = now()
        reports = tracker.reports(process.rules.last_known, instant)
        await influx.write([line for report in reports for line in objective_lines(report, instant)])
