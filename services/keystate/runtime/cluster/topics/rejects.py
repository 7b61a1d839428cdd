"""The rejected topic: each message is what a sender wrote, with the reason in its headers."""

from collections.abc import Iterable
from dataclasses import dataclass

from keystate.messages.log import Rejection
from keystate.messages.times import format_time
from keystate.runtime.cluster.client.connection import Kafka, Place
from keystate.runtime.cluster.client.reader import Message, read_to_end
from keystate.runtime.cluster.client.writer import Outgoing
from keystate.runtime.cluster.topics.batches import Origin


@dataclass(frozen=True, slots=True, kw_only=True)
class Reject:
    id: str
    """Its partition and offset in the rejected topic, as `2-117`."""
    time: str
    """When it was first sent."""
    reason: str
    where: str
    scope: str | None
    run: str | None
    raw: bytes
    size: int
    sha256: str | None
    """Of the whole, when `raw` is only its beginning."""
    place: Place
    key: bytes


def as_message(key: str, rejection: Rejection, origin: Origin) -> Outgoing:
    size, digest = origin.cut or (len(origin.raw), None)
    headers = {
        "reason": rejection.reason,
        "where": rejection.where,
        "time": format_time(origin.time or rejection.received),
        "scope": rejection.scope,
        "run": rejection.run,
        "size": str(size),
        "sha256": digest,
    }
    given = [(name, text.encode(errors="backslashreplace")) for name, text in headers.items() if text is not None]
    return key.encode(), origin.raw, given


async def waiting(kafka: Kafka) -> list[Reject]:
    """Those that have not been sent again, oldest first. A null under its key marks one that has."""
    found: dict[tuple[Place, bytes | None], Reject] = {}
    for place in kafka.places("rejected"):
        async for messages in read_to_end(kafka, place):
            for message in messages:
                if message.value is None:
                    found.pop((place, message.key), None)
                else:
                    found[place, message.key] = _read(place, message)
    return sorted(found.values(), key=lambda reject: reject.time)


def _read(place: Place, message: Message) -> Reject:
    headers = _text(message.headers)
    raw, size = message.value or b"", headers.get("size", "")
    return Reject(
        id=f"{place.number}-{message.offset}",
        time=headers.get("time") or format_time(message.timestamp),
        reason=headers.get("reason", ""),
        where=headers.get("where", ""),
        scope=headers.get("scope"),
        run=headers.get("run"),
        raw=raw,
        size=int(size) if size.isdecimal() else len(raw),
        sha256=headers.get("sha256"),
        place=place,
        key=message.key or b"",
    )


def _text(headers: Iterable[tuple[str, bytes | None]]) -> dict[str, str]:
    return {name: value.decode(errors="replace") for name, value in headers if value is not None}
