"""The stream of the embedded server, from its log and its table of records."""

import asyncio
import sqlite3
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing

from keystate.collector.files.export import wire_form
from keystate.history.stream import Batch, Cursor, Read, UnknownCursor, Wanted, event_item, merged, record_item
from keystate.history.view import View
from keystate.messages.log import decode_entry
from keystate.messages.times import format_time, parse_time
from keystate.runtime.embedded.log_calls import decode_head
from keystate.runtime.embedded.retention import Expired
from keystate.runtime.embedded.store import POSITIONS_A_MILLISECOND

_EVENTS, _RECORDS = 0, 1
_ENDS = """SELECT coalesce((SELECT max(position) FROM log), 0) + 1,
                  coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'records'), 0) + 1"""


class StoredStream:
    def __init__(self, view: View) -> None:
        self._view = view

    async def since(self, instant: int) -> Cursor:
        return await asyncio.to_thread(self._since, instant)

    async def read(self, after: Cursor, wanted: Wanted) -> Read:
        return await asyncio.to_thread(self._read, after, wanted)

    def _since(self, instant: int) -> Cursor:
        with self._view.reading() as db:
            log_end, records_end = db.execute(_ENDS).fetchone()

            def is_since(first: int) -> bool:
                row = db.execute("SELECT time FROM records WHERE id >= ? ORDER BY id LIMIT 1", (first,)).fetchone()
                return row is None or row[0] >= format_time(instant)

            record = bisect_left(range(records_end), True, key=is_since)
        return min(instant * POSITIONS_A_MILLISECOND, log_end), record

    def _read(self, after: Cursor, wanted: Wanted) -> Read:
        with self._view.reading() as db:
            log_end, records_end = db.execute(_ENDS).fetchone()
            # Retention can take the log's last row, so only the records tell that a cursor is from the future.
            if len(after) != 2 or after[_RECORDS] > records_end:
                raise UnknownCursor
            after = (after[_EVENTS] if wanted.types else log_end, after[_RECORDS] if wanted.kinds else records_end)
            return merged(
                after, [_events(db, after[_EVENTS], wanted), _records(db, after[_RECORDS], wanted)], wanted.limit
            )


def _events(db: sqlite3.Connection, first: int, wanted: Wanted) -> Iterator[Batch]:
    query, expired = "SELECT position, received, entries FROM log WHERE position >= ? ORDER BY position", None
    with closing(db.execute(query, (first,))) as rows:
        for position, received, entries in rows:
            items = []
            if wanted.may_be_in(entries):
                expired = expired or Expired(db)
                for line in expired.remaining(received, entries):
                    if wanted.event((head := decode_head(line)).type, head.scope):
                        items.append(event_item(wire_form(decode_entry(line))))
            yield Batch(received, _EVENTS, position + 1, len(entries), items)


def _records(db: sqlite3.Connection, first: int, wanted: Wanted) -> Iterator[Batch]:
    query = "SELECT id, scope, kind, time, body FROM records WHERE id >= ? ORDER BY id"
    with closing(db.execute(query, (first,))) as rows:
        for row, scope, kind, time, body in rows:
            items = [record_item(body)] if wanted.record(kind, scope) else []
            yield Batch(parse_time(time), _RECORDS, row + 1, len(body), items)
