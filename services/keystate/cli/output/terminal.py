"""Text for a terminal: colour where it is wanted, and users' text that stays text."""

import os
import re
import sys
import unicodedata
from typing import TextIO

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}
# Controls, line separators, the marks that reorder text, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Writes out what could move the cursor or start a line, as in `\\x1b` and `\\n`."""
    return text if text.isprintable() else _UNSAFE.sub(lambda found: repr(found[0])[1:-1], text)


def wants_color(stream: TextIO | None = None) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or ((stream or sys.stdout).isatty() and os.environ.get("TERM") != "dumb")


def paint(text: str, style: str, color: bool) -> str:
    """`style` is words such as `bold red`."""
    if not (color and style and text):
        return text
    return f"\x1b[{';'.join(str(_STYLES[word]) for word in style.split())}m{text}\x1b[0m"


def columns(text: str) -> int:
    """How wide it is on the screen."""
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(sign) in "WF" else not unicodedata.combining(sign) for sign in text)


def write(text: str) -> None:
    """Writes to standard output, even where that cannot encode every character."""
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text if text.isascii() else text.encode(encoding, "replace").decode(encoding))
    sys.stdout.flush()
