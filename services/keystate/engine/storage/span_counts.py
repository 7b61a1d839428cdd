"""A scope's running totals of the spans that were read and skipped. Nothing is judged by them."""

from keystate.engine.storage import snapshot
from keystate.messages.log import SpanCount, SpanCounts

MOST_KINDS = 40
"""Of those that were read, and again of those that were skipped. Further kinds are counted together."""
OTHER = "other kinds"


def added(totals: list[SpanCount], entry: SpanCounts) -> list[SpanCount]:
    rows = {(row.kind, row.skipped): row for row in totals}
    for new in entry.counts:
        key = new.kind, new.skipped
        if key not in rows and sum((skipped is None) == (new.skipped is None) for _, skipped in rows) >= MOST_KINDS:
            key = OTHER, new.skipped
        count = new.count + (rows[key].count if key in rows else 0)
        rows[key] = SpanCount(kind=key[0], skipped=key[1], count=count)
    return sorted(rows.values(), key=lambda row: (row.skipped is not None, -row.count, row.kind))


def read_span_counts(value: bytes) -> list[SpanCount]:
    return snapshot.load(value, list[SpanCount])
