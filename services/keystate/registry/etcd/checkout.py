"""The files that `rules push` reads and `rules pull` writes, and what each of them was based on."""

import os
import re
from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from keystate.registry import files
from keystate.registry.etcd.client import Etcd
from keystate.registry.etcd.judgement import digest
from keystate.registry.etcd.layout import PATTERNS, RULES
from keystate.registry.text import name_of, stem_of
from keystate.rules import Problem, RulesError, compile_scope, predictor
from keystate.rules.model import Scope

_UNFIT_FOR_A_NAME = re.compile(r"[^\w.-]|^\.|\.(?=test$)", re.IGNORECASE)
_PLAIN_PATH = re.compile(r"(?:\./)?(?:\w[\w. -]*/)*\w[\w. -]*")


@dataclass(frozen=True, slots=True)
class Draft:
    """A file, as the value of a key."""

    key: str
    text: str
    path: Path
    scope: Scope | None = None
    """None for a pattern or a predictor."""


def fingerprint(text: str) -> str:
    """A shell's `"$(cat FILE)"` drops the last line break, which makes it no other text."""
    return digest(text.rstrip("\n").encode())


def read_drafts(paths: Sequence[Path], shared: Mapping[str, str]) -> dict[str, Draft]:
    """The scopes at these paths, the patterns beside them that they use, and patterns that are named outright.

    Scopes are compiled as they will be in etcd, where `shared` patterns wait. Raises `RulesError` with all errors.
    """
    found = files.scope_files(paths)
    if not found:
        files.load_scopes(paths)
    drafts: dict[str, Draft] = {}
    problems: list[Problem] = []
    for path in sorted(found, key=lambda path: not _is_pattern(path)):
        try:
            pushed = {key.removeprefix(PATTERNS): draft.text for key, draft in drafts.items() if not draft.scope}
            for draft in _drafts_of(path, {**shared, **pushed}):
                first = drafts.setdefault(draft.key, draft)
                if first is not draft and (draft.scope or first.text != draft.text):
                    message = f"{draft.key} is also given by {first.path}, and etcd holds only one. Rename one of them"
                    problems.append(Problem(str(draft.path), 1, 1, message))
        except RulesError as error:
            problems += error.problems
    if problems:
        raise RulesError(problems)
    return drafts


def _is_pattern(path: Path) -> bool:
    return path.absolute().parent.name == files.PATTERNS


def _drafts_of(path: Path, shared: dict[str, str]) -> list[Draft]:
    text = files.read_text(path)
    if _is_pattern(path):
        return [Draft(PATTERNS + stem_of(path), text, path)]
    beside = files.PatternFolder(path)
    scope = compile_scope(text, path=name_of(path), patterns=ChainMap(beside, shared))  # type: ignore[arg-type]
    used = [Draft(PATTERNS + name, beside[name], beside.files[name]) for name in scope.patterns if name in beside.files]
    return [*used, Draft(RULES + scope.name, text, path, scope)]


def homes(folder: Path, keys: Sequence[str]) -> dict[str, Path]:
    """The file for each key: the one in `folder` that has it already, else a new one named after it."""
    known: dict[str, Path] = {}
    if folder.is_dir():
        for file in files.check_files([folder]):
            if file.scope:
                known[RULES + file.scope.name] = file.path
                models = filter(predictor.is_file_name, file.scope.patterns)
                known |= {PATTERNS + name: file.path.parent / name for name in models}
        known |= {PATTERNS + name: path for name, path in files.PatternFolder(folder / "any").files.items()}
    return {key: known.get(key) or _new_home(folder, key) for key in keys}


def _new_home(folder: Path, key: str) -> Path:
    name = key.partition("/")[2]
    # Anyone may have written the key, so it must not lead out of the folder.
    if key.startswith(PATTERNS) and predictor.is_file_name(name) and _PLAIN_PATH.fullmatch(name):
        return folder / name
    name = _UNFIT_FOR_A_NAME.sub(lambda sign: f"%{ord(sign[0]):02X}", name)
    return (folder / files.PATTERNS if key.startswith(PATTERNS) else folder) / f"{name}.yaml"


class Bases:
    """Which value of each key a folder last pulled or pushed. It is kept in the user's state folder, not beside the
    rules, where it would be committed and then speak for other people's checkouts."""

    def __init__(self, etcd: Etcd) -> None:
        self._etcd = etcd
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111 - never raises.
        self._folder = Path(state) / "keystate" / "bases-1"

    def get(self, key: str, path: Path) -> str | None:
        """The fingerprint of that value."""
        try:
            return self._file(key, path).read_text(errors="replace")
        except OSError:
            return None

    def set(self, key: str, path: Path, text: str) -> None:
        # Without a note, a push falls back on who wrote the value.
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file(key, path).write_text(fingerprint(text))

    def _file(self, key: str, path: Path) -> Path:
        return self._folder / digest(
            ascii((self._etcd.cluster_id, self._etcd.root, key, path.resolve().parent)).encode()
        )
