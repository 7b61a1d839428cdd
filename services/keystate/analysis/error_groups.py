"""Groups error messages that differ only in their particulars: numbers, ids, and what they quote."""

import re
import sys
from dataclasses import dataclass

from keystate.messages.events import StepError

GAP = "…"
_LONGEST_SCAN = 1000
_LONGEST_WORDING = 160
_PARTICULARS = re.compile(
    r"""
    \[.*\] | \{.*\} | \w+://\S+                # a list, an object or a link
    | (?<!\w)(['"`]).*?(?:\1(?!\w)|$)          # a quotation, but not an apostrophe
    | (?<![\w/.@-])[\w/.@-]*?[\d/@][\w/.@:-]*  # a number, an id, a path or an address
    """,
    re.VERBOSE,
)
_STATUS = re.compile(r"(?:HTTP|status|code|error)\W{0,3}[45]\d\d\b|^[45]\d\d\b", re.IGNORECASE)
_GAPS = re.compile(rf"{GAP}(?:\W*{GAP})+")


@dataclass(slots=True)
class ErrorGroup:
    example: str | None
    """The first message. None for errors that came without one."""
    count: int = 0


def wording(error: StepError) -> str:
    """The line that says what went wrong, with `…` for each particular. Without a message, the error's kind."""
    line = headline(error)
    if not line:
        return error.kind
    # An HTTP status says what went wrong, so it is not a particular.
    statuses = {status.end() - 3 for status in _STATUS.finditer(line)}
    general = _PARTICULARS.sub(lambda found: found[0] if found.start() in statuses else GAP, line)
    return sys.intern(_GAPS.sub(GAP, general)[:_LONGEST_WORDING])


def headline(error: StepError) -> str | None:
    text = (error.message or "").strip()
    line = text.rpartition("\n")[2] if text.startswith("Traceback") else text.partition("\n")[0]
    return line[:_LONGEST_SCAN].strip() or None
