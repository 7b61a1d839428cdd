"""How a sender who waits gets the records that its events caused.

Those records carry a header. The receipt follows in the same transaction, even if there were none, and says how far
the view must have read to have them all, and the state that goes with them.
"""

from msgspec import Struct, json

CAUSED_BY = "keystate-receipt"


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
