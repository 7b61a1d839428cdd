"""The embedded server's tokens: one file in its data folder, replaced whole at each change."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from keystate.registry.tokens.model import FORMAT, Token, TokenError, decode_stored

NAME = "tokens.json"


class _Content(Struct, forbid_unknown_fields=True):
    format: int
    tokens: list[Token]


class TokenFile:
    """Any number of processes may use it at once. All of it raises `TokenError`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / NAME

    def stamp(self) -> tuple[int, ...] | None:
        """Differs after each change."""
        with self._explained():
            try:
                found = self.path.stat()
            except FileNotFoundError:
                return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def read(self) -> list[Token]:
        with self._explained():
            # A link whose target is gone, such as a volume that is not mounted, must not pass for "no tokens".
            if not self.path.is_symlink() and self.stamp() is None:
                return []
            return decode_stored(self.path.read_bytes(), _Content, str(self.path)).tokens

    def save(self, tokens: Sequence[Token]) -> None:
        """Adds them, each in place of any that has its hash."""
        with self._explained():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX)
                merged = {token.sha256: token for token in (*self.read(), *tokens)}
                self._replace(msgspec.json.encode(_Content(FORMAT, list(merged.values()))), os.fstat(folder))
                os.fsync(folder)
            finally:
                os.close(folder)

    def _replace(self, content: bytes, folder: os.stat_result) -> None:
        draft = self.path.with_name(f"{NAME}.new")
        draft.unlink(missing_ok=True)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            if os.geteuid() == 0 and folder.st_uid != 0:
                # After `sudo keystate token …` the server must still be able to read it.
                os.fchown(file.fileno(), folder.st_uid, folder.st_gid)
            file.write(msgspec.json.format(content) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (NotADirectoryError, FileExistsError):
            raise TokenError(f"{self.path.parent} is not a folder. --data names the server's data folder.") from None
        except OSError as error:
            raise TokenError(f"Cannot use {error.filename or self.path}: {error.strerror}.") from None
