"""Follows scope files as they change.

The system's notifications only say when to look. What counts is what the files hold once they have stopped
changing, so it makes no difference whether one was written in place, renamed over, or swapped behind a symlink.
"""

import asyncio
import logging
import re
import time
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from watchfiles import awatch

from keystate.registry.files import PatternFolder, ScopeFile, check_file, check_files, duplicate, scope_files
from keystate.registry.text import STDIN, SUFFIXES, read_text
from keystate.rules import Problem, RulesError, Scope

log = logging.getLogger(__name__)

_LOOK_EVERY = 1.0
_SCOPE_KEY = re.compile(r"""(?m)(?:^scope|"scope")[ \t]*:[ \t]*["']?([\w.-]+)""")
_Stamps = dict[Path, tuple[object, ...]]
"""For each scope file, something that differs whenever it, a pattern beside it or its predictor has changed."""


@dataclass(frozen=True, slots=True)
class Changes:
    changed: tuple[Scope, ...] = ()
    deleted: tuple[str, ...] = ()
    refused: tuple[Problem, ...] = ()
    mended: tuple[Problem, ...] = ()
    """Problems that were told before, and are gone."""
    reworded: tuple[Scope, ...] = ()
    """Scopes that mean what they did, with other comments or layout."""

    def __bool__(self) -> bool:
        return bool(self.changed or self.deleted or self.refused or self.mended or self.reworded)


