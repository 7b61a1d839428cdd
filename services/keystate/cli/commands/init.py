"""`keystate init`: writes a first scope."""

import io
import json
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from keystate.cli.errors import CannotRun
from keystate.cli.output.files import is_yaml, scope_path, write_new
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


@app.command(context_settings={"allow_extra_args": True})
def init(
    context: typer.Context,
    path: Annotated[
        Path | None, typer.Argument(help="A folder, or the scope file to write (NAME.yaml).", show_default="rules")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--scope",
            metavar="NAME",
            help="The scope's name. By default, the one that the events give, or else the scope file's name.",
        ),
    ] = None,
    history: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            metavar="FILE...",
            help="Fit the scope to your own runs: events, OpenTelemetry traces or transcripts. - is standard input.",
        ),
    ] = None,
) -> None:
    """Write a first scope: a small example with its test or, with --from, one that fits your own runs.

    With --from, the scope has loop detection, a spending limit and the tools that may be empty or repeat, and you are
    told how many good and bad runs it would have disturbed. Traces and transcripts are also saved as events, beside
    the scope, for `keystate analyze`. No file is overwritten.

    Exits 1 if a part of the history could not be read (the scope is written from the rest), and 2 if it could not run.
    """
    given = [*([path] if path else []), *map(Path, context.args)]
    # An option takes one value, so in `--from *.json` all files but the first arrive as arguments.
    files = [each for each in given if history and not _is_destination(each)]
    path, *others = [each for each in given if each not in files] or [Path("rules")]
    if others:
        raise CannotRun(printable(f"Give one folder or scope file to write, not both {path} and {others[0]}."))
    if name is not None or is_yaml(path):
        _check_name(name or path.stem)
    if history:
        from keystate.cli.commands.init_from import init_from  # The example needs no engine.

        init_from([*history, *files], path, name)
        return
    name = name or (path.stem if is_yaml(path) else "example")
    scope_file = scope_path(path, name)
    text = SCOPE.format(quoted=json.dumps(name, ensure_ascii=False))
    texts = {scope_file: text, scope_file.with_name(f"{scope_file.stem}.test{scope_file.suffix}"): TESTS}
    write_new({each: io.BytesIO(text.encode()) for each, text in texts.items()})
    target = printable(shlex.quote(str(scope_file)))
    print(printable(f"Wrote {' and '.join(map(str, texts))}. Next:"))
    print(f"  keystate check {target}\n  keystate test {target}\n  keystate serve --rules {target} --data data")


def _is_destination(path: Path) -> bool:
    return is_yaml(path) or os.path.isdir(path) or not (path.suffix or os.path.exists(path) or str(path) == "-")  # noqa: PTH110, PTH112


def _check_name(name: str) -> None:
    try:
        compile_scope(SCOPE.format(quoted=json.dumps(name, ensure_ascii=False)))
    except RulesError as error:
        raise CannotRun(f"That cannot be a scope's name: {printable(error.problems[0].message)}.") from None
