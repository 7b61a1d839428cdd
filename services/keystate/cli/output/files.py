"""Keeps a command's output from replacing a file that is something else."""

import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO

from keystate.cli.errors import CannotRun
from keystate.cli.output.terminal import printable

_DATABASE = "keystate.db"
_HEAD_BYTES = 1024 * 1024


def check_output(flag: str, path: Path, inputs: Iterable[Path], is_earlier_output: Callable[[bytes], bool]) -> None:
    """A file may be written if it is new or empty, or if its first line shows that this command wrote it.

    In `--html *.jsonl` the shell hands the flag a data file that is no input, so a test for inputs is not enough.
    """
    try:
        real = path.resolve()
        if real.name.startswith(("keystate.", "tokens.")) and real.with_name(_DATABASE).exists():
            what = "belongs to a server's data folder"
        elif not real.is_file():
            return
        elif any(each.exists() and each.samefile(real) for each in inputs):
            what = "is an input of this command"
        else:
            with real.open("rb") as file:
                first_line = file.readline(_HEAD_BYTES)
            if not first_line or is_earlier_output(first_line):
                return
            what = "exists, and is not an earlier output of this command"
    except (OSError, RuntimeError) as error:
        raise CannotRun(f"{flag}: cannot write {str(path)!r}: {error}. Name a file that you can write") from None
    raise CannotRun(f"{flag}: {str(path)!r} {what}, so nothing was written. Give {flag} the name of a new file.")


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def scope_path(destination: Path, scope: str) -> Path:
    """The destination is a scope file, or the folder for one."""
    return destination if is_yaml(destination) else destination / (re.sub(r"[^\w-]", "_", scope) + ".yaml")


def write_new(files: Mapping[Path, IO[bytes]]) -> None:
    """Writes all of them or none, and replaces nothing."""
    made = []
    try:
        for path in files:
            if path.exists():
                raise CannotRun(printable(f"{path} exists already. Choose another path, or another name with --scope."))
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                made.append(path)
                shutil.copyfileobj(content, file)
    except OSError as error:
        # What a full disk has cut short would stand in the way of the next try.
        for each in made:
            each.unlink(missing_ok=True)
        message = f"Cannot write {error.filename or path}: {error.strerror}. Choose another path."
        raise CannotRun(printable(message)) from None
