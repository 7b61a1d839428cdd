"""Bytes to text, however an editor or a program saved them."""

import codecs
import re

HALF_EMOJI = "keystate.half_emoji"
"""An error handler for UTF-8. It reads half an emoji as a lone surrogate, as JSON does, and refuses all else."""

# One of the two halves that UTF-16 has for it, or its four bytes cut short.
_HALF_EMOJI = re.compile(rb"\xed(?:\xa0[\xbc-\xbe]|[\xb0-\xbf][\x80-\xbf])|\xf0\x9f[\x80-\xbf]?")


def _half_emoji(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError) or not (half := _HALF_EMOJI.match(error.object, error.start)):
        raise error
    return half[0].decode(errors="surrogatepass") if half[0][0] == 0xED else "\ud83d", half.end()


codecs.register_error(HALF_EMOJI, _half_emoji)
