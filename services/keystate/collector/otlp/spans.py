"""What keystate needs of a span or a log record, whichever encoding it came in."""

from typing import Any, NamedTuple

from msgspec import Struct

from keystate.collector.events.translation import TooMany
from keystate.messages.limits import Limits

Attributes = dict[str, Any]

OK, ERROR = 1, 2
SERVER = 2
_BYTES_A_SPAN = 128


class SpanEvent(Struct, kw_only=True):
    name: str
    time: int
    attributes: Attributes


class Span(Struct, kw_only=True):
    """Ids are lower-case hex, and times epoch nanoseconds. A log record is a span that has only its one event."""

    trace_id: str
    span_id: str
    parent_id: str | None = None
    """Empty for a root. A log record has none."""
    library: str = ""
    """The instrumentation that made it."""
    name: str = ""
    is_server: bool = False
    start: int = 0
    end: int = 0
    status: int = 0
    message: str = ""
    attributes: Attributes
    resource: Attributes
    events: list[SpanEvent]

    def __post_init__(self) -> None:
        # An overlong id stays invalid, and is not copied whole into each of the span's evaluations.
        self.trace_id, self.span_id = self.trace_id[:40], self.span_id[:40]
        if self.parent_id:
            self.parent_id = self.parent_id[:40] if self.parent_id.strip("0") else ""

    def event(self, name: str) -> Attributes:
        """The attributes of its last event of that name."""
        return next((event.attributes for event in reversed(self.events) if event.name == name), {})


class Broken(NamedTuple):
    """A span that cannot be read, among others that can."""

    original: bytes
    problem: str


def log_record(trace_id: str, span_id: str, event: SpanEvent, resource: Attributes) -> Span:
    # Before log records had a field for it, an event's name was an attribute.
    event.name = event.name or str(event.attributes.get("event.name", ""))
    return Span(trace_id=trace_id, span_id=span_id, attributes={}, resource=resource, events=[event])


def check_count(count: int, limits: Limits) -> None:
    if count > (most := max(limits.request_bytes // _BYTES_A_SPAN, 1000)):
        raise TooMany(f"the request has over {most:,} spans or log records. Send smaller batches")


def is_protobuf(head: bytes) -> bool:
    """It starts with a field's tag or, in a Collector's file, a length. It has the tags of a span and of its id."""
    return (head[:1] == b"\n" or (head[:1] < b"\x08" and head[4:5] == b"\n")) and b"\x12" in head and b"\n\x10" in head
