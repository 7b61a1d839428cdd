"""The name and the text of a file of rules, however it was saved. `-` is standard input."""

import gzip
import io
import sys
import zlib
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from keystate.rules import Problem, RulesError
from keystate.rules.syntax.document import MOST_BYTES, TOO_LARGE
from keystate.rules.syntax.encoding import decode_text

STDIN = Path("-")
SUFFIXES = (".yaml", ".yml", ".json", ".yaml.gz", ".yml.gz", ".json.gz")
_MOST_STORED = 4 * MOST_BYTES  # As UTF-32. The limit itself is on the text as UTF-8.


def name_of(path: Path) -> str:
    return "stdin" if path == STDIN else str(path)


def stem_of(path: Path) -> str:
    """`a` for both `a.yaml` and `a.yaml.gz`."""
    return Path(path.stem).stem if is_named_gzip(path) else path.stem


def is_named_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def has_suffix(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def is_test(path: Path) -> bool:
    return stem_of(path).lower().endswith(".test")


def read_text(path: Path) -> str:
    """Raises `RulesError` if the file cannot be read as text."""
    line = 1
    try:
        raw = _read_bytes(path)
        if len(raw) <= _MOST_STORED:
            return decode_text(raw)
        message = TOO_LARGE
    except (EOFError, zlib.error, gzip.BadGzipFile):
        message = "the gzip data is damaged or cut short. Copy the file again"
    except OSError as error:
        message = f"cannot be read: {error.strerror}. Check the path and its permissions"
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"these bytes are not text in {error.encoding}. Save the file as UTF-8"
    raise RulesError([Problem(name_of(path), line, 1, message)])


def _read_bytes(path: Path) -> bytes:
    """Stops one byte past the limit, so that neither an endless pipe nor a gzip bomb is read to its end."""
    if path == STDIN:
        raw = _piped(sys.stdin.buffer)
    else:
        with path.open("rb") as file:
            raw = file.read(_MOST_STORED + 1)
    if len(raw) > _MOST_STORED or not raw.startswith(b"\x1f\x8b"):
        return raw
    with gzip.GzipFile(fileobj=io.BytesIO(raw)) as inflating:
        return inflating.read(_MOST_STORED + 1)


@lru_cache(maxsize=1)
def _piped(stream: BinaryIO) -> bytes:
    """Kept, since rules are read again when a pattern changes or a push is tried anew."""
    return stream.read(_MOST_STORED + 1)
