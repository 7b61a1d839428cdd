"""The name and the text of a file of rules, however it was saved. `-` is standard input."""

import sys
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from keystate.rules.syntax import document

STDIN = Path("-")
SUFFIXES = (".yaml", ".yml", ".json", ".yaml.gz", ".yml.gz", ".json.gz")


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
    return document.read_text(Path(name_of(path)), _piped(sys.stdin.buffer) if path == STDIN else None)


@lru_cache(maxsize=1)
def _piped(stream: BinaryIO) -> bytes:
    """Kept, since rules are read again when a pattern changes or a push is tried anew."""
    return stream.read(document.MOST_STORED + 1)
