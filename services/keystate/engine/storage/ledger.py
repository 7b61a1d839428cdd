"""The parts of a run that grow with its history. Each is stored apart, so that a report rewrites none of them."""

from functools import lru_cache
from hashlib import blake2b
from typing import Any

from msgspec import Struct, field

from keystate.engine.run import Stored
from keystate.messages.records import EffectStatus, GateRecord, Review
from keystate.messages.standing import ChallengeStanding, Handoff, RefusedReceipt

REMEMBERED_IDS = 10_000
UNSETTLED = frozenset({"sent", "unknown", "reconciling", "human_review"})
UNSENT = frozenset({"planned", "authorized"})
VOID = frozenset({"denied", "expired", "not_committed"})

HASH_BYTES = 8
_CHUNK_BYTES = 64 * HASH_BYTES
_INDEXED_FROM = 256 * HASH_BYTES
_KEPT_BYTES = REMEMBERED_IDS * HASH_BYTES


def short_hash(data: bytes) -> bytes:
    return blake2b(data, digest_size=HASH_BYTES).digest()


def id_hash(event_id: str) -> bytes:
    return short_hash(event_id.encode())


class Seen(Struct, gc=False):
    """The latest 10,000 hashes of something, stored in numbered chunks."""

    name: str
    hashes: bytearray = field(default_factory=bytearray)
    first_chunk: int = 0
    index: list[bytearray] | None = None
    """The same hashes by their first byte, once there are so many that searching them all would slow each event."""

    def __contains__(self, digest: bytes) -> bool:
        if len(self.hashes) <= _INDEXED_FROM:
            return digest in self.hashes
        if self.index is None:
            self.index = [bytearray() for _ in range(256)]
            for at in range(max(0, len(self.hashes) - _KEPT_BYTES), len(self.hashes), HASH_BYTES):
                self.index[self.hashes[at]] += self.hashes[at : at + HASH_BYTES]
        return digest in self.index[digest[0]]

    def add_text(self, text: str) -> tuple[str, ...]:
        """Gives no parts if it has the text already."""
        digest = id_hash(text)
        return () if digest in self else self.add(digest)

    def add(self, digest: bytes) -> tuple[str, ...]:
        """Gives the parts that have to be stored again."""
        size = len(self.hashes)
        touched = _part(self.name, self.first_chunk + size // _CHUNK_BYTES)
        self.hashes += digest
        if size < _INDEXED_FROM:
            return touched
        if self.index is not None:
            self.index[digest[0]] += digest
            if len(self.hashes) > _KEPT_BYTES:
                del self.index[self.hashes[-_KEPT_BYTES - HASH_BYTES]][:HASH_BYTES]
        if len(self.hashes) >= _KEPT_BYTES + _CHUNK_BYTES:
            touched += _part(self.name, self.first_chunk)
            del self.hashes[:_CHUNK_BYTES]
            self.first_chunk += 1
        return touched

    def parts(self) -> list[str]:
        return [_part(self.name, self.first_chunk + n)[0] for n in range(-(-len(self.hashes) // _CHUNK_BYTES))]

    def chunk(self, number: int) -> bytes:
        start = (number - self.first_chunk) * _CHUNK_BYTES
        return bytes(self.hashes[start : start + _CHUNK_BYTES]) if start >= 0 else b""


@lru_cache(maxsize=1024)
def _part(name: str, chunk: int) -> tuple[str, ...]:
    """One copy serves all the runs that wait to store such a part."""
    return (f"{name}/{chunk}",)


class EffectData(Stored):
    order: int
    """How many effects the run had before this one."""
    name: str | None
    status: EffectStatus
    since_at: int
    planned_at: int | None = None
    planned_by: str | None = None
    intent: Any = None
    intent_hash: str | None = None
    due_at: int | None = None
    """When it expires, turns unknown or has its next reconciliation, by its status."""
    sent_by: str | None = None
    """The id of the event that was allowed to send it."""
    reconciliations: int = 0
    receipt: Any = None
    evidence: dict[str, Any] | None = None
    evidence_hash: str | None = None
    recommendation: Any = None
    blind: bool = False
    reviews_needed: int = 0
    reviews: list[Review] = field(default_factory=list)
    leaves: int = 0
    """How often this id was allowed to be sent, over all its plans."""
    notify: bool = False
    key: str | None = None
    """Its `once_per` key."""
    claimed_at: int = 0
    """On a cluster: the time of the latest claim of a key that the gate has answered. No older claim counts."""
    refused_receipts: tuple[RefusedReceipt, ...] = ()
    sender: str | None = None
    """The agent that was allowed to send it."""
    needs_operator: bool = False
    """Its receipts show that something else happened than was planned, which no further receipt can undo."""

    def holds(self, key: str) -> bool:
        """Whether it has happened, or may have, under this name and key."""
        return (self.status in UNSETTLED or self.status == "confirmed") and self.full_key == key

    @property
    def full_key(self) -> str | None:
        return None if self.key is None else f"{self.name}/{self.key}"


class HandoffData(Stored):
    order: int
    handoff: Handoff


class ChallengeData(Stored):
    order: int
    challenge: ChallengeStanding


class Answer(Stored):
    """What a gate said to an event with an id, kept so that a lost reply can be asked for."""

    order: int
    content: bytes
    record: GateRecord


class Ledger(Struct, gc=False):
    ids: Seen = field(default_factory=lambda: Seen("ids"))
    inputs: Seen = field(default_factory=lambda: Seen("steps"))
    effects: dict[str, EffectData] = field(default_factory=dict)
    answers: dict[str, Answer] = field(default_factory=dict)
    handoffs: dict[str, HandoffData] | None = None
    """The latest allowed one of each edge, oldest first. Like `challenges`, it is replaced and never changed."""
    challenges: dict[str, ChallengeData] | None = None

    def open_challenges(self) -> list[ChallengeStanding]:
        return [data.challenge for data in (self.challenges or {}).values() if data.challenge.is_open]

    def outlives_run(self) -> bool:
        return bool(self.effects or self.challenges)

    def parts(self) -> list[str]:
        return [
            *self.ids.parts(),
            *self.inputs.parts(),
            *(f"effect/{effect}" for effect in self.effects),
            *(f"answer/{key}" for key in self.answers),
            *(f"handoff/{edge}" for edge in self.handoffs or ()),
            *(f"challenge/{number}" for number in self.challenges or ()),
        ]
