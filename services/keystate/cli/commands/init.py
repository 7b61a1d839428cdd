"""`keystate init`: writes a small scope and its test."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from keystate.cli.errors import CannotRun
from keystate.rules import RulesError, compile_scope
from keystate.rules.problems import printable

app = typer.Typer(add_completion=False)

SCOPE = """\
# One kind of task. Agents send events about each run of it, such as:
#   {{"scope": {quoted}, "run": "r1", "state": "answer_quality", "value": 0.62}}
version: 1
scope: {quoted}
description: A good answer within ten minutes.
owner: my_team
deadline: 10m

states:
  answer_quality:
    description: How good the answer is, from 0 to 1.
    schema: {{type: number, minimum: 0, maximum: 1}}
    criteria:
      healthy: value >= 0.7
      failed: value < 0.4       # Between the two, it is degraded.
    score: value

policies:
  - id: improve_answer
    when: answer_quality.degraded or answer_quality.failed
    action: {{type: retry, target: writer, command: IMPROVE}}
    attempts: 2
    wait: 1m                    # The time that each attempt gets to work.
    then: call_a_person         # Where to go when neither has helped.

  - id: call_a_person
    when: answer_quality.missing
    action: {{type: takeover}}
"""
TESTS = """\
# Tests of the scope beside this file, on made-up time. `keystate test` runs them.
version: 1
tests:
  - name: a good answer causes no action
    timeline:
      - {at: 0s, state: answer_quality, value: 0.9}
      - expect: {states: {answer_quality: healthy}, score: 0.9, actions: []}

  - name: a weak answer is retried twice, and then a person is called
    timeline:
      - {at: 0s, state: answer_quality, value: 0.6}
      - expect: {states: {answer_quality: degraded}, actions: [improve_answer]}
      - at: 3m
        expect: {actions: [improve_answer, call_a_person], run: paused}

  - name: with no answer by the deadline, a person is called
    timeline:
      - {at: 0s, type: start}
      - at: 11m
        expect: {states: {answer_quality: missing}, actions: [call_a_person]}
"""


@app.command()
def init(
    path: Annotated[Path, typer.Argument(help="A folder, or the scope file to write (NAME.yaml).")] = Path("rules"),
    name: Annotated[str | None, typer.Option("--scope", help="The scope's name; else the file's, or example.")] = None,
) -> None:
    """Write a small scope and its test. No file is overwritten."""
    names_file = path.suffix.lower() in (".yaml", ".yml")
    name = name or (path.stem if names_file else "example")
    stem = re.sub(r"[^\w-]", "_", name)
    scope_file = path if names_file else path / f"{stem}.yaml"
    text = SCOPE.format(quoted=json.dumps(name, ensure_ascii=False))
    try:
        compile_scope(text)
    except RulesError as error:
        raise CannotRun(f"That cannot be a scope's name: {printable(error.problems[0].message)}.") from None
    files = {scope_file: text, scope_file.with_name(f"{scope_file.stem}.test{scope_file.suffix}"): TESTS}
    _write(files)
    target = printable(shlex.quote(str(scope_file)))
    print(printable(f"Wrote {' and '.join(map(str, files))}. Next:"))
    print(f"  keystate check {target}\n  keystate test {target}\n  keystate serve --rules {target} --data data")


def _write(files: dict[Path, str]) -> None:
    made = []
    try:
        for path in files:
            if path.exists():
                raise CannotRun(printable(f"{path} exists already. Choose another path, or another name with --scope."))
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                made.append(path)
                file.write(text)
    except OSError as error:
        # What a full disk has cut short would stand in the way of the next try.
        for each in made:
            each.unlink(missing_ok=True)
        message = f"Cannot write {error.filename or path}: {error.strerror}. Choose another path."
        raise CannotRun(printable(message)) from None
