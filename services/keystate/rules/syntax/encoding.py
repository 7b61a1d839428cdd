"""The text of a file, however an editor saved it."""

import codecs

# UTF-32 goes first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def decode_text(raw: bytes) -> str:
    """Raises `UnicodeDecodeError` for bytes that are no text in any encoding we know."""
    return plain_lines(raw.decode(_encoding(raw)))


def plain_lines(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    if len(raw) > 1 and (raw[0] == 0) != (raw[1] == 0):
        return "utf-16-be" if raw[0] == 0 else "utf-16-le"
    try:
        raw.decode()
    except UnicodeDecodeError:
        # Bytes that also hold real UTF-8 are damaged or mixed: read as Windows-1252, their names would silently change.
        if raw.decode(errors="ignore").isascii():
            return "cp1252"
    return "utf-8"
