"""The stored form of a partition: a map from keys to values, each value a format version and then its data.

The data is MessagePack, which is written twice as fast as JSON. What holds an integer past 64 bits is JSON.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

from keystate.breakers import Circuit
from keystate.engine.clock import Clock
from keystate.engine.run import Run
from keystate.engine.storage.ledger import Answer, ChallengeData, EffectData, HandoffData, Ledger, Seen
from keystate.messages.log import RulesEntry
from keystate.messages.standing import Handoff

VERSION = 2
"""Version 2 adds fields at the ends of rows, so version 1 is read with their defaults."""

# The parts of the partition itself, whose keys have no run.
CLOCK, RULES, DELETED, JOURNAL = "clock", "rules", "deleted", "journal/"
SPANS, UNPRICED, EDITS = "spans", "unpriced", "edits"
BREAKERS, CIRCUITS, FALSE_ALARMS = "breakers", "circuits", "false_alarms"
# The parts of a run, beside those of its ledger.
RUN, ENDED = "run", "ended"

_LEDGER_MAPS = {"effect": "effects", "answer": "answers", "handoff": "handoffs", "challenge": "challenges"}
_PREFIX = bytes([VERSION])
_pack = msgspec.msgpack.Encoder().encode
_encode = msgspec.json.Encoder().encode
T = TypeVar("T")


class Key(NamedTuple):
    scope: str
    run: str
    part: str


class SnapshotError(Exception):
    """Stored state cannot be opened. Nothing has been changed."""


def dump(data: object) -> bytes:
    try:
        return _PREFIX + _pack(data)
    except OverflowError:
        return _PREFIX + _encode(data)


def load(value: bytes, shape: type[T]) -> T:
    body = _body(value)
    try:
        # In MessagePack, an array or a map starts with a byte past ASCII.
        return msgspec.json.decode(body, type=shape) if body[:1].isascii() else msgspec.msgpack.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise SnapshotError(f"the stored state is damaged ({error}). Restore it from a backup") from error


def may_hold(value: bytes, text: str) -> bool:
    """False only if the stored value has no such text, which is far quicker to tell than to load it."""
    return value[1:2].isascii() or text.encode() in value


def size_of(data: object) -> int:
    return len(_encode(data))


def copy_of(run: Run) -> Run:
    return load(dump(run), Run)


def dump_part(ledger: Ledger, part: str) -> bytes | None:
    kind, _, name = part.partition("/")
    if kind in _LEDGER_MAPS:
        entry = (getattr(ledger, _LEDGER_MAPS[kind]) or {}).get(name)
        return None if entry is None else dump(entry)
    chunk = (ledger.ids if kind == ledger.ids.name else ledger.inputs).chunk(int(name))
    return _PREFIX + chunk if chunk else None


def load_ledger(parts: Mapping[str, bytes]) -> Ledger | None:
    groups: dict[str, dict[str, bytes]] = {}
    for part, value in parts.items():
        kind, slash, name = part.partition("/")
        if slash:
            groups.setdefault(kind, {})[name] = value
    if not groups:
        return None
    return Ledger(
        ids=_load_seen("ids", groups.get("ids", {})),
        inputs=_load_seen("steps", groups.get("steps", {})),
        effects=_load_in_order(groups.get("effect", {}), EffectData),
        answers=_load_in_order(groups.get("answer", {}), Answer),
        handoffs=_load_in_order(groups["handoff"], HandoffData) if "handoff" in groups else None,
        challenges=_load_in_order(groups["challenge"], ChallengeData) if "challenge" in groups else None,
    )


def describes(part: str) -> bool:
    """Whether a view needs this part of a run."""
    return not part.startswith(("ids/", "steps/", "answer/"))


def read_effect(value: bytes) -> EffectData:
    return load(value, EffectData)


def read_handoff(value: bytes) -> Handoff:
    return load(value, HandoffData).handoff


def read_rules(value: bytes) -> RulesEntry:
    return load(value, RulesEntry)


def is_of_first_release(value: bytes) -> bool:
    return value[:1] == b"\x01"


def read_circuits(value: bytes) -> dict[str, Circuit]:
    return load(value, dict[str, Circuit])


def read_clock(value: bytes) -> tuple[int, int | None, bool]:
    """The clock, the end of a grace that is under way, and whether keystate is blind."""
    clock = load(value, Clock)
    return clock.now, clock.blind_until if clock.is_blind() and not clock.in_gap else None, clock.is_blind()


def _body(value: bytes) -> bytes:
    if value[:1] > _PREFIX:
        raise SnapshotError(
            f"the stored state has format {value[0]}, and this keystate reads up to {VERSION}. Upgrade keystate"
        )
    return value[1:]


def _load_seen(name: str, chunks: Mapping[str, bytes]) -> Seen:
    numbers = sorted(map(int, chunks))
    return Seen(name, bytearray().join(_body(chunks[str(number)]) for number in numbers), min(numbers, default=0))


def _load_in_order(values: Mapping[str, bytes], shape: type[Any]) -> dict[str, Any]:
    return dict(sorted(((name, load(value, shape)) for name, value in values.items()), key=lambda item: item[1].order))
