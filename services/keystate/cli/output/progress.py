"""A progress bar for long files. It is drawn on standard error, and only on a terminal."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from keystate.cli.output.terminal import printable

_QUIET_AT_FIRST = 0.5
_REDRAW_EVERY = 0.1
_WIDTH = 24


class Bar:
    """Call it with what is being done, how much of it is done, and of how much."""

    def __init__(self) -> None:
        self._on = sys.stderr.isatty()
        self._next_at = time.monotonic() + _QUIET_AT_FIRST
        self._drawn = False

    def __call__(self, doing: str, done: int, total: int | None) -> None:
        if not self._on or (now := time.monotonic()) < self._next_at:
            return
        self._next_at, self._drawn = now + _REDRAW_EVERY, True
        if total:
            filled = min(done * _WIDTH // total, _WIDTH)
            meter = f"{'━' * filled}{'·' * (_WIDTH - filled)} {min(done / total, 1):4.0%}"
        else:
            meter = f"{done / 1e6:,.0f} MB"
        line = f"{meter}  {printable(doing)}"[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        """Makes way for output to the same terminal."""
        if self._drawn:
            self._drawn = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


@contextmanager
def reading() -> Iterator[Bar]:
    bar = Bar()
    try:
        yield bar
    finally:
        bar.clear()
