"""What every foreign format becomes first: events as a sender would write them, which are then read like any other."""

from hashlib import sha256
from typing import Any, NamedTuple

from msgspec.structs import replace

from keystate.collector.errors import Unreadable
from keystate.collector.events.fields import LONGEST_ID
from keystate.collector.events.parse import parse_event, rejection
from keystate.collector.events.values import decode_json, encode_json
from keystate.messages.events import Event
from keystate.messages.limits import Limits
from keystate.messages.log import Rejection

Json = dict[str, Any]


class TooMany(Unreadable):
    """A request is within the limit in bytes, but has too many parts to be read."""


class Translation(NamedTuple):
    """One event, or why there is none."""

    place: int
    """Which span, envelope or update of the request it is from."""
    event: Json
    """With a `problem`, as much of it as is known."""
    problem: str | None = None
    original: bytes | None = None
    """What a rejection keeps, if that is not the event."""

    @property
    def kept(self) -> bytes:
        return encode_json(self.event) if self.original is None else self.original

    def entry(self, where: str, limits: Limits) -> Event | Rejection:
        problem = self.problem
        if problem is None:
            try:
                return parse_event(self.event, limits)
            except Unreadable as error:
                problem = str(error)
        names = encode_json({field: self.event.get(field) for field in ("scope", "run", "run_id")})
        refused = rejection(names, problem, where=where, limits=limits)
        return replace(refused, raw=self.kept[: limits.event_bytes].decode(errors="backslashreplace"))


def decode_foreign(raw: bytes, limits: Limits) -> Any:
    """`decode_json`, without its advice to write one of keystate's own events.

    Nothing is repaired yet, since it may turn out to be a gate event.
    """
    try:
        return decode_json(raw, limits, lambda data, _: data)
    except Unreadable as error:
        raise Unreadable(str(error).partition(". Write an event like")[0]) from None


def given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def identity(*parts: str) -> str:
    """An event's id that no other parts give: they are joined, or hashed where that is too long or ambiguous."""
    joined = " ".join(parts)
    if len(joined) <= LONGEST_ID and joined.count(" ") == len(parts) - 1 and joined.isprintable():
        return joined
    return sha256(encode_json(parts)).hexdigest()


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
