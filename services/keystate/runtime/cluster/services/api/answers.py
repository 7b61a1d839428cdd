"""The requests that wait for a receipt."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from secrets import token_hex

import msgspec

from keystate.messages.records import Record
from keystate.runtime.cluster.client.connection import Place
from keystate.runtime.cluster.client.reader import Message
from keystate.runtime.cluster.topics.receipts import CAUSED_BY, decode_receipt, read_cause


@dataclass(slots=True)
class Answer:
    id: str = field(default_factory=lambda: token_hex(12))
    records: list[tuple[int, Record]] = field(default_factory=list)
    """Each with the index in the batch of the entry that caused it."""
    complete: asyncio.Event = field(default_factory=asyncio.Event)


class Answers:
    def __init__(self) -> None:
        self._open: dict[str, Answer] = {}
        self._nearly: dict[str, dict[Place, int]] = {}

    @contextmanager
    def expect(self) -> Iterator[Answer]:
        """Enter it before appending, or the receipt could come first."""
        answer = Answer()
        self._open[answer.id] = answer
        try:
            yield answer
        finally:
            del self._open[answer.id]
            self._nearly.pop(answer.id, None)

    def take_record(self, message: Message, record: Record) -> None:
        for name, value in message.headers:
            if name == CAUSED_BY and value:
                receipt, index = read_cause(value)
                if answer := self._open.get(receipt):
                    answer.records.append((index, record))

    def take_receipts(self, number: int, messages: Iterable[Message]) -> None:
        for message in messages:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                receipt = decode_receipt(message.value or b"")
                if receipt.id in self._open:
                    ends = {Place("state", number): receipt.state_end, Place("records", number): receipt.records_end}
                    self._nearly[receipt.id] = ends

    def settle(self, positions: Mapping[Place, int]) -> None:
        """Takes how far the view has got. A sender who reads the run after its answer then sees what it caused."""
        for receipt, ends in list(self._nearly.items()):
            if all(positions[place] >= end for place, end in ends.items()):
                del self._nearly[receipt]
                self._open[receipt].complete.set()
