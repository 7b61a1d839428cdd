"""How the collector refuses input."""


class Unreadable(ValueError):
    """An event cannot be taken. The text names the field and the fix."""


class UnreadableFile(Exception):
    """Nothing more can be read from a file. The text names the file and the fix."""


def shown(given: object) -> str:
    """A sender's value, short enough for a message and with its control characters escaped."""
    match given:
        case None:
            return "null"
        case bool():
            return "true" if given else "false"
        case dict():
            return "an object"
        case list():
            return "a list"
        case int() if given.bit_length() > 200:
            return "a very large number"
    text = repr(given[:60] if isinstance(given, str) else given)
    return text if len(text) <= 60 else f"{text[:59]}…"


def size(count: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if count and count % unit == 0:
            return f"{count // unit} {name}"
    return f"{count:,} bytes"
