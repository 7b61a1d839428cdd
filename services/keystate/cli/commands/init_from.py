"""`keystate init --from`: a first scope that fits the user's own runs."""

import io
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO
from urllib.parse import quote

import typer

from keystate.analysis.backtest import Actions
from keystate.analysis.display.parts import amount, listed, plural
from keystate.analysis.first_scope.settings import FEW_RUNS, Settings, choose
from keystate.analysis.first_scope.sources import Converted, Kind, kind_of
from keystate.analysis.first_scope.survey import Survey, add_runs, names_in
from keystate.analysis.first_scope.text import scope_text, with_header
from keystate.analysis.history import History, Judging
from keystate.cli.errors import CannotRun
from keystate.cli.options.history import explained, no_runs, open_history, rejections, rereadable
from keystate.cli.output.files import is_yaml, scope_path, write_new
from keystate.cli.output.progress import reading
from keystate.cli.output.report_text import warn
from keystate.cli.output.terminal import printable
from keystate.rules import compile_scope

_DEFAULT_NAME = "agent"
_MOST_SCOPES = 50
_PROBLEMS_SHOWN = 5
_FILES_SHOWN = 5
_GROUPS = {False: "good run", True: "bad run", None: "run"}


def init_from(files: Sequence[Path], destination: Path, name: str | None) -> None:
    converted = Converted(name or (destination.stem if is_yaml(destination) else _DEFAULT_NAME))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory())) / "events.jsonl"
        with explained():
            given = {rereadable(path, stack): path for path in dict.fromkeys(files)}
            kinds = {path: kind_of(path) for path in given}
            _convert(kinds, converted, scratch, renames=name is not None)
        events = [path for path, kind in kinds.items() if kind == "events"]
        with open_history([*events, scratch], None, None, None) as whole:
            surveys = _chosen(whole, destination, name, converted.problems)
            history = _only(whole, surveys)
            add_runs(history, surveys.values())
            settings = {scope: choose(survey.runs) for scope, survey in surveys.items()}
            texts = {scope: scope_text(survey, settings[scope]) for scope, survey in surveys.items()}
            actions = Actions()
            history.judge(judging := Judging({scope: compile_scope(text) for scope, text in texts.items()}, actions))
        places = {scope: scope_path(destination, scope) for scope in texts}
        if len(set(places.values())) < len(places):
            raise CannotRun("Two scopes of this history would get the same file name. Choose one with --scope.")
        contents: dict[Path, IO[bytes]] = {}
        for scope, text in texts.items():
            header = ("Written by `keystate init --from`, from your own runs.", _disturbed(actions, scope))
            contents[places[scope]] = io.BytesIO(with_header(text, *header).encode())
        saved = [next(iter(contents)).with_suffix(".events.jsonl")] if scratch.stat().st_size else []
        write_new(contents | {path: stack.enter_context(scratch.open("rb")) for path in saved})
    lines = [line for scope, path in places.items() for line in _summary(path, scope, settings[scope], actions)]
    for path in saved:
        lines += [f"Wrote {path}: your runs as events. It holds their inputs and outputs, so do not commit it.", ""]
    lines += _next(places, [*(given[path] for path in events), *saved], traces="traces" in kinds.values())
    print("\n".join(map(printable, lines)))
    if problems := [*_unread(converted.problems), *rejections(judging)]:
        warn(problems)
        raise typer.Exit(1)


