"""A YAML file that sets up built-in observers."""

# Pydantic copies each default, so a list is a safe one.
# ruff: noqa: RUF012

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from keystate.messages.times import MINUTE, SECOND
from keystate.observers.built_in.drift import DEFAULT_MODEL, Drift
from keystate.observers.built_in.judge import Judge
from keystate.observers.definition import CannotObserve, Observer
from keystate.rules.compile.findings import Findings
from keystate.rules.compile.states import compile_work
from keystate.rules.problems import Place, Problems, RulesError
from keystate.rules.syntax.document import read_document, read_text
from keystate.rules.syntax.fields import Name, Names, Period, Section, Share, Text
from keystate.rules.syntax.sections import Work
from keystate.rules.syntax.validation import validate


class _Judge(Section):
    url: Text
    model: Text
    rubric: Text
    key_variable: Text | None = None
    votes: Annotated[int, Field(ge=1, le=25)] = 3
    field: Text | None = None
    invariants: Names = []
    options: dict[str, Any] = {}


class _Drift(Section):
    task: Text = "task"
    model: Text = DEFAULT_MODEL
    field: Text | None = None


class _Observer(Section):
    scope: Name
    state: Name
    on: Work | None = None
    sample: Annotated[Share, Field(gt=0)] | None = None
    agent: Name | None = None
    concurrency: Annotated[int, Field(ge=1, le=256)] = 4
    timeout: Period = MINUTE
    judge: _Judge | None = None
    drift: _Drift | None = None


class _File(Section):
    observers: list[_Observer]


def read_observers(path: Path) -> list[Observer]:
    """Raises `RulesError`, with the place of each fault."""
    problems = Problems()
    root = read_document(read_text(path), problems, str(path))
    if root and not isinstance(root.value, dict):
        problems.error(Place(str(path)), "a file of observers begins with the line `observers:`, and then lists them")
    if root is None or problems.errors:
        raise RulesError(problems.in_order())
    findings = Findings(root, problems)
    file, found = validate(_File, root, findings), []
    for index, given in enumerate([] if problems.errors else file.observers):
        at = ("observers", index)
        settings = given.model_dump(exclude={"on", "judge", "drift"})
        work = compile_work(given.on, (*at, "on"), findings) if given.on else None
        try:
            found.append(Observer(**settings, on=work, score=_built_in(given)))
        except CannotObserve as error:
            findings.error(at, str(error))
    if problems.errors:
        raise RulesError(problems.in_order())
    return found


def _built_in(given: _Observer) -> Judge | Drift:
    if given.drift and not given.judge:
        return Drift(**given.drift.model_dump())
    if given.drift or not given.judge:
        raise CannotObserve("give exactly one of `judge` and `drift`, as in `drift: {task: task}`")
    variable = given.judge.key_variable
    if variable and not os.environ.get(variable):
        # It is not quoted, since a key may have been put there in place of a name.
        raise CannotObserve("the environment variable that `key_variable` names is not set. Put the API key in it")
    key = os.environ[variable] if variable else None
    return Judge(**given.judge.model_dump(exclude={"key_variable"}), key=key, timeout=given.timeout / SECOND)
