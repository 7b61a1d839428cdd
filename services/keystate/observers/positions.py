"""How far each observer has dealt with the stream, in a file that outlives the process."""

import threading
from pathlib import Path

import msgspec

from keystate.observers.definition import CannotObserve


class _Saved(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    positions: dict[str, str]


class Positions:
    """Without a path they are kept only in memory. Losing them is safe: some work is then scored again."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._writing = path, threading.Lock()
        self._saved = _Saved(1, {})
        try:
            if path and path.exists() and (content := path.read_bytes()):
                self._saved = msgspec.json.decode(content, type=_Saved)
        except OSError as error:
            raise CannotObserve(f"--positions: cannot read {path}: {error.strerror}") from None
        except ValueError:
            raise CannotObserve(f"--positions: {path} is some other file, and is left as it is. Name another") from None
        if self._saved.version != 1:
            raise CannotObserve(f"--positions: {path} was written by a newer keystate. Upgrade, or name another file")
        self._write()

    def get(self, name: str) -> str | None:
        return self._saved.positions.get(name)

    def put(self, name: str, position: str) -> None:
        with self._writing:
            if self._saved.positions.get(name) != position:
                self._saved.positions[name] = position
                self._write()

    def _write(self) -> None:
        if self._path is None:
            return
        draft = self._path.with_name(f"{self._path.name}.new")
        try:
            draft.write_bytes(msgspec.json.encode(self._saved))
            draft.replace(self._path)
        except OSError as error:
            raise CannotObserve(f"--positions: cannot write {self._path}: {error.strerror}") from None
