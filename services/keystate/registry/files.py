"""Scopes from files and folders."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from keystate.registry.text import STDIN, has_suffix, is_named_gzip, is_test, name_of, read_text, stem_of
from keystate.rules import Problem, RulesError, Scope, check_scope, predictor

__all__ = [
    "PATTERNS",
    "PatternFolder",
    "ScopeFile",
    "check_file",
    "check_files",
    "duplicate",
    "is_model",
    "load_scopes",
    "read_text",
    "scope_files",
]

PATTERNS = "patterns"


@dataclass(frozen=True, slots=True)
class ScopeFile:
    path: Path
    scope: Scope | None
    """None if any problem is an error."""
    problems: tuple[Problem, ...]
    models: tuple[Path, ...] = ()
    """Where its predictor was looked for."""


def load_scopes(paths: Iterable[Path], *, trained: bool = True) -> dict[str, Scope]:
    """Raises `RulesError` with the errors of all files. Unless `trained`, each predictor is one that never warns."""
    files = check_files(paths, warnings=False, trained=trained)
    if errors := [problem for file in files for problem in file.problems]:
        raise RulesError(errors)
    return {file.scope.name: file.scope for file in files if file.scope}


def check_files(paths: Iterable[Path], *, warnings: bool = True, trained: bool = True) -> list[ScopeFile]:
    """Every scope file with its problems. A path that leads to none is itself a file with an error."""
    paths = [Path(path) for path in paths]
    found = scope_files(paths)
    files = [check_file(path, warnings=warnings, trained=trained) for path in found]
    if not found:
        message = "no scope file here. Name a .yaml, .yml or .json file or its folder; `keystate init` writes one"
        files += [_refused(path, message) for path in paths]
    homes: dict[str, Path] = {}
    for index, file in enumerate(files):
        if file.scope and homes.setdefault(file.scope.name, file.path) != file.path:
            files[index] = duplicate(file, homes[file.scope.name])
    return files


def check_file(path: Path, *, warnings: bool = True, trained: bool = True) -> ScopeFile:
    try:
        text, beside = read_text(path), PatternFolder(path, trained=trained)
    except RulesError as error:
        return ScopeFile(path, None, error.problems)
    checked = check_scope(text, path=name_of(path), patterns=beside, warnings=warnings)
    return ScopeFile(path, checked.scope, checked.problems, tuple(beside.models.values()))


def duplicate(file: ScopeFile, first: Path) -> ScopeFile:
    """Refuses a file because another one has its scope's name."""
    lines = file.scope.text.splitlines() if file.scope else []
    line = next((number for number, text in enumerate(lines, 1) if text.startswith("scope:")), 1)
    name = file.scope and file.scope.name
    return _refused(file.path, f"the scope {name!r} is already defined in {name_of(first)}. Rename or remove one", line)


def scope_files(paths: Iterable[Path]) -> list[Path]:
    """Folders are searched in depth, but for hidden names, tests, patterns and models. No file counts twice."""
    found: dict[str, Path] = {}
    for path in paths:
        if path != STDIN and os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises.
            files = list(_search(path, set()))
        else:
            # A shell's `rules/*.yaml` takes the tests along.
            files = [] if is_test(path) and os.path.lexists(path) else [path]
        for file in files:
            if not is_model(file):
                found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _search(folder: Path, seen: set[str]) -> Iterator[Path]:
    real = os.path.realpath(folder)
    if real in seen:
        return
    seen.add(real)
    try:
        entries = sorted(folder.iterdir())
    except OSError:
        yield folder  # Reading it will say why it cannot be read: it must not pass for an empty folder.
        return
    for entry in entries:
        # Hidden names are editors' lock and swap files, and the folders behind a Kubernetes ConfigMap.
        if entry.name.startswith((".", "#", "~")) or entry.name in (PATTERNS, "__pycache__"):
            continue
        if os.path.isdir(entry):  # noqa: PTH112
            yield from _search(entry, seen)
        elif has_suffix(entry) and not is_test(entry) and not _is_pipe(entry):
            yield entry


def is_model(path: Path) -> bool:
    if not predictor.is_file_name(path.name) or _is_pipe(path):
        return False
    try:
        status = path.stat()
        return _holds_model(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except (OSError, ValueError, RulesError):
        return False


@lru_cache(maxsize=4096)
def _holds_model(path: Path, *_stamp: int) -> bool:
    """A server asks each second, of every JSON file among its rules."""
    return predictor.is_predictor(read_text(path))


def _is_pipe(path: Path) -> bool:
    """Reading one would wait for ever. It is only read when named outright, as `<(git show …)` does."""
    try:
        return path.is_fifo()
    except OSError:
        return False


def _refused(path: Path, message: str, line: int = 1) -> ScopeFile:
    return ScopeFile(path, None, (Problem(name_of(path), line, 1, message),))


def _is_built_in(path: Path) -> bool:
    """The examples link to the built-in patterns. In a copy of their folder those links lead nowhere."""
    dangles = os.path.islink(path) and not os.path.exists(path)  # noqa: PTH110, PTH114 - these never raise.
    return dangles and path.readlink().match(f"keystate/rules/{PATTERNS}/{path.name}")


class PatternFolder(Mapping[str, str]):
    """The patterns beside a scope file. Each is read only when asked for, so a broken one harms only its users.

    It also gives a predictor's text, by its path from the scope file's folder.
    """

    def __init__(self, scope_file: Path, *, trained: bool = True) -> None:
        self._folder, self._trained = scope_file.parent, trained
        self.models: dict[str, Path] = {}
        """Those that were asked for, found or not."""
        try:
            entries = sorted((scope_file.parent / PATTERNS).iterdir())
        except (FileNotFoundError, NotADirectoryError):
            entries = []
        except OSError as error:
            message = f"cannot be read: {error.strerror}. Check its permissions"
            raise RulesError(_refused(scope_file.parent / PATTERNS, message).problems) from None
        # Where a.yaml stands beside a.yaml.gz, the plain one is the one that gets edited, and so it wins.
        self.files = {
            stem_of(entry): entry
            for entry in sorted(entries, key=is_named_gzip, reverse=True)
            if has_suffix(entry) and not entry.name.startswith(".") and not is_test(entry) and not _is_built_in(entry)
        }

    def __getitem__(self, name: str) -> str:
        if name not in self.files and predictor.is_file_name(name):
            if not self._trained:
                return predictor.UNTRAINED.text()
            path = self.models[name] = self._folder / name
            if os.path.isfile(path):  # noqa: PTH113 - it never raises.
                self.files[name] = path
        return read_text(self.files[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)