class FileWatch:
    """Loads the files at once, and if `strict` raises `RulesError` as `load_scopes` does.

    An edit counts after `settle` seconds without another. One that may be a save in progress (a file that is gone,
    or looks cut short) must last for `patience` seconds.
    """

    def __init__(
        self, paths: Iterable[Path], *, strict: bool = True, settle: float = 0.25, patience: float = 2.0
    ) -> None:
        self._paths = [Path(path) for path in paths]
        self._folders = [path for path in self._paths if path.is_dir()]
        self._settle, self._patience = settle, patience
        self._files: dict[Path, ScopeFile] = {}
        self._seen = self._applied = self._stamps()
        self._seen_at = 0.0
        self._files = {file.path: file for file in check_files(self._paths, warnings=False)}
        self._read_at = dict(self._seen)
        self.refused = [file for file in self._files.values() if file.problems]
        """The scope files that are refused just now. A problem's own path may be that of a pattern."""
        self.problems = tuple(problem for file in self._files.values() for problem in file.problems)
        """The errors of the files that are refused just now."""
        if strict and self.problems:
            raise RulesError(self.problems)
        self._homes = {file.scope.name: path for path, file in self._files.items() if file.scope}
        self.scopes: Mapping[str, Scope] = {file.scope.name: file.scope for file in self._files.values() if file.scope}
        """The rules in force: the last good ones of each scope."""

    def scope_of(self, path: Path) -> str | None:
        """The scope that a file holds, held before it was refused, or else seems to name."""
        return next((name for name, home in self._homes.items() if home == path), None) or _named_in(path)

    async def changes(self, stop: asyncio.Event | None = None) -> AsyncGenerator[Changes, None]:
        prompted = asyncio.Event()
        listening = asyncio.create_task(self._listen(prompted))
        try:
            while not (stop and stop.is_set()):
                prompted.clear()
                if changes := await asyncio.to_thread(self.look, time.monotonic()):
                    yield changes
                # It also looks unprompted: some file systems never tell, and a replaced folder is no longer heard.
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_EVERY if self._seen == self._applied else self._settle):
                        await prompted.wait()
        finally:
            listening.cancel()
            await asyncio.wait([listening])

    def look(self, now: float) -> Changes:
        """Takes in what has changed and has since been still. `now` is in seconds, on any clock that only rises."""
        stamps = self._stamps()
        if stamps != self._seen:
            self._seen, self._seen_at = stamps, now
        still_for = now - self._seen_at
        if stamps == self._applied or still_for < self._settle:
            return Changes()
        self._files = {
            path: self._files[path] if self._is_current(path, stamp) else check_file(path, warnings=False)
            for path, stamp in stamps.items()
        }
        self._read_at = stamps
        if self._stamps() != stamps or (still_for < self._patience and self._may_be_mid_save()):
            return Changes()
        self._applied = stamps
        return self._apply()

    def _is_current(self, path: Path, stamp: tuple[object, ...]) -> bool:
        # A refused file is read again: what kept it out may have been another file.
        return self._read_at.get(path) == stamp and path in self._files and self._files[path].scope is not None

    def _stamps(self) -> _Stamps:
        # A folder that is gone stays listed, and is refused: a lost mount is no wish to delete every scope.
        paths = [path for path in self._paths if path in (*self._folders, STDIN) or _stamp(path, follow=False)]
        models = {path: file.models for path, file in self._files.items()}
        return {
            path: (_stamp(path), *_pattern_stamps(path), *map(_stamp, models.get(path, ())))
            for path in scope_files(paths)
        }

    def _may_be_mid_save(self) -> bool:
        for name, path in self._homes.items():
            if self._seen.get(path) == self._applied.get(path):
                continue
            if path not in self._files:
                return True
            scope = self._files[path].scope
            if scope and (scope.name != name or _cut_short(scope.text, self.scopes[name].text)):
                return True
        return False

    def _apply(self) -> Changes:
        files = self._without_duplicates()
        scopes = {file.scope.name: file.scope for file in files if file.scope}
        homes = {file.scope.name: file.path for file in files if file.scope}
        refused = {file.path for file in files if file.scope is None}
        # A refused file that we never knew may be one of ours under a new name.
        strangers = refused - set(self._homes.values())
        for name, path in self._homes.items():
            if name not in scopes and (path in refused or (strangers and path not in self._files)):
                scopes[name], homes[name] = self.scopes[name], path
        problems = tuple(problem for file in files for problem in file.problems)
        revisions = {name: scope.revision for name, scope in self.scopes.items()}
        changes = Changes(
            changed=tuple(scope for name, scope in scopes.items() if revisions.get(name) != scope.revision),
            deleted=tuple(name for name in self.scopes if name not in scopes),
            refused=tuple(problem for problem in problems if problem not in self.problems),
            mended=tuple(problem for problem in self.problems if problem not in problems),
            reworded=tuple(
                scope
                for name, scope in scopes.items()
                if revisions.get(name) == scope.revision
                and (scope.text, scope.patterns) != (self.scopes[name].text, self.scopes[name].patterns)
            ),
        )
        self.scopes, self._homes, self.problems = scopes, homes, problems
        self.refused = [file for file in files if file.problems]
        return changes

    def _without_duplicates(self) -> list[ScopeFile]:
        """A scope stays with the file that had it, so that a stray copy cannot take its place."""
        homes = {
            name: path
            for name, path in self._homes.items()
            if (file := self._files.get(path)) and (file.scope is None or file.scope.name == name)
        }
        return [
            duplicate(file, homes[file.scope.name])
            if file.scope and homes.setdefault(file.scope.name, path) != path
            else file
            for path, file in self._files.items()
        ]

    async def _listen(self, prompted: asyncio.Event) -> None:
        try:
            async for _ in awatch(
                *{path if path in self._folders else path.parent for path in self._paths},
                watch_filter=lambda _, path: path.lower().endswith((*SUFFIXES, "..data")),
                recursive=self._folders == self._paths,
                debounce=200,
            ):
                prompted.set()
        except (OSError, RuntimeError) as error:
            log.warning("Cannot be notified of changes to the rules (%s). Looking once a second instead.", error)


def _named_in(path: Path) -> str | None:
    with suppress(RulesError):
        if path != STDIN and path.is_file() and (found := _SCOPE_KEY.search(read_text(path))):
            return found[1]
    return None


def _cut_short(new: str, old: str) -> bool:
    """The first half of a scope file is often a valid scope, with no policies."""
    return new != old and (old.startswith(new) or (old.endswith("\n") and not new.endswith("\n")))


def _stamp(path: Path, *, follow: bool = True) -> tuple[int, ...] | None:
    try:
        status = path.stat(follow_symlinks=follow)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _pattern_stamps(scope_file: Path) -> list[object]:
    try:
        return [(name, _stamp(path)) for name, path in PatternFolder(scope_file).files.items()]
    except RulesError:
        return [None]
