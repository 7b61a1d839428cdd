"""How a sender who waits gets the records that its events caused.

Those records carry a header. The receipt follows in the same transaction, even if there were none, and says how far
the view must have read to have them all, and the state that goes with them.
"""

from msgspec import Struct, json

CAUSED_BY = "keystate-receipt"
NOT_TAKEN = "keystate-not-taken"
"""On the `ignored` or `rejected` record of a call: its `entry_position`, so that the view leaves it out."""
_MOST_ENTRIES = 2**14


class Receipt(Struct, gc=False):
    id: str
    state_end: int
    records_end: int


encode_receipt = json.Encoder().encode
decode_receipt = json.Decoder(Receipt).decode


def caused_by(receipt: str, index: int) -> list[tuple[str, bytes]]:
    return [(CAUSED_BY, f"{receipt}/{index}".encode())]


def read_cause(value: bytes) -> tuple[str, int]:
    receipt, _, index = value.decode(errors="replace").partition("/")
    return receipt, int(index) if index.isdecimal() else 0


def entry_position(offset: int, from_end: int) -> int:
    """Orders the entries of a partition. It counts from -1 at a message's end, since repeats are cut off its start."""
    return (offset + 1) * _MOST_ENTRIES + from_end
