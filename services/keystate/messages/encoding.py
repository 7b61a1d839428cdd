"""Bytes to text, however an editor or a program saved them."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

GZIP_MARK = b"\x1f\x8b"
GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)
HALF_EMOJI = "keystate.half_emoji"
"""An error handler for UTF-8. It reads half an emoji as a lone surrogate, as JSON does, and refuses all else."""

# One of the two halves that UTF-16 has for it, or its four bytes cut short.
_HALF_EMOJI = re.compile(rb"\xed(?:\xa0[\xbc-\xbe]|[\xb0-\xbf][\x80-\xbf])|\xf0\x9f[\x80-\xbf]?")
_ASCII, _NOT_ASCII = bytes(range(128)), bytes(range(128, 256))
_ACCENTED_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][A-Za-z\x80-\xff]*+")
_WORD_WITHOUT_ASCII = re.compile(rb"(?<![A-Za-z\xc0-\xff])[\xc0-\xff]{2,}+(?![A-Za-z])")


def unzipped(file: "io.BufferedReader[Any]") -> io.BufferedIOBase:
    """The file's content, whether or not it is gzipped. Reading may raise one of `GZIP_ERRORS`."""
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MARK) else file


def decode_text(raw: bytes) -> str:
    """With plain line ends. Raises `UnicodeDecodeError` for bytes that are no text in any encoding we know."""
    return plain_lines(b"".join(as_utf8([raw])).decode())


def plain_lines(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def as_utf8(chunks: Iterable[bytes], *, code_pages: bool = True) -> Iterator[bytes]:
    """From UTF-8, UTF-16, UTF-32, Windows-1252 or Windows-1251, with any byte order mark left out.

    A damaged line is passed on as it is, so that only it is refused. Broken UTF-16 or UTF-32 raises `UnicodeError`.
    """
    chunks = iter(chunks)
    head = next(chunks, b"")
    encoding = json.detect_encoding(head)
    if encoding.startswith("utf-8") or (encoding.endswith("e") and head[:64].count(0) * 4 < len(head[:64])):
        chunks = chain([head.removeprefix(codecs.BOM_UTF8)], chunks)
        yield from _from_code_page(chunks) if code_pages else chunks
    else:
        for text in codecs.iterdecode(chain([head], chunks), encoding, "surrogatepass"):
            yield text.encode(errors="surrogatepass")


def _from_code_page(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The first lines that are not UTF-8 decide the code page. Lines that are UTF-8 stay so."""
    code_page, rest = None, b""
    for chunk in chain(chunks, [None]):
        whole = rest + (chunk or b"")
        # A chunk may end within a character.
        ready = whole.rstrip(_NOT_ASCII) or whole if chunk is not None else whole
        rest = whole[len(ready) :]
        if not _is_utf8(ready):
            lines = ready.splitlines(keepends=True)
            foreign = [number for number, line in enumerate(lines) if not _is_utf8(line) and not _is_damaged(line)]
            for number in foreign:
                code_page = code_page or _code_page(b"".join(lines[each] for each in foreign[:1000]))
                lines[number] = lines[number].decode(code_page, "surrogateescape").encode(errors="surrogateescape")
            ready = b"".join(lines)
        if ready:
            yield ready


def _is_utf8(raw: bytes) -> bool:
    try:
        return raw.isascii() or bool(raw.decode(errors=HALF_EMOJI))
    except UnicodeDecodeError:
        return False


def _is_damaged(line: bytes) -> bool:
    """Whether it is largely UTF-8. A little may be by chance, as some pairs of Cyrillic letters are."""
    valid = line.decode(errors="ignore").encode()
    return 2 * len(valid.translate(None, _ASCII)) >= len(line.translate(None, _ASCII))


def _code_page(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # On a few characters the library takes `€5`, `à` or `väärä` for Cyrillic, in which words have no ASCII letters.
    if not _WORD_WITHOUT_ASCII.search(sample):
        return "cp1252"
    words = b" ".join(_ACCENTED_WORD.findall(sample))
    best = from_bytes(words, cp_isolation=["cp1252", "cp1251"], threshold=1).best()
    return best.encoding if best else "cp1252"


def _half_emoji(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError) or not (half := _HALF_EMOJI.match(error.object, error.start)):
        raise error
    return half[0].decode(errors="surrogatepass") if half[0][0] == 0xED else "\ud83d", half.end()


codecs.register_error(HALF_EMOJI, _half_emoji)
