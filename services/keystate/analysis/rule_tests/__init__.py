"""Users' unit tests of their rules: NAME.test.yaml beside NAME.yaml, run by the real engine on made-up time."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from keystate.analysis.rule_tests.runner import Outcome, run_test
from keystate.analysis.rule_tests.script import read_tests
from keystate.registry.files import PATTERNS, load_scopes
from keystate.registry.text import SUFFIXES, has_suffix, is_test, read_text, stem_of
from keystate.rules import RulesError, Scope

__all__ = ["Outcome", "find_tests", "run_beside", "run_file", "run_tests", "test_file_of"]


def run_beside(paths: Iterable[Path]) -> list[Outcome]:
    """Runs the tests that these scope files, test files or folders have. Tests are optional, so there may be none."""
    return [outcome for path in find_tests(paths) for outcome in run_file(path)]


def run_file(path: Path, match: str = "") -> list[Outcome]:
    """Runs a file of tests against the scope beside it."""
    stem = stem_of(path)[: -len(".test")]
    beside = _sibling(path, stem)
    if beside is None:
        fix = f"{path}:1:1: there is no {stem}.yaml beside it. Name tests after their scope's file"
        return [Outcome("the tests have no scope", str(path), [fix])]
    try:
        (scope,) = load_scopes([beside]).values()
    except RulesError as error:
        return [Outcome("the scope does not load", str(beside), [str(problem) for problem in error.problems])]
    return run_tests(scope, path, match)


def run_tests(scope: Scope, path: Path, match: str = "") -> list[Outcome]:
    """Runs the tests whose name contains `match`. A file with a mistake is one failed outcome."""
    try:
        tests = read_tests(read_text(path), str(path), scope)
    except RulesError as error:
        return [Outcome("the tests cannot be read", str(path), [str(problem) for problem in error.problems])]
    return [run_test(scope, test) for test in tests if match.casefold() in test.name.casefold()]


def test_file_of(scope_file: Path) -> Path:
    """Where a scope's tests are, or would be."""
    stem = f"{stem_of(scope_file)}.test"
    return _sibling(scope_file, stem) or scope_file.parent / f"{stem}.yaml"


def find_tests(paths: Iterable[Path]) -> list[Path]:
    found: dict[str, Path] = {}
    for path in paths:
        files: Iterable[Path | None] = [path if _is_test(path) else _sibling(path, f"{stem_of(path)}.test")]
        for file in _search(path) if os.path.isdir(path) else files:  # noqa: PTH112 - it never raises.
            if file:
                found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _search(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != PATTERNS)
        yield from (Path(folder, name) for name in sorted(names) if name[0] not in ".#~" and _is_test(Path(name)))


def _is_test(path: Path) -> bool:
    return has_suffix(path) and is_test(path)


def _sibling(path: Path, stem: str) -> Path | None:
    return next((file for suffix in SUFFIXES if os.path.lexists(file := path.parent / f"{stem}{suffix}")), None)
