"""Copies the log and the records to InfluxDB from cursors in the database, so an outage only makes them wait."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from keystate.api.clock import now
from keystate.history.influx import InfluxWriter, entry_lines, objective_lines, record_lines
from keystate.messages.log import decode_entry
from keystate.messages.records import decode_record
from keystate.messages.times import parse_time
from keystate.runtime.embedded.store import Store
from keystate.slo import ObjectiveReport

IDLE_SECONDS = 0.5
OBJECTIVES_EVERY_SECONDS = 10
BYTES_A_WRITE = 4 * 1024 * 1024
"""Several requests, which go side by side. InfluxDB 3 takes a second to answer each."""
ITEMS_A_TURN = 100
"""How many entries or records are turned into lines before the loop may take requests again."""

_LOG, _RECORDS = "influx_log", "influx_records"
_QUERIES = {
    _LOG: "SELECT position, entries FROM log WHERE position > ? ORDER BY position",
    _RECORDS: "SELECT id, body FROM records WHERE id > ? ORDER BY id",
}


async def copy_history(store: Store, writer: InfluxWriter) -> None:
    while True:
        # A database in trouble is told of by the commits. Lines that are written twice overwrite themselves.
        with suppress(sqlite3.Error):
            await copy_backlog(store, writer)
        await asyncio.sleep(IDLE_SECONDS)


async def copy_backlog(store: Store, writer: InfluxWriter) -> None:
    while sum([await _copy_some(store, writer, cursor) for cursor in _QUERIES]) >= BYTES_A_WRITE:
        pass


async def copy_objectives(writer: InfluxWriter, reports: Callable[[], Sequence[ObjectiveReport]]) -> None:
    while True:
        await writer.write([line for report in reports() for line in objective_lines(report, now())])
        await asyncio.sleep(OBJECTIVES_EVERY_SECONDS)


def oldest_uncopied(store: Store) -> int | None:
    """The time from which retention must spare everything."""
    entry = store.db.execute(
        "SELECT received FROM log WHERE position > ? ORDER BY position LIMIT 1", (store.cursor(_LOG),)
    ).fetchone()
    record = store.db.execute(
        "SELECT time FROM records WHERE id > ? ORDER BY id LIMIT 1", (store.cursor(_RECORDS),)
    ).fetchone()
    return min([*(entry or ()), *map(parse_time, record or ())], default=None)


async def _copy_some(store: Store, writer: InfluxWriter, cursor: str) -> int:
    """Gives the number of bytes that it read."""
    rows, read = [], 0
    found = store.db.execute(_QUERIES[cursor], (store.cursor(cursor),))
    while read < BYTES_A_WRITE and (row := found.fetchone()):
        rows.append(row)
        read += len(row[1])
    found.close()
    if rows:
        lines: list[str] = []
        for count, more in enumerate(_lines(cursor, rows), 1):
            lines += more
            if count % ITEMS_A_TURN == 0:
                await asyncio.sleep(0)
        await writer.write(lines)
        store.save_cursor(cursor, rows[-1][0])
    return read


def _lines(cursor: str, rows: Sequence[tuple[int, bytes]]) -> Iterator[list[str]]:
    for position, body in rows:
        if cursor == _RECORDS:
            yield record_lines(decode_record(body))
        else:
            # Rows of one millisecond have consecutive positions. The factor keeps their entries' numbers apart.
            for number, line in enumerate(body.splitlines(), position * 7919):
                yield entry_lines(decode_entry(line), number)
