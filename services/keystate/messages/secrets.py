"""What an access token looks like, so that one can be hidden wherever it turns up by mistake."""

import re

PREFIX = "kst_"
ID_DIGITS = 8
SECRET_DIGITS = 40

# The id is no secret, and stays: it tells which token to revoke. The length stays too, or protobuf would break.
_TOKEN = f"({PREFIX}[0-9a-f]{{{ID_DIGITS}}}_)[0-9a-f]{{{SECRET_DIGITS}}}"
_MASK = r"\1" + "*" * SECRET_DIGITS
TOKEN = re.compile(_TOKEN)
_TOKEN_BYTES = re.compile(_TOKEN.encode())
_MASK_BYTES = _MASK.encode()


def masked(data: bytes) -> bytes:
    return _TOKEN_BYTES.sub(_MASK_BYTES, data) if b"kst_" in data else data


def masked_text(text: str) -> str:
    return TOKEN.sub(_MASK, text) if PREFIX in text else text
