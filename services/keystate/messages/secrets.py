"""What an access token looks like, so that one can be hidden wherever it turns up by mistake."""

import re

PREFIX = "kst_"
ID_DIGITS = 8
SECRET_DIGITS = 40

_ID = f"{PREFIX}[0-9a-f]{{{ID_DIGITS}}}_"
TOKEN = re.compile(f"{_ID}[0-9a-f]{{{SECRET_DIGITS}}}")

# Also one that was cut short, as an error's text may do.
_SECRET = f"({_ID})([0-9a-f]{{8,{SECRET_DIGITS}}})"
_IN_TEXT = re.compile(_SECRET)
_IN_BYTES = re.compile(_SECRET.encode())


def masked(data: bytes) -> bytes:
    """The id is no secret, and stays to tell which token to revoke. The length stays too, or protobuf would break."""
    return _IN_BYTES.sub(lambda found: found[1] + b"*" * len(found[2]), data)


def masked_text(text: str) -> str:
    return _IN_TEXT.sub(lambda found: found[1] + "*" * len(found[2]), text)
