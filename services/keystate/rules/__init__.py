"""The scope file, validated and compiled.

The compiler is imported on first use, so that code which only needs the model does not load pydantic and YAML.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from keystate.rules.model import Scope
from keystate.rules.problems import Problem, Problems, RulesError

__all__ = ["Checked", "Problem", "RulesError", "Scope", "check_scope", "compile_scope"]


@dataclass(frozen=True, slots=True)
class Checked:
    scope: Scope | None
    """None if any problem is an error."""
    problems: tuple[Problem, ...]


def compile_scope(text: str, *, path: str = "<rules>", patterns: Mapping[str, str] | None = None) -> Scope:
    """Raises `RulesError` with every error. `patterns` (name to text) come before the built-in ones."""
    checked = check_scope(text, path=path, patterns=patterns, warnings=False)
    if checked.scope is None:
        raise RulesError(checked.problems)
    return checked.scope


def check_scope(
    text: str, *, path: str = "<rules>", patterns: Mapping[str, str] | None = None, warnings: bool = True
) -> Checked:
    from keystate.rules.compile.compiler import build_scope
    from keystate.rules.lint import lint

    problems = Problems()
    try:
        built = build_scope(text, path, {} if patterns is None else patterns, problems)
    except RulesError as cut_short:
        return Checked(None, tuple(problem for problem in cut_short.problems if not problem.warning))
    if built and warnings:
        lint(*built)
    found = tuple(problem for problem in problems.in_order() if warnings or not problem.warning)
    return Checked(built[0] if built else None, found)