def _convert(kinds: Mapping[Path, Kind], converted: Converted, out: Path, *, renames: bool) -> None:
    traces, chats = ([path for path in kinds if kinds[path] == kind] for kind in ("traces", "transcripts"))
    try:
        with reading() as bar, out.open("wb") as file:
            lines = chain(converted.traces(traces, bar, renames=renames), converted.transcripts(chats, bar))
            file.writelines(line + b"\n" for line in lines)
    except OSError as error:
        raise CannotRun(f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a folder with room") from None


def _chosen(history: History, destination: Path, name: str | None, problems: Sequence[str]) -> dict[str, Survey]:
    found = names_in(history)
    names = listed(list(map(repr, found)))
    if not found:
        raise no_runs(_unread(problems) or ["No span is a tool call or a model call that keystate knows."])
    if name is not None and name not in found:
        raise CannotRun(
            printable(f"--scope: these events name their scope, and none names {name!r}. They have {names}")
        )
    if name is None and len(found) > (1 if is_yaml(destination) else _MOST_SCOPES):
        raise CannotRun(printable(f"The history has {len(found):,} scopes: {names}. Choose one with --scope."))
    return found if name is None else {name: found[name]}


def _only(history: History, scopes: Collection[str]) -> History:
    wanted = {None, *scopes}
    return replace(
        history, lines=lambda: (line for line in history.lines() if getattr(line[1], "scope", None) in wanted)
    )


def _disturbed(actions: Actions, scope: str) -> str:
    lives = [life for key, life in actions.lives.all.items() if key[0] == scope]
    totals = Counter(life.recorded_bad for life in lives)
    hit = Counter(life.recorded_bad for life in lives if actions.first_reasons(life.key))
    parts = [
        f"{hit[bad]:,} of {plural(totals[bad], noun)}{' with no outcome' * (bad is None)}"
        for bad, noun in _GROUPS.items()
        if totals[bad]
    ]
    return f"On these runs, it would have disturbed {' and '.join(parts) or 'none'}."


def _summary(path: Path, scope: str, settings: Settings, actions: Actions) -> Iterator[str]:
    lives = [life for key, life in actions.lives.all.items() if key[0] == scope]
    spend = settings.spend
    yield f"Wrote {path}: the scope {scope}, fitted to {plural(len(lives), 'run')}."
    yield "  Loops:           ask the agent to try something else, then page a person"
    if spend:
        most = amount(spend.measure, spend.highest)
        yield f"  Spending limit:  {amount(spend.measure, spend.limit)} (the most in a good run was {most})"
    else:
        yield "  Spending limit:  none, since no good run shows what is normal"
    yield f"  May be empty:    {listed(list(settings.may_be_empty)) or 'no tool'}"
    yield f"  May repeat:      {listed(list(settings.may_repeat)) or 'no tool'}"
    yield ""
    yield _disturbed(actions, scope)
    runs = defaultdict(list)
    for life in lives:
        for kind, reason in actions.first_reasons(life.key).items():
            runs[kind].append((life.key[1], reason))
    for kind, found in runs.items():
        run, reason = found[0]
        action = "pages a person" if kind.type == "takeover" else kind.type
        yield f"  {kind.name} ({action}) in {plural(len(found), 'run')}, such as {run}: {reason}"
    if unknown := sum(life.recorded_bad is None for life in lives):
        yield f"No outcome is recorded for {plural(unknown, 'run')}. Those that did not get stuck were taken as good."
    if spend and spend.runs < FEW_RUNS:
        yield f"With fewer than {FEW_RUNS} good runs, the spending limit is a wide guess, and does not pause a run."
    yield ""


def _next(places: Mapping[str, Path], events: Sequence[Path], *, traces: bool) -> Iterator[str]:
    scope, path = next(iter(places.items()))
    rules = shlex.quote(str(path if len(places) == 1 else path.parent))
    history = shlex.join(map(str, events)) if len(events) <= _FILES_SHOWN else "FILE..."
    yield "Next, see what goes wrong in these runs, and then watch live ones:"
    yield f"  keystate analyze --rules {rules} {history} --html report.html"
    yield f"  keystate serve --rules {rules} --data data{' --root-span-ends-run' * traces}"
    if traces:
        yield "Give your agent these variables, and it sends its traces there:"
        yield "  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:8470/v1/traces"
        yield "  OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf"
        yield f"  OTEL_RESOURCE_ATTRIBUTES=keystate.scope={quote(scope, safe='')}"


def _unread(problems: Sequence[str]) -> list[str]:
    more = [f"… and {len(problems) - _PROBLEMS_SHOWN:,} more."] if len(problems) > _PROBLEMS_SHOWN else []
    return [f"Could not be read, and left out: {problem}" for problem in problems[:_PROBLEMS_SHOWN]] + more
