"""A file or standard input → chunks of its text, whatever the compression, encoding and line ends."""

import codecs
import io
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from keystate.collector.errors import Unreadable, UnreadableFile, size
from keystate.messages import encoding
from keystate.messages.encoding import GZIP_ERRORS, GZIP_MARK, unzipped
from keystate.messages.limits import KIB, MIB

Progress = Callable[[str, int, int | None], None]
"""Is told what is being done, how much of it is done, and of how much if that is known."""

CHUNK = 256 * KIB
# Events shrink by 10 to 100 times, and one line repeated for ever by about 300.
_MOST_EXPANSION = 500
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"SQLite format 3": "a database. Write its events out with `keystate export`",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it in: zstd -dc FILE | keystate … -",
    b"\xfd7zXZ": "compressed with xz. Pipe it in: xz -dc FILE | keystate … -",
    b"BZh9": "compressed with bzip2. Pipe it in: bzip2 -dc FILE | keystate … -",
    GZIP_MARK: "gzipped twice. Run gunzip on it once",
}


class CopiedPipe(type(Path())):  # type: ignore[misc]
    """A temporary file with what came through a pipe. Messages use the pipe's name, which is this file's too."""


class Source:
    """`-` is standard input."""

    def __init__(self, path: Path, progress: Progress | None = None) -> None:
        self.path = path
        self.progress = progress
        shown = "stdin" if str(path) == "-" else path.name if isinstance(path, CopiedPipe) else path
        self.name = os.fsencode(shown).decode(errors="backslashreplace")

    @property
    def rereadable(self) -> bool:
        return str(self.path) != "-" and os.path.isfile(self.path)  # noqa: PTH113 - it never raises.

    def open(
        self, doing: str = "Reading", is_binary: Callable[[bytes], bool] | None = None
    ) -> tuple[bytes, Iterator[bytes]]:
        """The start of the text, to tell its format by, and the whole of it.

        The text is UTF-8, whatever it was. The chunks end in `Unreadable` where a compressed file is cut short.
        """
        head, chunks = _peek(self._stored(doing))
        if is_binary and is_binary(head):
            return head, chunks
        for mark, what in _NOT_TEXT.items():
            if head.startswith(mark):
                raise UnreadableFile(f"{self.name}: this is {what}")
        head, chunks = _peek(_recoded(chunks))
        if head.count(0, 0, 256) > min(len(head), 256) // 8:
            raise UnreadableFile(f"{self.name}: this is not text. Give JSON Lines, a JSON array or CSV")
        if b"\r" in head and b"\n" not in head[:-1]:
            head, chunks = _peek(chunk.replace(b"\r", b"\n") for chunk in chunks)
        return head, chunks

    def _stored(self, doing: str) -> Iterator[bytes]:
        try:
            with nullcontext(sys.stdin.buffer) if str(self.path) == "-" else self.path.open("rb") as file:
                counted = _Counted(file, lambda done, total: self._tell(doing, done, total))
                content, length = unzipped(io.BufferedReader(counted)), 0
                while chunk := content.read1(CHUNK):
                    length += len(chunk)
                    if length > max(8 * MIB, counted.done * _MOST_EXPANSION):
                        raise UnreadableFile(
                            f"{self.name}: it expands to over {_MOST_EXPANSION} times its size, which events do not. "
                            "If you trust it, run gunzip on it first"
                        )
                    yield chunk
        except GZIP_ERRORS:
            raise Unreadable("the gzip data is damaged or cut short here. Copy the file again") from None
        except IsADirectoryError:
            raise UnreadableFile(f"{self.name}: this is a folder. Name the files in it") from None
        except FileNotFoundError:
            raise UnreadableFile(f"{self.name}: no such file. Check the path") from None
        except OSError as error:
            raise UnreadableFile(f"{self.name}: cannot be read: {error.strerror or error}") from None

    def _tell(self, doing: str, done: int, total: int | None) -> None:
        if self.progress:
            self.progress(f"{doing} {self.name}", done, total)


class _Counted(io.RawIOBase):
    """A file that tells how far it has been read."""

    def __init__(self, file: BinaryIO, report: Callable[[int, int | None], None]) -> None:
        self.file, self.report = file, report
        self.done = 0
        self.total: int | None = None
        with suppress(OSError, ValueError):
            found = os.fstat(file.fileno())
            self.total = found.st_size if stat.S_ISREG(found.st_mode) else None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        data = self.file.read(len(buffer))
        buffer[: len(data)] = data
        self.done += len(data)
        self.report(self.done, self.total)
        return len(data)


def blocks(chunks: Iterable[bytes], longest: int) -> Iterator[bytes]:
    """Whole lines, many at a time, without the last newline. Of a line beyond `longest`, only a little more is kept."""
    open_line: list[bytes] = []
    length = 0
    for chunk in chunks:
        last = chunk.rfind(b"\n")
        if last >= 0:
            yield b"".join([*open_line, chunk[:last]])
            open_line, length = [chunk[last + 1 :]], len(chunk) - last - 1
            continue
        if length <= longest:
            open_line.append(chunk)
        length += len(chunk)
        if length > max(16 * longest, MIB):
            raise Unreadable(f"this line goes on past {size(16 * longest)}, so reading stops. Write one event a line")
    if length:
        yield b"".join(open_line)


def as_utf8(line: bytes) -> bytes:
    """Files that were joined end to end have a byte order mark where each began."""
    return line.removeprefix(codecs.BOM_UTF8)


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    head = b""
    try:
        while len(head) < CHUNK and (chunk := next(chunks, None)) is not None:
            head += chunk
    except Unreadable as error:
        chunks = _failing(error)
    return head, chain([head], chunks)


def _failing(error: Unreadable) -> Iterator[bytes]:
    yield b""
    raise error


def _recoded(chunks: Iterable[bytes]) -> Iterator[bytes]:
    try:
        yield from encoding.as_utf8(chunks)
    except UnicodeError:
        raise Unreadable("the file starts as UTF-16 or UTF-32 but does not go on so. Save it as UTF-8") from None
