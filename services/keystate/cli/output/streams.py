"""What every command needs of its standard streams, whatever they are connected to."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from keystate.cli.errors import CannotRun

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Text that the locale cannot encode is escaped, a closed input is empty, and a full disk is a `CannotRun`."""
    if sys.stdin is None:
        sys.stdin = io.TextIOWrapper(io.BytesIO())
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            yield
        finally:
            # Left to the interpreter's exit, a failure here would not be reported as one.
            if sys.stdout is not None:
                sys.stdout.flush()
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise CannotRun(f"Cannot write {error.filename or 'the output'}: {error.strerror}. Free some space.") from None
